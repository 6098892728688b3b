import datetime as dt
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pycolmap
import pytest
import rasterio
import shapely
from PIL.ExifTags import IFD
from scipy.spatial.transform import Rotation

from crackgeo.catalog.photo_tags import Tags
from crackgeo.ml.simulation.plot import CRS, SOUTH_WEST_M, Crack, Plot
from crackgeo.ml.simulation.surveys import NADIR, photograph, write_flight
from crackgeo.ml.simulation.surveys import make_tags as tags_at
from crackgeo.ml.simulation.textures import as_bytes
from crackgeo.photogrammetry.georeference import Ties, georeference
from crackgeo.photogrammetry.rolling_shutter import correct_rolling_shutter
from crackgeo.photogrammetry.shots import Shot, Solution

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


@pytest.mark.slow
def test_spoilt_photos_are_listed_and_wrong_tags_change_nothing(flown):
    photos = sorted((flown.surveys / "first flight").iterdir())
    photos[0].with_name("cut short.JPG").write_bytes(photos[0].read_bytes()[:50_000])
    edits = {
        2: (b'YawDegree="+0.000', b'YawDegree="+180.0'),
        3: (b'RollDegree="+0.000', b'RollDegree="+180.0'),
        4: (b'AbsoluteAltitude="+1', b'AbsoluteAltitude="-9'),
    }
    for number, edit in edits.items():
        assert edit[0] in photos[number].read_bytes()
        photos[number].write_bytes(photos[number].read_bytes().replace(*edit))
    with PIL.Image.open(photos[1]) as photo:
        tags = {name: photo.info[name] for name in ("exif", "xmp")}
        photo.filter(PIL.ImageFilter.BoxBlur(4)).save(photos[1].with_name("blur.JPG"), **tags)
    (survey,) = flown.run(surface="slope")["surveys"].itertuples()
    assert survey.survey_date.date() == dt.date(2026, 3, 2)
    assert "blur.JPG, cut short.JPG" in survey.quality_reason
    assert_measured_on_the_slope(flown)


@pytest.mark.slow
def test_a_dem_in_another_datum_changes_no_length(flown, tmp_path):
    tile = PLOT.tile
    tile = tile.around(tile.outline.buffer(3).bounds, 0.1)
    heights = PLOT.height_m(tile.to_world(np.dstack(np.indices((tile.rows, tile.cols))[::-1]))) - 35
    with rasterio.open(
        tmp_path / "dem.tif", "w", "GTiff", tile.cols, tile.rows, 1, CRS, tile.transform, "float32"
    ) as dem:
        dem.write(heights, 1)
    assert_measured_on_the_slope(flown.run(surface="slope", dem=tmp_path / "dem.tif"))


@pytest.mark.parametrize("gps", [True, False])
@pytest.mark.slow
def test_control_places_cracks_on_a_steep_bumpy_slope_despite_a_bad_point(bench, gps):
    cracks = (CRACK, Crack.planted((2.2, 4.4), 100, 2.4, (1,), (16,)))
    plot = Plot((11, 8), cracks, surface="slope", gradient=0.7, bumps_m=0.2, seed=2)
    places_m = np.array([(2.5, 2), (8.5, 2), (5.5, 4), (2.5, 6), (8.5, 6), (7, 3)])
    folder = bench.surveys / "2026-03-02"
    write_flight(plot, 0, folder, dt.date(2026, 3, 2), 2.0, SOUTH_WEST_M + places_m)
    listed = (folder / "gcp_list.txt").read_text()
    (folder / "gcp_list.txt").write_text(listed.replace("650007.000", "650007.900"))
    for path in [] if gps else folder.glob("*.JPG"):
        with PIL.Image.open(path) as photo:
            exif = photo.getexif()
            del exif[IFD.GPSInfo]
            photo.copy().save(path, exif=exif, quality=95)

    found = bench.run(surface="slope")["cracks"]
    assert "Control point P5 is 0.9" in bench["surveys"].quality_reason[0]
    for crack in cracks:
        (row,) = found[found.distance(crack.line) < 0.02].itertuples()
        points = shapely.points(crack.points_m(0)[5:-5])
        assert row.form == "penetrative"
        assert shapely.distance(points, row.geometry).max() < 3 * 0.005
        assert row.length_m == pytest.approx(crack.line.length, rel=0.03)


def test_photos_without_any_position_are_refused_with_the_cause(bench):
    (bench.surveys / "2026-01-01").mkdir()
    for number in range(3):
        PIL.Image.new("RGB", (64, 48)).save(bench.surveys / "2026-01-01" / f"{number}.jpg")
    assert "no GPS positions" in bench.run().failures["2026-01-01"]


@pytest.mark.parametrize("seed", range(4))
def test_a_straight_strip_comes_out_level_though_the_barometer_jumps_between_flights(seed):
    rng = np.random.default_rng(seed)
    centres = np.column_stack([np.arange(12) * 5.0, np.zeros(12), np.full(12, 30)])
    model = Rotation.random(rng=rng)
    down = model.apply(np.tile([0, 0, -1.0], (12, 1)))
    gnss = centres + rng.normal(0, 0.2, centres.shape) + np.outer(np.arange(12) > 5, (0, 0, 15))
    tags = [Tags(Path(f"{n // 6}/{n}"), "", (4, 3), None, None, None, -90, None) for n in range(12)]
    nothing = Ties(np.empty((0, 3)), np.empty((0, 3)))
    move, _ = georeference(Ties(model.apply(centres) / 7, gnss), down, tags, nothing)
    assert move.scale == pytest.approx(7, rel=0.02)
    assert np.degrees((move.rotation * model).magnitude()) < 1.5


def test_zlib_survives_pycolmap():
    code = "import crackgeo.photogrammetry.poses; from zlib import *"
    code += "; print(decompress(compress(b'ok')).decode())"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).strip()
        == "ok"
    )


def test_a_second_openmp_runtime_is_allowed_before_pycolmap_loads_its_own(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK")
    code = "import os, crackgeo.photogrammetry; print(os.environ['KMP_DUPLICATE_LIB_OK'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "TRUE"


@pytest.mark.slow
def test_two_groups_of_photos_that_share_no_ground_make_one_survey(bench):
    cracks = [Crack.planted((east_m, 2.5), 20, 2.0, (1,), (20,)) for east_m in (4.5, 24)]
    folder = bench.surveys / "2026-03-02"
    write_flight(Plot((29, 8), tuple(cracks), "slope", seed=2), 0, folder, dt.date(2026, 3, 2), 0)
    photos = sorted(folder.iterdir())
    across = len(photos) // 3
    for number, photo in enumerate(photos):
        if 2 < number % across < across - 3:
            photo.unlink()
        else:
            photo.rename(photo.with_name(f"côte sud 100% {photo.name}"))
    found = bench.run(surface="slope")["cracks"]
    assert len(bench["surveys"].explode()) == 2
    for crack in cracks:
        (row,) = found[found.hausdorff_distance(crack.line) < 0.15].itertuples()
        assert row.length_m == pytest.approx(crack.line.length, rel=0.03)


@pytest.mark.parametrize(("tilt_deg", "seed"), [(61, 3), (70, 2)])  # the second is solved falsely
@pytest.mark.slow
def test_photos_from_a_moving_vehicle_are_sent_to_detect(bench, tilt_deg, seed):
    (folder := bench.surveys / "2026-03-02").mkdir()
    plot = Plot((6, 12), (), "slope", gradient=0, seed=seed)
    ground, ahead = plot.appearance(0), Rotation.from_euler("x", tilt_deg, degrees=True) * NADIR
    for number in range(7):
        centre_m = np.array([*(SOUTH_WEST_M + (3, 0.35 * number)), 101.6])
        exif, _ = tags_at(centre_m, 0, dt.datetime(2026, 3, 2, 10, 0, number))
        photo = as_bytes(photograph(plot, ground, centre_m, ahead))
        PIL.Image.fromarray(photo).save(folder / f"{number}.jpg", exif=exif, quality=92)
    reason = bench.run().failures["2026-03-02"]
    assert "look along the ground" in reason
    assert "crackgeo detect" in reason


def test_a_rolling_shutters_shear_is_taken_out_of_each_photo():
    rng = np.random.default_rng(0)
    lens = pycolmap.Camera(model="SIMPLE_PINHOLE", width=800, height=600, params=[700, 400, 300])
    shots = [
        Shot(Path(), lens, NADIR.as_matrix(), np.array([2.0 * (n % 5), 1.5 * (n // 5), 10]))
        for n in range(25)
    ]
    points_m = rng.uniform((-4, -3, -0.5), (12, 9, 0.5), (3000, 3))
    seen = [np.flatnonzero(shot.shows(shot.project(points_m))) for shot in shots]
    straight = [shot.project(points_m[some]) for shot, some in zip(shots, seen, strict=True)]
    pixels = [at + (at[:, 1:] / 300 - 1) * rng.normal(0, 3, 2) for at in straight]
    solved = correct_rolling_shutter(
        Solution(shots, points_m + rng.normal(0, 0.02, points_m.shape), seen), pixels
    )
    for shot, some, at in zip(solved.shots, seen, pixels, strict=True):
        assert np.median(np.abs(shot.project(solved.points_m[some]) - at)) < 0.15
    assert np.median(np.abs(solved.points_m - points_m)[:, :2]) < 10 / 700
