"""One site's report: a single HTML file, with its pictures inside it."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import shapely

from crackgeo.change.history import Tables
from crackgeo.change.limits import MIN_GROWTH_PX
from crackgeo.export.changes import standing
from crackgeo.export.pictures import site_map
from crackgeo.export.rendering import render
from crackgeo.export.styles import BLUE, GREEN, RED
from crackgeo.export.verdict import Verdict
from crackgeo.patches.imagery import Imagery

SHOWN_CHANGES = 12


def described(change: dict[str, Any]) -> str:
    if change["growth"] == "new":
        return f"new crack, {change['added_length_m']:.2f} m long"
    longer = [f"{change['added_length_m']:.2f} m longer"] * (change["growth"] != "wider")
    wider = [f"{change['width_change_mm']:.0f} mm wider"] * (change["growth"] != "longer")
    return " and ".join(longer + wider)


def plot(
    title: str, story: pd.DataFrame, value: str, error: str, dates: pd.Series
) -> dict[str, Any]:
    """Points and error bars as shares of the axes."""
    story, first, last = story.dropna(subset=value), dates.min(), dates.max()
    top = (story[value] + story[error]).max()
    across = (story["survey_date"] - first) / max(last - first, pd.Timedelta(days=1))
    points = np.column_stack(
        [across, story[value] / top, story[error].clip(upper=story[value]) / top]
    )
    return {
        "title": title,
        "top": top,
        "first": first,
        "last": last,
        "points": points.round(3).tolist(),
    }


def totals(tables: Tables, changes: pd.DataFrame) -> dict[str, list[float]]:
    """Per survey, metres that add up as printed, from the last survey's total to its own."""
    cracks, lineage = tables["cracks"], tables["lineage"]
    rejected = cracks["crack_id"][cracks["review"].isin(["rejected"])]
    rows, lengths_m, before_m = {}, pd.Series(dtype=float), 0.0
    for survey, seen in tables["observations"].groupby("survey", sort=False):
        seen = seen[~seen["crack_id"].isin(rejected)].set_index("crack_id")
        grown = changes[(changes["survey"] == survey) & changes["crack_id"].isin(seen.index)]
        kin = lineage[lineage["survey"] == survey]
        repaired = seen.index[seen["status"] == "repaired"]
        strangers = seen.drop([*lengths_m.index, *kin["crack_id"], *repaired], errors="ignore")
        parts_m = [
            grown["added_length_m"][grown["growth"] == "new"].sum(),
            grown["added_length_m"][grown["growth"] != "new"].sum(),
            strangers["length_m"].sum()
            - grown["added_length_m"][grown["crack_id"].isin(strangers.index)].sum(),
            -lengths_m.reindex(repaired).sum(),
        ]
        ended = [*repaired, *kin["parent_id"][kin["event"] == "join"]]
        lengths_m = seen["length_m"].dropna().combine_first(lengths_m).drop(ended, errors="ignore")
        *parts_m, after_m = np.round([*parts_m, lengths_m.sum()], 2).tolist()
        rows[survey] = [before_m, *parts_m, after_m - before_m - sum(parts_m), after_m]
        before_m = after_m
    return rows


def limits_of(tables: Tables) -> dict[str, float] | None:
    """The last survey's usual detection limits. With no crack to measure by, their floors."""
    placed = tables["surveys"].dropna(subset="imagery")
    if len(placed) < 2:
        return None
    last, gsd_mm = placed.iloc[-1], placed["gsd_mm"][-2:].max()
    seen = tables["observations"][tables["observations"]["survey"] == last["survey"]]
    floors = {
        "length_limit_m": MIN_GROWTH_PX * gsd_mm / 1000,
        "width_limit_mm": gsd_mm,
        "position_limit_mm": 2.1 * last["alignment_error_mm"],
    }
    return {
        "compared_share": last["compared_share"],
        **seen[list(floors)].astype(float).median().fillna(floors),
    }


def report_page(
    site: str,
    folder: Path,
    tables: Tables,
    changes: pd.DataFrame,
    verdict: Verdict,
    imagery: Imagery | None,
) -> str:
    changes, drawn, sums = standing(changes), None, None
    shown = changes[:SHOWN_CHANGES].to_dict("records")
    for change in shown:
        story = tables["observations"][tables["observations"]["crack_id"] == change["crack_id"]]
        dates = tables["observations"]["survey_date"]
        change["what"], change["jpeg"] = (
            described(change),
            b64encode((folder / change["picture"]).read_bytes()).decode(),
        )
        change["plots"] = [
            plot("Length of the crack (m)", story, "length_m", "length_limit_m", dates),
            plot("Median width (mm)", story, "width_mm", "width_error_mm", dates),
        ]
    if imagery:
        cracks, new = standing(tables["cracks"]), changes["growth"] == "new"
        shapes = cracks[cracks["status"] != "repaired"], changes[~new], changes[new]
        known, longer, fresh = (rows["geometry"].to_numpy(object) for rows in shapes)
        marks = [shapely.Point(change["east_m"], change["north_m"]) for change in shown]
        drawn, sums = (
            b64encode(site_map(imagery, known, longer, fresh, marks)).decode(),
            totals(tables, changes),
        )
    return render(
        "report.html",
        site=site,
        verdict=verdict,
        limits=limits_of(tables),
        map=drawn,
        legend=[("Known crack", GREEN, 2), ("Growth", RED, 5), ("New crack", BLUE, 3)],
        changes=shown,
        change_count=len(changes),
        totals=sums,
        surveys=tables["surveys"].to_dict("records"),
        version=version("crackgeo"),
        crs=pyproj.CRS(imagery.crs).name if imagery else "no frame yet",
    )
