"""Plant a history, survey it, and read it back from the GeoPackage."""

import json
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from crackgeo.ml.evaluation.changes import score_history
from crackgeo.ml.simulation.plot import CRS, SOUTH_WEST_M, Crack, Plot

FEBRUARY, MARCH = "2026-02-01", "2026-03-01"
PLANTED = [(FEBRUARY, "longer"), (MARCH, "new"), (MARCH, "wider")]


@pytest.fixture(scope="module")
def history(workbench, tmp_path_factory, growing):
    return workbench(tmp_path_factory.mktemp("history")).fly(growing, 0, 1, 2).run()


def on(rows, crack):
    return rows[rows.intersection(crack.line.buffer(0.02)).length > 0.2]


def test_each_change_is_found_with_its_size_and_nothing_else(history, growing):
    assert history.changes() == PLANTED
    (new,) = history["new_cracks"].itertuples()
    longer, wider = history["extended_cracks"].sort_values("survey").itertuples()
    assert new.length_m == pytest.approx(growing.cracks[2].line.length, abs=0.05)
    assert str(new.last_absent_date.date()) == FEBRUARY
    assert longer.added_length_m == pytest.approx(growing.cracks[1].change(1)[1].length, abs=0.08)
    assert longer.geometry.hausdorff_distance(growing.cracks[1].change(1)[1]) < 0.08
    assert wider.widening_mm_per_day == pytest.approx(10 / 28, rel=0.2)
    assert (wider.width_change_mm, wider.added_length_m) == pytest.approx((10, 0), abs=2.5)


def test_cracks_keep_their_ids_and_tell_their_story(history, growing):
    stories = [on(history["observations"], crack) for crack in growing.cracks]
    assert [story.crack_id.nunique() for story in stories] == [1, 1, 1, 1]
    assert [story.status.tolist() for story in stories] == [
        ["baseline", "stable", "stable"],
        ["baseline", "extended", "stable"],
        ["new"],
        ["baseline", "stable", "extended"],
    ]


@pytest.mark.slow
def test_a_late_survey_gives_the_same_history_and_keeps_published_ids(bench, growing):
    published = on(bench.fly(growing, 0, 2).run()["cracks"], growing.cracks[2]).crack_id.tolist()
    assert bench.fly(growing, 1).run().changes() == PLANTED
    assert bench["new_cracks"].crack_id.tolist() == published


@pytest.mark.slow
def test_a_crack_under_a_parked_car_is_never_a_change(bench):
    crack = Crack.planted((2.2, 2.0), 90, 1.5, (1, 1, 1, 1), (18,) * 4)
    plot = Plot((6, 4), (crack,), cars=((0, 3, 2), (2, 3, 2)))
    story = on(bench.fly(plot, 0, 1, 2, 3).run()["observations"], crack)
    assert bench.changes() == []
    assert story.crack_id.nunique() == 1
    assert story.status.tolist() == ["first_observed", "not_observed", "stable"]


@pytest.mark.slow
def test_a_larger_and_sharper_survey_is_not_a_change(bench):
    cracks = [
        Crack.planted((0.6 + 1.2 * n, 1.0), 10, 1.5, (1, 1), (mm, mm))
        for n, mm in enumerate((5, 12, 25, 18))
    ]
    plot = Plot((7.4, 4), tuple(cracks))
    bench.fly(plot, 0, gsd_m=0.01).fly(plot, 1, gsd_m=0.003)
    with rasterio.open(bench.surveys / "2026-01-01.tif", "r+") as raster:
        raster.write_mask(np.broadcast_to(np.arange(raster.width) < 370, raster.shape))
    assert bench.run().changes() == []
    assert on(bench["observations"], cracks[3]).status.tolist() == ["first_observed"]


@pytest.mark.slow
def test_growth_under_the_limit_is_reported_once_it_adds_up(bench):
    crack = Crack.planted((0.6, 1.0), 70, 1.5, (0.76, 0.84, 0.92, 1), (18,) * 4)
    bench.fly(Plot((3, 3), (crack,)), 0, 1).run()
    assert bench.changes() == []
    rows = bench.fly(Plot((3, 3), (crack,)), 2, 3).run()["extended_cracks"]
    assert len(rows) == 1
    assert str(rows.last_absent_date[0].date()) == "2026-01-01"
    assert rows.added_length_m[0] > rows.length_limit_m[0]


def test_cracks_that_grow_together_keep_the_older_id(bench):
    line = Crack.planted((0.6, 1.3), 80, 3.0, (0.35, 1), (18, 18))
    other_end = replace(line, line=line.line.reverse(), shares=(0.35, 0.35))
    bench.fly(Plot((4.4, 3.4), (line, other_end)), 0, 1).run()
    before = on(bench["observations"].query("status == 'baseline'"), line).crack_id
    older, younger = sorted(before, key=lambda name: int(name[1:]))
    assert bench["lineage"][["crack_id", "parent_id"]].to_numpy().tolist() == [[older, younger]]
    assert bench.changes() == [(FEBRUARY, "longer")]
    assert on(bench["cracks"], line).crack_id.tolist() == [older]


@pytest.mark.slow
def test_a_crack_that_runs_into_the_side_of_another_is_new_and_stays_its_own(bench):
    old = Crack.planted((0.6, 1.0), 90, 2.0, (1, 1, 1), (18,) * 3)
    root = np.array(old.line.interpolate(1.0).coords[0]) - SOUTH_WEST_M
    young = Crack.planted(tuple(root), 0, 1.2, (0, 1, 1), (18,) * 3)
    bench.fly(Plot((3.4, 3), (old, young)), 0, 1, 2).run()
    assert bench.changes() == [(FEBRUARY, "new")]
    assert bench["lineage"].empty


def test_a_bold_crack_beside_a_hairline_is_not_its_growth(bench):
    old = Crack.planted((0.6, 1.0), 90, 2.0, (1, 1), (7, 7))
    root = np.array(old.line.interpolate(1.0).coords[0]) - SOUTH_WEST_M
    young = Crack.planted(tuple(root), 0, 0.6, (0, 1), (35, 35))
    bench.fly(Plot((3.4, 3), (old, young)), 0, 1).run()
    assert len(on(bench["observations"].query("status == 'baseline'"), old)) == 1
    assert bench.changes() == [(FEBRUARY, "new")]


@pytest.mark.slow
def test_a_sliding_block_is_measured_and_its_crack_keeps_its_id(bench):
    crack = Crack.planted((5.0, 2.0), 60, 1.3, (1, 1), (20, 20))
    plot = Plot((8, 6), (crack,), surface="slope", seed=4)
    bench.fly(plot, 0).fly(plot, 1, error_m=(0, 0))
    with rasterio.open(bench.surveys / f"{FEBRUARY}.tif", "r+") as raster:
        pixels = raster.read()
        pixels[:, 400:1100, 800:1500] = pixels[:, 360:1060, 800:1500].copy()  # 0.2 m south
        raster.write(pixels)
    moves = bench.run(surface="slope")["movement"]
    assert (moves.east_mm.median(), moves.north_mm.median()) == pytest.approx((0, -200), abs=5)
    assert moves.within(
        shapely.box(*(SOUTH_WEST_M + (3.7, 0.2)), *(SOUTH_WEST_M + (7.8, 4.5)))
    ).all()
    # The block's sheared edge may itself pass for a crack. Nothing on it or beside it may.
    edge = shapely.box(*(SOUTH_WEST_M + (4, 0.5)), *(SOUTH_WEST_M + (7.5, 4))).boundary
    assert bench["new_cracks"].within(edge.buffer(0.1)).all()
    assert bench["extended_cracks"].empty
    (name,) = on(bench["observations"], crack).crack_id.unique()
    assert bench["observations"].set_index("crack_id").status[name].tolist() == [
        "baseline",
        "stable",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("slide_px", [100, 260])
def test_a_block_that_slides_and_opens_a_crack_gives_both_amounts(bench, slide_px):
    crack = Crack.planted((3.6, 4.2), 90, 2.4, (1, 1), (15, 15))
    plot = Plot((12, 9), (crack,), surface="slope", seed=5)
    bench.fly(plot, 0).fly(plot, 1, error_m=(0, 0))
    cols, rows = plot.tile.to_pixels(crack.points_m(0)).T
    below = np.arange(1800)[:, None] > np.interp(np.arange(2400), cols, rows)
    with rasterio.open(bench.surveys / f"{FEBRUARY}.tif", "r+") as raster:
        pixels = raster.read()
        opened = np.where(below, np.roll(pixels, 6, axis=1), pixels)
        opened[:, below & ~np.roll(below, 6, axis=0)] = 45  # 30 mm of gap
        block = np.s_[:, 600 + slide_px : 1300 + slide_px, 720:1200]
        pixels[block] = np.roll(opened, slide_px, axis=1)[block]
        raster.write(pixels)
    seen = bench.run(surface="slope")["observations"]
    (name,) = on(seen.query("status == 'baseline'"), crack).crack_id
    later = seen[seen.crack_id == name].iloc[1]
    assert later.status == "extended"
    # The crack runs 10 degrees off square to the parting, and wanders, so some of it is shear.
    assert np.hypot(later.opening_mm, np.nan_to_num(later.shear_mm)) == pytest.approx(30, abs=3)
    assert later.opening_mm > 30 * np.cos(np.radians(30))
    assert bench["extended_cracks"].width_change_mm.max() == pytest.approx(28, abs=4)
    assert bench["movement"].north_mm.max() == pytest.approx(-5 * slide_px, abs=5)


@pytest.mark.slow
def test_a_tip_that_creeps_is_reported_once_it_adds_up(bench):
    shares = tuple(np.linspace(0.8, 1, 15))  # 3 px a survey
    plot = Plot((2.2, 2.2), (Crack.planted((0.55, 0.7), 70, 1.05, shares, (18,) * 15),))
    (row,) = bench.fly(plot, *range(15), error_m=(0, 0)).run()["extended_cracks"].itertuples()
    days = (row.survey_date - row.last_absent_date).days
    assert days > 200
    assert row.growth_mm_per_day == pytest.approx(15 / 30.4, rel=0.4)


def test_quantities_along_a_road(history, growing, tmp_path):
    road = gpd.GeoSeries([shapely.LineString(SOUTH_WEST_M + np.array([(0, 2), (5, 2)]))], crs=CRS)
    road.to_file(tmp_path / "road.gpkg")
    severity = {"name": "ours", "medium_mm": 18, "high_mm": 23}
    history.run(centreline=tmp_path / "road.gpkg", section_m=2.5, severity=severity)
    rows = [on(history["cracks"], crack).iloc[0] for crack in growing.cracks]
    assert [row.direction[:5] for row in rows] == ["trans", "longi", "trans", "trans"]
    assert [row.severity for row in rows] == ["medium", "low", "low", "high"]
    totals = history["sections"]
    assert totals.length_m.sum() == pytest.approx(history["cracks"].length_m.sum(), abs=0.01)
    assert totals.longitudinal_m.tolist() == pytest.approx([1.7, 1.3], abs=0.25)


def test_evaluate_scores_a_history_against_its_labels(history, growing, tmp_path):
    missed = shapely.LineString(SOUTH_WEST_M + np.array([(4, 3.4), (4.4, 3.4)]))
    lines = [growing.cracks[1].change(1)[1], growing.cracks[2].line, missed]
    labels = {"kind": ["extended", "new", "new"], "survey_date": [FEBRUARY, MARCH, MARCH]}
    gpd.GeoDataFrame(labels, geometry=lines, crs=CRS).to_file(tmp_path / "truth.gpkg")
    score_history([tmp_path / "truth.gpkg"], history.store.geopackage, 6, tmp_path)
    scores = json.loads((tmp_path / "scores.json").read_text())
    # The widening is left unlabelled, so it counts as false. Four times a crack stood still.
    assert [scores[name] for name in ("precision", "CDR", "IoU", "OA", "kind")] == pytest.approx(
        [2 / 3, 2 / 3, 2 / 4, 6 / 8, 1]
    )
    assert scores["CEA"] > 0.9
