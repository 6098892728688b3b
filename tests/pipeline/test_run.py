import json
import shutil
import sys
from dataclasses import replace

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely

from crackgeo.core.errors import InputError
from crackgeo.ml.simulation.plot import CRS, SOUTH_WEST_M
from crackgeo.pipeline import epochs, state

JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


@pytest.fixture
def site(finished, tmp_path):
    """A site with two surveys, whose inputs and output have since been copied elsewhere."""
    return finished.copy_to(tmp_path / "moved")


def test_a_second_run_does_nothing(site):
    before = site.store.geopackage.read_bytes()
    assert site.run().touched == set()
    assert site.store.geopackage.read_bytes() == before
    with rasterio.open(site.store.folder / site["surveys"].imagery[1]) as imagery:
        assert imagery.read(2, out_shape=(64, 64)).std() > 5


def test_adding_a_survey_processes_only_that_one(site, growing):
    before = site["observations"]
    assert site.fly(growing, 2).run().touched == {MARCH}
    assert site["observations"][: len(before)].equals(before)


def test_archived_surveys_keep_their_history(site, growing):
    for path in site.surveys.iterdir():
        path.unlink()
    assert site.fly(growing, 2).run().changes() == [
        (FEBRUARY, "longer"),
        (MARCH, "new"),
        (MARCH, "wider"),
    ]


def test_exclude_withdraws_a_survey_and_can_be_undone(site):
    before = site["extended_cracks"]
    assert site.run(exclude=[FEBRUARY])["surveys"].survey.tolist() == [JANUARY]
    assert site.changes() == []
    assert site.run()["extended_cracks"].equals(before)


def test_a_corrected_survey_replaces_its_results_and_imagery(site, growing):
    shutil.copyfile(site.surveys / f"{JANUARY}.tif", site.surveys / f"{FEBRUARY}.tif")
    with rasterio.open(site.surveys / f"{FEBRUARY}.tif", "r+") as raster:
        raster.write(raster.read() // 2 * 2)
    assert site.run().touched == {FEBRUARY}
    assert site.changes() == []
    assert len(list((site.store.folder / "imagery").iterdir())) == 2


def test_a_broken_survey_stops_nothing_and_loses_nothing(site, growing):
    site.fly(growing, 2)
    broken = site.surveys / f"{FEBRUARY}.tif"
    broken.write_bytes(broken.read_bytes()[:900_000])
    (site.surveys / "2026-01-15.tif").write_text("not a raster")
    site.run()
    assert sorted(site.failures) == ["2026-01-15", FEBRUARY]
    assert all("damaged" in reason for reason in site.failures.values())
    assert site.changes() == [(FEBRUARY, "longer"), (MARCH, "new"), (MARCH, "wider")]


@pytest.mark.parametrize(
    ("error_m", "cause"), [((0, 0), "cannot be aligned"), ((900, 0), "does not overlap")]
)
def test_a_survey_of_another_place_fails_once_and_makes_no_changes(site, growing, error_m, cause):
    site.fly(replace(growing, seed=9, cracks=(), surface="slope"), 2, error_m=error_m).run()
    (failed,) = site["surveys"].query("quality == 'fail'").itertuples()
    assert failed.survey == MARCH
    assert cause in failed.quality_reason
    assert site.changes() == [(FEBRUARY, "longer")]
    assert site.run().touched == set()
    assert list(site.failures) == [MARCH]


def test_a_copy_of_a_survey_is_caught(site):
    shutil.copyfile(site.surveys / f"{FEBRUARY}.tif", site.surveys / f"{MARCH}.tif")
    assert f"copy of the survey {FEBRUARY}" in site.run().failures[MARCH]


def test_a_date_can_be_corrected_and_put_back(site):
    assert site.run(overrides={JANUARY: {"date": "2026-06-01"}})["surveys"].survey.tolist() == [
        FEBRUARY,
        JANUARY,
    ]
    assert site.changes() == []
    assert site.run().changes() == [(FEBRUARY, "longer")]


def test_the_chosen_reference_fixes_the_frame_and_is_waited_for(bench, growing):
    (bench.fly(growing, 0).surveys / f"{FEBRUARY}.tif").write_text("still being copied")
    assert "waits for" in bench.run(reference=FEBRUARY).failures[JANUARY]
    (grown,) = (
        bench.fly(growing, 1, error_m=(2, 0)).run(reference=FEBRUARY)["extended_cracks"].geometry
    )
    assert grown.centroid.x - growing.cracks[1].change(1)[1].centroid.x == pytest.approx(
        2, abs=0.05
    )


def test_a_mistyped_survey_name_is_refused(site):
    with pytest.raises(InputError, match="names a survey '2026-02-10'"):
        site.run(exclude=["2026-02-10"])


@pytest.mark.parametrize(
    ("state", "cause"), [(json.dumps({"format": 99}), "newer"), ("{", "damaged")]
)
def test_state_that_cannot_be_read_is_left_alone(site, state, cause):
    site.store.index.write_text(state)
    with pytest.raises(InputError, match=cause):
        site.run()
    assert site.store.index.read_text() == state


def drawn(path, shape):
    on_site = shapely.transform(shape, lambda xy: xy + SOUTH_WEST_M)
    gpd.GeoSeries([on_site], crs=CRS).to_crs("EPSG:4326").to_file(path)
    return path


def test_an_area_limits_the_search_and_a_centreline_gives_chainage(bench, growing, tmp_path):
    area = drawn(tmp_path / "area.gpkg", shapely.box(2.6, 0.6, 4.4, 3.4))
    centreline = drawn(tmp_path / "road.gpkg", shapely.LineString([(-10, 2), (10, 2)]))
    cracks = bench.fly(growing, 1, error_m=(0, 0)).run(area=area, centreline=centreline)["cracks"]
    cracks = cracks[cracks.length_m > 0.5].sort_values("direction")
    assert cracks.direction.tolist() == ["longitudinal", "transverse"]
    east_m = growing.cracks[3].line.centroid.x - SOUTH_WEST_M[0]
    assert cracks.chainage_m.iloc[1] == pytest.approx(10 + east_m, abs=0.03)
    assert bench["cracks"].total_bounds[0] >= SOUTH_WEST_M[0] + 2.59


def test_a_partial_or_blurred_survey_gets_a_warning_that_says_why(site, growing):
    with rasterio.open(site.fly(growing, 2).surveys / f"{MARCH}.tif", "r+") as raster:
        raster.write(np.stack([cv2.GaussianBlur(band, (0, 0), 2.2) for band in raster.read()]))
        raster.write_mask(np.broadcast_to(np.arange(raster.width) < 660, raster.shape))
    *sound, last = site.run()["surveys"].itertuples()
    assert [survey.quality for survey in (*sound, last)] == ["pass", "pass", "warn"]
    assert "covers 7" in last.quality_reason
    assert "blurred" in last.quality_reason


def test_a_survey_exported_again_in_another_format_is_pointed_out(site):
    rasterio.shutil.copy(
        site.surveys / f"{FEBRUARY}.tif", site.surveys / f"{MARCH}.tif", compress="jpeg"
    )
    *flown, again = site.run()["surveys"].itertuples()
    assert [survey.quality for survey in (*flown, again)] == ["pass", "pass", "warn"]
    assert f"same picture as {FEBRUARY}" in again.quality_reason


@pytest.mark.slow
def test_movement_is_measured_from_the_stable_ground(bench, growing, tmp_path):
    stable = drawn(tmp_path / "stable.gpkg", shapely.box(0, 0, 2, 4))
    plot = replace(growing, cracks=(), surface="slope")
    bench.fly(plot, 0, 1, error_m=(0, 0))
    with rasterio.open(bench.surveys / f"{FEBRUARY}.tif", "r+") as raster:
        pixels = raster.read()
        pixels[..., 440:] = np.roll(pixels[..., 440:], 6, axis=1)  # the east slides 30 mm south
        raster.write(pixels)
    moved = bench.run(stable_ground=stable, surface="slope")["movement"]
    assert moved.north_mm.median() == pytest.approx(-30, abs=4)
    assert moved.east_mm.median() == pytest.approx(0, abs=4)
    assert moved.total_bounds[0] > SOUTH_WEST_M[0] + 2


def test_a_bug_fails_one_survey_and_keeps_its_traceback(small, tiny, monkeypatch, capsys):
    open_survey = state.open_survey

    def faulty(survey, context):
        return 1 / 0 if survey.name == MARCH else open_survey(survey, context)

    monkeypatch.setattr(state, "open_survey", faulty)
    small.fly(tiny, 2, 3, error_m=(0, 0)).run()
    assert list(small.failures) == [MARCH]
    assert "ZeroDivisionError" in small.failures[MARCH]
    assert "in faulty" in capsys.readouterr().err
    assert small["surveys"].quality.tolist() == ["pass", "pass", "pass", "fail"]


def test_a_survey_that_cannot_be_compared_is_left_out_until_it_can(small, tiny, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(epochs, "make_epoch", lambda *arguments: {}["column"])
        assert "KeyError" in small.fly(tiny, 2).run().failures[MARCH]
    assert small.changes() == [(FEBRUARY, "longer")]
    assert small.run().changes() == [(FEBRUARY, "longer"), (MARCH, "new")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf_8_fails_that_survey_alone(small):
    shutil.copyfile(small.surveys / f"{JANUARY}.tif", small.surveys / "2026-01-15 caf\udce9.tif")
    ((name, reason),) = small.run().failures.items()
    assert (name, "Rename it" in reason) == ("2026-01-15 caf\ufffd", True)
    assert [finding.ok for finding in small.site().check()] == [True, False, True]


def test_a_changed_setting_names_the_backfill_that_applies_it(small, tmp_path):
    area = drawn(tmp_path / "area.gpkg", shapely.box(0, 0, 2, 2))
    assert small.run().said == "Nothing new."
    said = small.run(ltccd={"eta": 0.1}).said
    assert "change of eta. Apply it: crackgeo backfill --site road --redo comparison" in said
    assert small.run(area=area).said.endswith("--redo everything")
    assert small.touched == set()


@pytest.mark.slow
def test_a_late_survey_gives_exactly_what_surveys_in_order_give(workbench, tmp_path, growing):
    """The reference shows only the west, so the last survey depends on the one that is late."""
    late, in_order = (workbench(tmp_path / name).fly(growing, 0) for name in "ab")
    for bench in (late, in_order):
        with rasterio.open(bench.surveys / f"{JANUARY}.tif", "r+") as raster:
            raster.write_mask(np.broadcast_to(np.arange(raster.width) < 300, raster.shape))
    in_order.fly(growing, 1, 2).run()
    late.fly(growing, 2).run().fly(growing, 1).run()
    assert late["surveys"].equals(in_order["surveys"])
    lengths = [sorted(bench["observations"].length_m.dropna()) for bench in (late, in_order)]
    assert lengths[0] == lengths[1]
