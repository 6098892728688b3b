"""The report and its pictures, from small tables over imagery of one grey patch."""

import base64
import datetime as dt
import io
import re

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import shapely

from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Grid
from crackgeo.export.changes import list_changes
from crackgeo.export.charts import lay_out_chart
from crackgeo.export.pictures import ChangePicture
from crackgeo.export.report import render_report
from crackgeo.export.schema import DATE, LAYERS, REAL
from crackgeo.export.styles import BLUE
from crackgeo.export.verdict import judge_site
from crackgeo.patches.imagery import Imagery, patch_name, write_mosaic, write_patch

CRS, WEST_M, NORTH_M = "EPSG:32631", 500_000, 0  # where the equator meets 3 degrees east
DATES = ["2026-03-01", "2026-05-01", "2026-07-01"]


def grey_imagery(folder, grey=120):
    grid = Grid(WEST_M, NORTH_M, 0.005)
    tile = grid.patch(0, 0)
    rgb = np.full((tile.rows, tile.cols, 3), grey, np.uint8)
    write_patch(folder / patch_name(0, 0), Picture(rgb, np.ones_like(rgb[..., 0])), tile, CRS)
    write_mosaic(folder, grid, [(0, 0)], CRS)
    return Imagery(folder, CRS, grid, tile.outline)


def line(length_m, east_m=0.0):
    start = np.array([WEST_M + east_m, NORTH_M - 1])
    return shapely.LineString([start, start + (length_m, 0)])


def site_tables(surveys, cracks, **others):
    """Each crack is a dict with its `geometry`, and with `survey` as a number if it is new."""
    rows = {name: others.get(name, []) for name in LAYERS}
    for date in DATES[:surveys]:
        facts = {"gsd_mm": 5, "quality": "pass", "imagery": "mosaic.vrt"}
        facts["compared_share"] = None if date == DATES[0] else 1
        rows["surveys"].append({"survey": date, **facts})
    for number, given in enumerate(cracks):
        crack = {"crack_id": f"C{number}", "status": "stable", "length_m": given["geometry"].length}
        crack |= {"picture": f"pictures/{number}.jpg", "confidence": 0.87, **given}
        rows["cracks"].append(crack)
        first = given.get("survey", 0)
        rows["observations"] += [crack | {"survey": date} for date in DATES[first:surveys]]
        if first:
            rows["new_cracks"].append(crack | {"survey": DATES[first]})
    tables = {}
    for name, layer in LAYERS.items():
        table = pd.DataFrame(rows[name], columns=[*layer.fields, "geometry"])
        if "survey" in table:
            table["survey_date"] = table["survey"]
        dtypes = {REAL: float, DATE: "datetime64[s]"}
        tables[name] = table.astype({f: dtypes.get(d, object) for f, d in layer.fields.items()})
    tables["observations"] = tables["observations"].sort_values("survey", kind="stable")
    tables["surveys"]["survey_date"] = tables["surveys"]["survey_date"].dt.date
    return tables


@pytest.fixture
def report(tmp_path):
    def write(tables, **options):
        changes = list_changes(tables)
        (tmp_path / "pictures").mkdir(exist_ok=True)
        for picture in changes["picture"]:
            (tmp_path / picture).touch()
        verdict = judge_site(tables["surveys"], changes, set(tables["movement"]["survey"]), None)
        imagery = grey_imagery(tmp_path / "imagery")
        return render_report("road", tmp_path, tables, changes, verdict, imagery, **options)

    return write


def table_rows(page, name):
    table = page.split(f'<table id="{name}"')[1].split("</table>")[0]
    rows = [re.findall(r"<t[dh][ >].*?</t[dh]>", row, re.S) for row in table.split("<tr>")[2:]]
    return [[re.sub("<.*?>", "", cell).strip() for cell in row] for row in rows]


def test_every_change_is_listed_by_size_and_linked(report, tmp_path):
    latest = [{"geometry": line(0.2 + 0.1 * n), "survey": 2} for n in range(15)]
    largest = {"geometry": line(4.26), "survey": 1, "chainage_m": 42}
    rejected = {"geometry": line(5), "survey": 2, "review": "rejected"}
    page = report(site_tables(3, [*latest, largest, rejected]))
    first, *rest = table_rows(page, "changes")
    assert first[0] == "1. C15: new crack, about 4.3 m long"
    assert first[2:4] == ["-0.000009, 3.000000 (chainage 42 m)", "0.87"]
    assert [re.search(r"C\d+", row[0])[0] for row in rest] == [f"C{n}" for n in range(14, -1, -1)]
    assert 'id="change-1"' in page.split("Largest earlier changes")[1]
    targets = re.findall(r'<td><a href="(.*?)"', page)
    assert len(targets) == 16
    assert all(f'id="{to[1:]}"' in page or (tmp_path / to).is_file() for to in targets)


def test_an_issued_copy_is_dated_and_each_report_reaches_the_other(report, tmp_path):
    tables = site_tables(2, [{"geometry": line(1), "survey": 1}])
    (issue := tmp_path / "issued" / "may").mkdir(parents=True)
    (issue / "report.html").write_text(
        copy := report(tables, issued_on=dt.date(2026, 5, 9)), "utf-8"
    )
    assert "Issued on 2026-05-09" in copy
    assert "changes.csv" not in copy
    assert 'href="./../../pictures/0.jpg"' in copy
    assert 'href="./../../report.html"' in copy
    assert 'href="./issued/may/report.html"' in report(tables)


def test_a_first_survey_gets_an_inventory(report):
    cracks = [
        {"geometry": line(1), "severity": "medium", "width_mm": 20},
        {"geometry": line(2), "severity": "medium", "width_mm": 30},
        {"geometry": line(4), "width_below_mm": 15},
        {"geometry": line(3), "severity": "high", "review": "rejected"},
    ]
    page = report(site_tables(1, cracks))
    assert "<strong>Baseline</strong>" in page
    totals = [["Medium", "2", "3.0"], ["Not graded", "1", "4.0"], ["All", "3", "7.0"]]
    assert table_rows(page, "inventory") == totals
    longest = [["C2", "4.0", "under 15"], ["C1", "2.0", "30"], ["C0", "1.0", "20"]]
    assert [row[:3] for row in table_rows(page, "longest")] == longest


def test_movement_and_new_potholes_are_given_with_their_size(report):
    moved = [
        {"survey": DATES[1], "east_mm": mm, "north_mm": 0, "geometry": line(0.1)} for mm in (9, -40)
    ]
    pothole = {"survey": DATES[1], "label": "D40", "status": "first_observed", "area_m2": 0.3}
    page = report(site_tables(2, [], movement=moved, distress_areas=[pothole]))
    assert [row[2:4] for row in table_rows(page, "movement")] == [["40", "270"]]
    assert table_rows(page, "areas") == [["Potholes", "1", "1", "0.3"]]


def test_the_map_shows_a_change_outside_the_last_survey(report):
    page = report(site_tables(3, [{"geometry": line(2, east_m=9), "survey": 1}]))
    jpeg = base64.b64decode(re.search(r'class="map" src="data:image/jpeg;base64,(.*?)"', page)[1])
    red, _, blue = np.asarray(PIL.Image.open(io.BytesIO(jpeg)), int).transpose(2, 0, 1)
    assert (blue > red + 80).any(axis=0).mean() == pytest.approx(2 / 11, abs=0.02)


def test_a_chart_draws_no_line_through_a_survey_that_gave_no_value():
    dates = pd.Series(pd.date_range("2026-01-01", periods=4))
    rows = pd.DataFrame({"survey_date": dates, "width": [16, np.nan, 20, 31], "error": 2.5})
    chart = lay_out_chart("Width", rows, "width", "error", dates)
    assert [point.is_joined for point in chart.points] == [False, False, True]
    assert (chart.top, chart.points[1].y) == (40, 0.5)


@pytest.mark.parametrize(("length_m", "side_px"), [(0.3, 360), (4, 720)])
def test_a_picture_grows_with_its_change_and_its_halves_are_equally_bright(
    length_m, side_px, tmp_path
):
    imagery = {name: grey_imagery(tmp_path / name, grey) for name, grey in (("a", 70), ("b", 140))}
    ChangePicture(tmp_path / "pair.jpg", line(length_m, 0.5), BLUE, imagery).write()
    pixels = np.asarray(PIL.Image.open(tmp_path / "pair.jpg"))
    assert pixels.shape[1] // 2 == pytest.approx(side_px, abs=3)
    before, after = np.hsplit(pixels[-side_px:], 2)
    assert (np.median(before), np.median(after)) == pytest.approx((140, 140), abs=2)
