"""What must change no result."""

import numpy as np
import pytest
import rasterio
import shapely

from crackgeo.catalog.sites import Site
from crackgeo.core.workers import Workers
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.pipeline.run import SiteRun


def random_plot(seed, surveys):
    rng = np.random.default_rng(seed)
    cracks = [
        Crack.planted(
            (0.7 + 0.9 * number, 0.7),
            rng.uniform(-8, 8),
            2.0,
            tuple(np.sort(rng.choice([0, 0.4, 0.7, 1], surveys))),
            (rng.uniform(10, 25),) * surveys,
        )
        for number in range(4)
    ]
    return Plot((4.2, 3.4), tuple(cracks), seed=seed)


def changes(bench):
    return sorted(
        (row.survey, layer, round(row.geometry.centroid.x, 1), row.geometry.length)
        for layer in ("new_cracks", "extended_cracks")
        for row in bench[layer].itertuples()
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_the_order_of_arrival_changes_nothing(workbench, tmp_path, seed):
    plot, shuffled = random_plot(seed, 4), workbench(tmp_path / "shuffled")
    in_order = workbench(tmp_path / "in order").fly(plot, 0, 1, 2, 3).run()
    for survey in (0, *[(3, 1, 2), (2, 3, 1)][seed]):
        shuffled.fly(plot, survey).run()
    assert changes(shuffled) == changes(in_order) != []


@pytest.mark.slow
def test_the_number_of_workers_changes_nothing(workbench, tmp_path):
    plot = random_plot(2, 2)
    wide = Plot((17, 3.4), plot.cracks, seed=2)  # more than one batch of patches
    alone, shared = (workbench(tmp_path / name).fly(wide, 0, 1) for name in "ab")
    with shared.store.lock(), Workers("cpu") as workers:
        SiteRun(Site(surveys=shared.surveys), shared.store, workers).bring_up_to_date()
    assert shared["observations"].equals(alone.run()["observations"])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_shifted_patch_grid_changes_no_length(workbench, tmp_path, seed):
    rng = np.random.default_rng(seed)
    cracks = [
        Crack.planted((0.8 + n, 0.8 + rng.random()), 25, 4, (1,), (rng.uniform(8, 25),))
        for n in range(3)
    ]
    plot, lengths_m = Plot((6.5, 6.5), tuple(cracks), seed=seed), []
    for left, top in (0, 0), rng.integers(300, 900, 2):
        bench = workbench(tmp_path / str(left)).fly(plot, 0)
        (path,) = bench.surveys.iterdir()
        with rasterio.open(path) as raster:
            pixels, profile = np.pad(raster.read(), ((0, 0), (top, 0), (left, 0))), raster.profile
        profile["transform"] @= rasterio.Affine.translation(-left, -top)
        profile |= {"height": pixels.shape[1], "width": pixels.shape[2], "nodata": 0}
        with rasterio.open(path, "w", **profile) as raster:
            raster.write(pixels)
        found = bench.run()["cracks"].geometry
        lengths_m.append([found[shapely.dwithin(found, c.line, 0.01)].length.max() for c in cracks])
    assert lengths_m[1] == pytest.approx(lengths_m[0], rel=0.02)
    assert lengths_m[0] == pytest.approx([crack.line.length for crack in cracks], rel=0.03)
