"""Build one site's report, a single HTML file that holds its own map, pictures and charts."""

import datetime as dt
from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pyproj
import shapely

from crackgeo.change.growth import MIN_GROWTH_PX
from crackgeo.export.changes import drop_rejected, select_open_cracks
from crackgeo.export.charts import lay_out_chart
from crackgeo.export.pictures import MapLayer, draw_map
from crackgeo.export.rendering import render
from crackgeo.export.schema import Tables
from crackgeo.export.styles import BLUE, GREEN, PURPLE, RED
from crackgeo.export.totals import (
    balance_lengths,
    find_largest_movements,
    total_by_severity,
    total_distress_areas,
)
from crackgeo.export.verdict import Verdict
from crackgeo.patches.imagery import Imagery

# This many changes are shown with pictures: the last survey's largest, and the largest before it.
SHOWN_LATEST, SHOWN_EARLIER = 12, 6
LISTED_CRACKS = 10
MEDIAN_TO_95_PERCENT = 2.1  # for the length of an error that is alike in every direction
LABEL_NAMES = {"D20": "Alligator cracking", "D40": "Potholes", "Repair": "Repairs"}


def describe_change(change: dict[str, Any]) -> str:
    """Say what happened in a few words. Lengths get two digits, as they are no more accurate."""
    length = f"about {float(format(change['added_length_m'], '.2g')):g} m"
    if change["growth"] == "new":
        return f"new crack, {length} long"
    longer, wider = f"{length} longer", f"{change['width_change_mm']:.0f} mm wider"
    return {"longer": longer, "wider": wider, "both": f"{longer} and {wider}"}[change["growth"]]


def locate_rows(rows: pd.DataFrame, crs: pyproj.CRS | None) -> list[dict[str, Any]]:
    """Turn rows into dicts that also give a `point` on each, and its `latitude_longitude`.

    A local grid has no latitude and longitude, and they are then None.
    """
    points = shapely.point_on_surface(rows["geometry"].to_numpy(object))
    degrees: list[Any] = [None] * len(rows)
    if crs and crs.geodetic_crs:
        to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        degrees = [to_degrees.transform(point.x, point.y)[::-1] for point in points]
    return [
        row | {"point": point, "latitude_longitude": place}
        for row, point, place in zip(rows.to_dict("records"), points, degrees, strict=True)
    ]


def rank_changes(
    changes: pd.DataFrame, cracks: pd.DataFrame, crs: pyproj.CRS | None
) -> list[dict[str, Any]]:
    """List the changes from the largest down, each with its `rank`, `summary` and place."""
    chainage_m = cracks.reindex(columns=["crack_id", "chainage_m"]).set_index("crack_id")
    ranked = changes.sort_values("size_m", ascending=False, kind="stable")
    return [
        change | {"rank": rank, "summary": describe_change(change)}
        for rank, change in enumerate(locate_rows(ranked.join(chainage_m, "crack_id"), crs), 1)
    ]


def illustrate_change(
    change: dict[str, Any], observations: pd.DataFrame, folder: Path
) -> dict[str, Any]:
    """Add the change's picture as `jpeg`, in base 64, and the `charts` of its crack."""
    own = observations[observations["crack_id"] == change["crack_id"]]
    dates = observations["survey_date"]
    charts = [
        lay_out_chart("Length of the crack (m)", own, "length_m", "length_limit_m", dates),
        lay_out_chart("Median width (mm)", own, "width_mm", "width_error_mm", dates),
    ]
    jpeg = b64encode((folder / change["picture"]).read_bytes()).decode()
    return change | {"jpeg": jpeg, "charts": charts}


def summarise_limits(tables: Tables) -> dict[str, float] | None:
    """Give the last survey's median detection limits, or None if it is a baseline.

    Where there is no crack to measure a limit by, the least value that it can have is given.
    """
    placed, observations = tables["surveys"].dropna(subset="imagery"), tables["observations"]
    last, gsd_mm = placed.iloc[-1], placed["gsd_mm"][-2:].max()
    if pd.isna(last["compared_share"]):
        return None
    floors = {
        "length_limit_m": MIN_GROWTH_PX * gsd_mm / 1000,
        "width_limit_mm": gsd_mm,
        "position_limit_mm": MEDIAN_TO_95_PERCENT * last["alignment_error_mm"],
    }
    limits = observations[observations["survey"] == last["survey"]].reindex(columns=list(floors))
    return {
        "compared_share": last["compared_share"],
        **limits.astype(float).median().fillna(floors),
    }


def list_map_layers(tables: Tables, changes: pd.DataFrame, last_survey: str) -> list[MapLayer]:
    """List what the map shows, from the bottom up. Earlier changes are drawn thinner."""

    def shapes(rows: pd.DataFrame) -> list[shapely.Geometry]:
        return list(rows["geometry"])

    is_new, is_latest = changes["growth"] == "new", changes["survey"] == last_survey
    movement = tables["movement"]
    layers = [
        MapLayer("Known crack", shapes(select_open_cracks(tables["cracks"])), GREEN, 2, False),
        MapLayer("Moved ground", shapes(movement[movement["survey"] == last_survey]), PURPLE, 8),
        MapLayer("Earlier growth", shapes(changes[~is_new & ~is_latest]), RED, 2, False),
        MapLayer("Earlier new crack", shapes(changes[is_new & ~is_latest]), BLUE, 2, False),
        MapLayer("Growth in the last survey", shapes(changes[~is_new & is_latest]), RED, 6),
        MapLayer("New in the last survey", shapes(changes[is_new & is_latest]), BLUE, 6),
    ]
    return [layer for layer in layers if layer.shapes]


def render_report(
    site: str,
    folder: Path,
    tables: Tables,
    changes: pd.DataFrame,
    verdict: Verdict,
    imagery: Imagery | None,
    issued_on: dt.date | None = None,
) -> str:
    """Return the HTML of the report for the site whose results are in `folder`.

    `changes` comes from `list_changes`. `imagery` is the last survey's, or None if every survey
    failed. With `issued_on`, the page is the dated copy for a subfolder of `issued/`.
    """
    values: dict[str, Any] = {
        "site": site,
        "verdict": verdict,
        "surveys": tables["surveys"].to_dict("records"),
        "version": version("crackgeo"),
        "issued_on": issued_on,
        "issues": sorted(path.parent.name for path in folder.glob("issued/[!.]*/report.html")),
    }
    if imagery is None:
        return render("report.html", **values, crs=None)

    crs, changes = pyproj.CRS(imagery.crs), drop_rejected(changes)
    last_survey = tables["surveys"].dropna(subset="imagery")["survey"].iloc[-1]
    ranked = rank_changes(changes, tables["cracks"], crs)
    latest = [change for change in ranked if change["survey"] == last_survey][:SHOWN_LATEST]
    earlier = [change for change in ranked if change["survey"] != last_survey][:SHOWN_EARLIER]
    layers = list_map_layers(tables, changes, last_survey)
    labels = {str(change["rank"]): change["point"] for change in latest + earlier}
    longest = select_open_cracks(tables["cracks"]).sort_values("length_m", ascending=False)
    longest_cracks = locate_rows(longest[:LISTED_CRACKS], crs)
    if not labels:  # there is room to name the inventory's cracks instead
        labels = {crack["crack_id"]: crack["point"] for crack in longest_cracks}
    areas = tables["distress_areas"]
    return render(
        "report.html",
        **values,
        crs=crs.name,
        limits=summarise_limits(tables),
        map=b64encode(draw_map(imagery, layers, labels)).decode(),
        legend=layers,
        latest=[illustrate_change(change, tables["observations"], folder) for change in latest],
        earlier=[illustrate_change(change, tables["observations"], folder) for change in earlier],
        changes=ranked,
        movements=locate_rows(find_largest_movements(tables["movement"]), crs),
        severities=total_by_severity(tables["cracks"]).to_dict("records"),
        longest_cracks=longest_cracks,
        areas=total_distress_areas(areas[areas["survey"] == last_survey]).to_dict("records"),
        label_names=LABEL_NAMES,
        balances=balance_lengths(tables, changes),
    )
