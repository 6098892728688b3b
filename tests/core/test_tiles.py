import numpy as np
import shapely

from crackgeo.core.tiles import Grid


def test_a_trimmed_patch_keeps_all_its_ground_and_stays_on_the_grid():
    rng, grid = np.random.default_rng(0), Grid(650_000.013, 3_120_000.007, 0.0047)
    patch = grid.patch(-3, 2)
    for _ in range(200):
        ground = shapely.Polygon(patch.to_world(rng.uniform(-600, 1600, (3, 2))))
        part, trimmed = ground & patch.outline, patch.trimmed(ground, 128)
        assert part.difference(trimmed.outline).area < 1e-6
        assert trimmed.outline.difference(patch.outline).area < 1e-6
        assert not (grid.first_pixel(trimmed) % 128).any()
        assert part.is_empty or trimmed.outline.length < part.envelope.length + 8 * 128 * grid.gsd_m
