import numpy as np
import pandas as pd
import pytest
import shapely

from crackgeo.ml.simulation.plot import SOUTH_WEST_M, Crack, Plot
from crackgeo.vectorize.measures import form_of
from crackgeo.vectorize.stations import centre_lines, rolling_mean


@pytest.mark.slow
def test_a_crack_over_a_four_patch_corner_is_one_feature_of_its_true_length(bench):
    crack = Crack.planted((4.3, 1.0), 45, 2.4, (1,), (18,))
    plot = Plot((7, 7), (crack,), surface="slope")
    cracks = bench.fly(plot, 0).run()["cracks"]
    (found,) = cracks[cracks.intersects(crack.line.buffer(0.02))].itertuples()
    assert len(list(bench.store.folder.glob("imagery/*/*.tif"))) == 4
    assert len(found.geometry.geoms) == 1
    assert found.length_m == pytest.approx(crack.line.length, rel=0.02)


def test_widths_are_measured_to_half_a_pixel_or_reported_as_too_fine(bench):
    widths_mm = (7, 16, 22, 35, 50)
    planted = [
        Crack.planted((0.6 + 0.8 * n, 0.8), 0, 1.0, (1,), (mm,)) for n, mm in enumerate(widths_mm)
    ]
    cracks = bench.fly(Plot((4.6, 2.8), tuple(planted)), 0).run()["cracks"]
    found = cracks.loc[[cracks.hausdorff_distance(crack.line).idxmin() for crack in planted]]
    assert np.isnan(found.width_mm.iloc[0])
    assert found.width_below_mm.iloc[0] == 15
    assert found.width_mm.iloc[1:].tolist() == pytest.approx(widths_mm[1:], abs=2.5)


@pytest.mark.parametrize(
    ("lines", "form"),
    [
        ("(0 0, 1 0)", "penetrative"),
        ("(0 0, 1 0), (1.1 0, 2 0)", "discontinuous"),
        ("(0 0, 1 0), (1 0, 2 0), (1 0, 1 1)", "branched"),
        ("(0 0, 1 0), (1 0, 1 1), (1 1, 0 0), (1 0, 2 0)", "cross-linked"),
    ],
)
def test_forms(lines, form):
    assert form_of(shapely.from_wkt(f"MULTILINESTRING ({lines})")) == form


def test_a_mean_along_a_path_stops_at_its_end_and_skips_gaps():
    means = rolling_mean(np.array([4, 4, 4, 2, 2]), np.array([1, np.nan, 3, 10, 20]), 1)
    assert means.tolist() == [1, 2, 3, 15, 15]


@pytest.mark.parametrize(("gsd_m", "width_mm"), [(0.005, 150), (0.002, 100)])
@pytest.mark.slow
def test_a_wide_crack_is_reported_new_with_its_width(bench, gsd_m, width_mm):
    crack = Crack.planted((1.2, 0.6), 0, 1.8, (0, 1), (width_mm,) * 2)
    bench.fly(Plot((3, 3), (crack,), "slope"), 0, 1, gsd_m=gsd_m)
    new = bench.run(surface="slope")["new_cracks"]
    assert new.width_mm[new.length_m.idxmax()] == pytest.approx(width_mm, rel=0.05)
    assert new.length_m.sum() == pytest.approx(1.8, rel=0.15)


def test_a_loop_too_small_to_draw_leaves_no_invalid_line():
    stations = pd.DataFrame({"x": [0, 1, 1, 1.001, 1], "y": 0, "path": [0, 0, 1, 1, 1], "crack": 7})
    assert centre_lines(stations, "crack", 0.002)[7].wkt == "MULTILINESTRING ((0 0, 1 0))"


def test_cracks_that_meet_in_a_long_network_keep_their_own_bearings(bench):
    along_road = Crack.planted((0.6, 1.0), 90, 5.0, (1,), (18,))
    roots = [np.array(along_road.line.interpolate(m).coords[0]) - SOUTH_WEST_M for m in (1.5, 3.5)]
    across = [Crack.planted(tuple(root), 0, 1.5, (1,), (18,)) for root in roots]
    cracks = bench.fly(Plot((6.4, 3.6), (along_road, *across), "slope"), 0).run()["cracks"]
    assert sorted(cracks.length_m) == pytest.approx([1.5, 1.5, 5.0], abs=0.06)
