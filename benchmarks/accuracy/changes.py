"""Score a site's changes against the planted events, as a user first hears of them.

A planted event is found when the rows of `new_cracks` and `extended_cracks` with its date cover
half its length. A row is false when under half of it lies on an event of its date.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.accuracy.sites import truth_path

TOLERANCE_M = 0.03
SMOOTHING_M = 0.015
LAYERS = {"new": "new_cracks", "extended": "extended_cracks"}
FIRST_REPORTS = "first-reports.parquet"  # the rows that were scored, and whether each `is_true`
Runner = Callable[[Path, Path], object]  # processes a folder of surveys into an output folder


def share_near(line: shapely.Geometry, others: gpd.GeoSeries) -> float:
    """Return the share of `line` that lies within the tolerance of any of `others`."""
    if line is None or line.length == 0:
        return 0.0
    near = others[others.distance(line) <= TOLERANCE_M]
    return line.intersection(near.buffer(TOLERANCE_M).union_all()).length / line.length


def read_changes(geopackage: Path) -> gpd.GeoDataFrame:
    """Read both change layers as one table, with a `kind`, and with dates as text."""
    tables = [
        gpd.read_file(geopackage, layer=layer).assign(kind=kind) for kind, layer in LAYERS.items()
    ]
    rows = pd.concat(tables, ignore_index=True)
    return rows.assign(survey_date=rows["survey_date"].astype(str).str[:10])


def measure_true_shares(truth: gpd.GeoDataFrame, rows: gpd.GeoDataFrame) -> pd.Series:
    """Give the share of each row that lies on an event of its date.

    A row on an event that is not scored is neither true nor false, and is left out.
    """
    shares = {}
    for row in rows.itertuples():
        planted = truth[truth.survey_date == row.survey_date]
        if share_near(row.geometry, planted.geometry[~planted.scored.astype(bool)]) < 0.5:
            shares[row.Index] = share_near(row.geometry, planted.geometry)
    return pd.Series(shares, dtype=float)


def count_wrong_lengths(rows: gpd.GeoDataFrame) -> int:
    """Count the rows whose length field is over 10% off the length of their own geometry."""
    longer = rows[(rows.kind == "new") | (rows.get("growth") == "longer")]
    stated_m = longer.reindex(columns=["length_m", "added_length_m"]).astype(float)
    stated_m = stated_m.length_m.where(longer.kind == "new", stated_m.added_length_m)
    return int((~((stated_m / longer.length - 1).abs() <= 0.1)).sum())


def score_changes(truth_file: Path, rows: gpd.GeoDataFrame) -> dict[str, float]:
    """Score the rows from `read_changes`.

    `cdr`, the change detection rate, is recall. `cea`, the change estimation accuracy, is one
    minus the relative error of an event's length. `rows_per_event` shows events that were cut into
    pieces. Precision is by count or by length, whichever is lower, so that neither merging rows
    nor splitting them improves it.
    """
    truth = gpd.read_file(truth_file, layer="events")
    rows = rows.to_crs(truth.crs).reset_index(drop=True)
    shares = measure_true_shares(truth, rows)
    false_rows, stray_m = int((shares < 0.5).sum()), ((1 - shares).clip(0) * rows.length).sum()

    events = truth[truth.scored.astype(bool)]
    right_kind, length_accuracy, pieces, found_m = [], [], [], 0.0
    for event in events.itertuples():
        dated = rows[rows.survey_date == event.survey_date]
        share = share_near(event.geometry, dated.geometry)
        found_m += share * event.geometry.length
        if share < 0.5:
            continue
        overlap_m = dated.intersection(event.geometry.buffer(TOLERANCE_M)).length
        right_kind.append(overlap_m.groupby(dated.kind).sum().idxmax() == event.kind)
        on_event = dated.geometry[overlap_m > 0.25 * dated.length]
        pieces.append(len(on_event))
        reported_m = on_event.simplify(SMOOTHING_M).length.sum()
        planted_m = event.geometry.simplify(SMOOTHING_M).length
        length_accuracy.append(max(0.0, 1 - abs(reported_m / planted_m - 1)))

    found = len(right_kind)
    recall = found / max(len(events), 1)
    precision = min(found / max(found + false_rows, 1), found_m / max(found_m + stray_m, 1e-9))
    return {
        "events": len(events),
        "rows": len(rows),
        "false_rows": false_rows,
        "stray_m": round(stray_m, 1),
        "precision": round(precision, 3),
        "cdr": round(recall, 3),
        "f1": round(2 * precision * recall / max(precision + recall, 1e-9), 3),
        "kind_accuracy": round(float(np.mean(right_kind or [0])), 3),
        "cea": round(float(np.mean(length_accuracy or [0])), 3),
        "rows_per_event": round(float(np.mean(pieces or [0])), 2),
        "wrong_lengths": count_wrong_lengths(rows),
    }


def score_repairs(truth_file: Path, geopackage: Path) -> dict[str, float]:
    """Give the share of the sealed cracks' length, and of the open ones', that is `repaired`."""
    cracks, shares = gpd.read_file(geopackage, layer="cracks"), {}
    for part in gpd.read_file(truth_file, layer="cracks").itertuples():
        points = shapely.points(shapely.get_coordinates(part.geometry.segmentize(TOLERANCE_M)))
        nearest = cracks.sindex.nearest(points, return_all=False, max_distance=TOLERANCE_M)[1]
        repaired = (cracks.status.iloc[nearest] == "repaired").mean()
        shares["tarred_repaired" if part.sealed else "open_repaired"] = round(float(repaired), 3)
    return shares


def score_live(site: Path, work: Path, run: Runner) -> dict[str, float]:
    """Run a site from `make_site` one survey at a time in the new folder `work`, and score it.

    Each survey's rows are taken from the run that added it, so that a later survey cannot
    withdraw a false alarm.
    """
    inbox, output = work / site.name, work / "output"
    geopackage = output / site.name / f"{site.name}.gpkg"
    inbox.mkdir(parents=True)
    baseline, *later_surveys = sorted(site.glob("*.tif"))
    shutil.copy2(baseline, inbox)
    first_reports = []
    for survey in later_surveys:
        shutil.copy2(survey, inbox)
        run(inbox, output)
        rows = read_changes(geopackage)
        first_reports.append(rows[rows.survey == survey.stem])
    truth_file = truth_path(site)
    rows = pd.concat(first_reports, ignore_index=True)
    scores = score_changes(truth_file, rows)
    shares = measure_true_shares(gpd.read_file(truth_file, layer="events"), rows)
    rows.loc[shares.index].assign(is_true=shares >= 0.5).to_parquet(work / FIRST_REPORTS)
    if "cracks" in set(gpd.list_layers(truth_file).name):
        scores |= score_repairs(truth_file, geopackage)
    return scores
