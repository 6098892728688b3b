import numpy as np
import pytest

from crackgeo.core.fields import fit_field
from crackgeo.core.tiles import Grid, Tile


@pytest.mark.parametrize("seed", range(3))
def test_a_field_is_recovered_through_outliers(seed):
    rng = np.random.default_rng(seed)
    corner = np.array([650_000, 5_000_000])

    def truth(xy):
        east, north = (xy - corner).T
        return np.column_stack([1 + 0.01 * north + 0.05 * np.sin(east / 4), -2 + 0.02 * east])

    points = corner + rng.uniform(0, 30, (3000, 2))
    shifts = truth(points) + rng.normal(0, 0.002, points.shape)
    shifts[:300] += rng.normal(0, 1, (300, 2))
    field = fit_field(points, shifts, (*corner, *(corner + 30)), 1.0, 0.3, 0.005)
    probes = corner + rng.uniform(1, 29, (200, 2))
    assert np.abs(field(probes) - truth(probes)).max() < 0.006


def test_a_lattice_fills_to_every_pixel_s_own_position():
    tile = Tile(650_000.0, 5_000_000.0, 0.005, 70, 45)
    rows, cols = np.indices((45, 70))
    assert np.allclose(
        tile.fill(tile.to_pixels(tile.lattice())), np.dstack([cols, rows]), atol=1e-3
    )


def test_patches_cover_the_last_strip_and_run_on_past_the_origin():
    grid = Grid(0.0, 0.0, 1.0)
    assert grid.patches_over(Tile(-10.0, 0.0, 1.0, 1040, 5).outline) == [(-1, 0), (0, 0), (1, 0)]
