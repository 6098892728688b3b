import numpy as np
import pytest
import shapely

from crackgeo.cracks.measures import form_of
from crackgeo.cracks.stations import along
from crackgeo.simulate.plot import Crack, Plot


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
    means = along(np.array([4, 4, 4, 2, 2]), np.array([1, np.nan, 3, 10, 20]), 1)
    assert means.tolist() == [1, 2, 3, 15, 15]


def test_a_gaping_crack_is_reported_new_with_its_width(bench):
    widths_mm = (100, 150, 200)  # up to 40 px
    planted = [
        Crack.planted((0.8 + 1.2 * n, 0.6), 0, 1.8, (0, 1), (mm, mm))
        for n, mm in enumerate(widths_mm)
    ]
    new = bench.fly(Plot((4.2, 3), tuple(planted), "slope"), 0, 1).run(surface="slope")[
        "new_cracks"
    ]
    new = new.iloc[new.centroid.x.argsort()]
    assert new.width_mm.tolist() == pytest.approx(widths_mm, rel=0.05)
    assert new.length_m.tolist() == pytest.approx([1.8] * 3, rel=0.15)
