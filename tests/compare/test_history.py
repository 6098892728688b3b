"""Plant a history, survey it, and read it back from the GeoPackage."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely

from crackgeo.simulate.plot import SOUTH_WEST_M, Crack, Plot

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


def test_a_late_survey_gives_the_same_history_and_keeps_published_ids(bench, growing):
    published = on(bench.fly(growing, 0, 2).run()["cracks"], growing.cracks[2]).crack_id.tolist()
    assert bench.fly(growing, 1).run().changes() == PLANTED
    assert bench["new_cracks"].crack_id.tolist() == published


def test_a_crack_under_a_parked_car_is_never_a_change(bench):
    crack = Crack.planted((2.2, 2.0), 90, 1.5, (1, 1, 1, 1), (18,) * 4)
    plot = Plot((6, 4), (crack,), cars=((0, 3, 2), (2, 3, 2)))
    story = on(bench.fly(plot, 0, 1, 2, 3).run()["observations"], crack)
    assert bench.changes() == []
    assert story.crack_id.nunique() == 1
    assert story.status.tolist() == ["first_observed", "not_observed", "stable"]


def test_a_larger_and_sharper_survey_is_not_a_change(bench):
    cracks = [
        Crack.planted((0.6 + 1.2 * n, 1.0), 10, 1.5, (1, 1), (mm, mm))
        for n, mm in enumerate((5, 12, 25, 18))
    ]
    plot = Plot((5.4, 4), tuple(cracks))
    bench.fly(plot, 0, gsd_m=0.01).fly(plot, 1, gsd_m=0.004)
    with rasterio.open(bench.surveys / "2026-01-01.tif", "r+") as raster:
        raster.write_mask(np.broadcast_to(np.arange(raster.width) < 370, raster.shape))
    assert bench.run().changes() == []
    assert on(bench["observations"], cracks[3]).status.tolist() == ["first_observed"]


def test_growth_under_the_limit_is_reported_once_it_adds_up(bench):
    crack = Crack.planted((0.6, 1.0), 70, 1.5, (0.76, 0.84, 0.92, 1), (18,) * 4)
    bench.fly(Plot((3, 3), (crack,)), 0, 1).run()
    assert bench.changes() == []
    rows = bench.fly(Plot((3, 3), (crack,)), 2, 3).run()["extended_cracks"]
    assert len(rows) == 1
    assert str(rows.last_absent_date[0].date()) == FEBRUARY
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


def test_a_crack_that_runs_into_the_side_of_another_is_new_and_stays_its_own(bench):
    old = Crack.planted((0.6, 1.0), 90, 2.0, (1, 1, 1), (18,) * 3)
    root = np.array(old.line.interpolate(1.0).coords[0]) - SOUTH_WEST_M
    young = Crack.planted(tuple(root), 0, 1.2, (0, 1, 1), (18,) * 3)
    bench.fly(Plot((3.4, 3), (old, young)), 0, 1, 2).run()
    assert bench.changes() == [(FEBRUARY, "new")]
    assert bench["lineage"].empty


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
