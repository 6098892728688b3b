import numpy as np
import pandas as pd
import pytest
import shapely

from crackgeo.catalog.sites import Severity
from crackgeo.export.quantities import add_chainage, add_severity, sections

EASTWARD = [(0, 0), (150, 0)]


def cracks_at(*lines):
    ends = np.array(lines, float)
    east, north = (ends[:, 1] - ends[:, 0]).T
    columns = {"status": "stable", "review": None, "severity": "low"}
    azimuth_deg = np.degrees(np.arctan2(east, north)) % 180
    return pd.DataFrame(
        {"geometry": shapely.linestrings(ends), "azimuth_deg": azimuth_deg, **columns}
    )


@pytest.mark.parametrize(
    ("width_mm", "below_mm", "status", "severity"),
    [
        (10, np.nan, "stable", "low"),
        (11, np.nan, "stable", "medium"),
        (76, np.nan, "stable", "high"),
        (76, np.nan, "repaired", "low"),
        (np.nan, 6, "stable", "low"),
        (np.nan, 15, "stable", "ungraded"),
    ],
)
def test_severity_is_given_only_where_the_width_decides_it(width_mm, below_mm, status, severity):
    crack = pd.DataFrame({"width_mm": [width_mm], "width_below_mm": below_mm, "status": status})
    graded = add_severity(crack, Severity(name="road", medium_mm=10, high_mm=75))
    assert graded["severity"].fillna("ungraded").item() == severity


def test_sections_share_out_open_cracks_by_length_and_direction():
    road, across = shapely.LineString(EASTWARD), [(20, -1), (20, 2)]
    cracks = cracks_at([(96, 1), (106, 1)], across, across, across)
    cracks.loc[2, "review"], cracks.loc[3, "status"] = "rejected", "repaired"
    table = sections(add_chainage(cracks, road), road, 100)
    assert table[["from_m", "to_m"]].to_numpy().tolist() == [[0, 100], [100, 150]]
    assert table["longitudinal_m"].tolist() == pytest.approx([4, 6])
    assert table["transverse_m"].tolist() == pytest.approx([3, 0])
    assert table.length.tolist() == [100, 50]


@pytest.mark.parametrize("other_lane", [[(0, 4), (149, 4)], [(149, 4), (0, 4)]])
def test_parallel_lanes_share_one_chainage(other_lane):
    road = shapely.MultiLineString([other_lane, EASTWARD])
    cracks = add_chainage(cracks_at([(29, 0), (31, 0)], [(29, 4), (31, 4)]), road)
    assert cracks["chainage_m"].tolist() == pytest.approx([30, 30])
    assert sections(cracks, road, 100)["length_m"].tolist() == pytest.approx([4, 0])


def test_chainage_runs_on_across_a_gap_in_the_centreline():
    road = shapely.MultiLineString([EASTWARD, [(160, 0), (400, 0)]])
    assert add_chainage(cracks_at([(169, 1), (171, 1)]), road)["chainage_m"].item() == 160
