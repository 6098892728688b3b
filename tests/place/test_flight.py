import datetime as dt
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from scipy.spatial.transform import Rotation

from crackgeo.place.poses import georeference
from crackgeo.simulate.plot import CRS, Crack, Plot
from crackgeo.simulate.surveys import write_flight

CRACK = Crack.planted((5.2, 1.8), 5, 4.5, (1,), (20,))  # crosses both strips
PLOT = Plot((11, 8), (CRACK,), surface="slope", gradient=0.3, seed=2)


@pytest.fixture
def flown(bench):
    write_flight(PLOT, 0, bench.surveys / "first flight", dt.date(2026, 3, 2), error_m=0)
    return bench


def assert_measured_on_the_slope(bench):
    cracks = bench["cracks"]
    found, points = cracks.loc[cracks.length_m.idxmax()], CRACK.points_m(0)
    steps = np.diff(np.column_stack([points, PLOT.height_m(points)]), axis=0)
    assert found.form == "penetrative"
    assert found.geometry.hausdorff_distance(CRACK.line) < 0.15
    assert found.length_m == pytest.approx(CRACK.line.length, rel=0.03)
    assert found.surface_length_m / found.length_m == pytest.approx(
        np.linalg.norm(steps, axis=1).sum() / CRACK.line.length, abs=0.012
    )


def test_a_crack_runs_on_across_photos_and_a_broken_photo_is_listed(flown):
    photos = sorted((flown.surveys / "first flight").iterdir())
    photos[0].with_name("cut short.JPG").write_bytes(photos[0].read_bytes()[:50_000])
    (survey,) = flown.run(surface="slope")["surveys"].itertuples()
    assert survey.survey_date.date() == dt.date(2026, 3, 2)
    assert "cut short.JPG" in survey.quality_reason
    assert_measured_on_the_slope(flown)


def test_a_dem_in_another_datum_changes_no_length(flown, tmp_path):
    tile = PLOT.tile
    tile = tile.around(tile.outline.buffer(3).bounds, 0.1)
    heights = PLOT.height_m(tile.to_world(np.dstack(np.indices((tile.rows, tile.cols))[::-1]))) - 35
    with rasterio.open(
        tmp_path / "dem.tif", "w", "GTiff", tile.cols, tile.rows, 1, CRS, tile.transform, "float32"
    ) as dem:
        dem.write(heights, 1)
    assert_measured_on_the_slope(flown.run(surface="slope", dem=tmp_path / "dem.tif"))


@pytest.mark.parametrize("seed", range(4))
def test_a_single_straight_strip_comes_out_level(seed):
    rng = np.random.default_rng(seed)
    centres = np.column_stack([np.arange(12) * 5.0, np.zeros(12), np.full(12, 30)])
    model = Rotation.random(rng=rng)
    down = model.apply(np.tile([0, 0, -1.0], (12, 1)))
    gnss = centres + (650_000, 3_120_000, 0) + rng.normal(0, 0.3, centres.shape)
    scale, turn, _ = georeference(model.apply(centres) / 7, down, gnss, np.full(12, -90.0))
    assert scale == pytest.approx(7, rel=0.02)
    assert np.degrees((turn * model).magnitude()) < 1.5


def test_zlib_survives_pycolmap():
    code = (
        "import crackgeo.place.poses, zlib; print(zlib.decompress(zlib.compress(b'ok')).decode())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).strip()
        == "ok"
    )
