"""Score a site's new and extended cracks against changes that someone has labelled."""

import json
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.catalog.drawings import read_layer
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.files import write_text
from crackgeo.ml.evaluation.boxes import rates

LAYERS = {"new": "new_cracks", "extended": "extended_cracks"}


@dataclass(frozen=True)
class HistoryEvaluation:
    """How a site's reported changes compare with labelled ones."""

    labelled: int
    reported: int
    scores: dict[str, float]

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {value:.3f}" for name, value in self.scores.items())
        return f"{self.labelled} labelled changes, {self.reported} reported: {figures}"


def read_truth(path: Path, crs: str, dates: pd.Series) -> gpd.GeoDataFrame:
    """Read labelled changes: lines with a `kind`, and a `survey_date` that is one of `dates`."""
    truth = read_layer(path, crs).rename(columns=str.lower)
    if not {"kind", "survey_date"} <= set(truth):
        raise InputError(f"{path} needs the fields 'kind' (new or extended) and 'survey_date'.")
    truth["kind"] = truth["kind"].str.strip().str.lower()
    truth["survey_date"] = pd.to_datetime(truth["survey_date"], format="ISO8601", errors="coerce")
    sound = truth["kind"].isin(LAYERS) & truth["survey_date"].isin(dates) & (truth.length > 0)
    if not sound.all():
        raise InputError(
            f"{path}, row {sound.argmin() + 1}: each change needs a line, a kind of 'new' or "
            f"'extended', and one of the dates {', '.join(dates.dt.strftime('%Y-%m-%d'))}."
        )
    return truth


def lengths_near(lines: gpd.GeoDataFrame, others: gpd.GeoDataFrame, reach_m: float) -> Array:
    """Return the metres (line, other) of each line that lie near each other line of its date."""
    zones, lengths_m = others.buffer(reach_m).to_numpy(), np.zeros((len(lines), len(others)))
    ours, theirs = shapely.STRtree(zones).query(lines.geometry.to_numpy(), "intersects")
    dated = lines["survey_date"].to_numpy()[ours] == others["survey_date"].to_numpy()[theirs]
    near = shapely.intersection(lines.geometry.to_numpy()[ours], zones[theirs])
    lengths_m[ours, theirs] = shapely.length(near) * dated
    return lengths_m


def score_changes(
    truth: gpd.GeoDataFrame, rows: gpd.GeoDataFrame, stable: gpd.GeoDataFrame, reach_m: float
) -> dict[str, float]:
    """Score the reported `rows` against the `truth`. `stable` cracks are the true negatives.

    A change is found if rows cover half of it. A row is false if under half of it lies on changes.
    """
    true_m, row_m = truth.length.to_numpy(), rows.length.to_numpy()
    found = lengths_near(truth, rows, reach_m).sum(axis=1) >= true_m / 2
    on_truth_m = lengths_near(rows, truth, reach_m)
    right, false = found.sum(), (on_truth_m.sum(axis=1) < row_m / 2).sum()
    quiet = np.all(lengths_near(stable, truth, reach_m) < true_m / 2, axis=1).sum()
    reported_m = row_m @ (on_truth_m > row_m[:, None] / 4)
    as_new = (rows["kind"] == "new").to_numpy() @ on_truth_m > on_truth_m.sum(axis=0) / 2
    recall = right / max(len(truth), 1)
    return rates(right / max(right + false, 1), recall) | {
        "IoU": right / max(len(truth) + false, 1),
        "OA": (right + quiet) / max(len(truth) + false + quiet, 1),
        "CDR": recall,
        "CEA": (1 - np.abs(reported_m / true_m - 1)).clip(0)[found].sum() / max(right, 1),
        "kind": (as_new == (truth["kind"] == "new"))[found].sum() / max(right, 1),
    }


def score_history(
    labels: list[Path], site: Path, tolerance_px: float, output: Path | None
) -> HistoryEvaluation:
    """Score the GeoPackage at `site`, and write scores.json to `output` if that is given."""
    surveys = read_layer(site, None, "surveys").dropna(subset="gsd_mm")
    crs, dates = surveys.crs.to_wkt(), surveys["survey_date"]
    truth = pd.concat([read_truth(path, crs, dates) for path in labels], ignore_index=True)
    rows = pd.concat([read_layer(site, crs, name).assign(kind=k) for k, name in LAYERS.items()])
    stable = read_layer(site, crs, "observations").query("status == 'stable'")
    scores = score_changes(truth, rows, stable, tolerance_px * surveys["gsd_mm"].max() / 1000)
    if output:
        write_text(output / "scores.json", json.dumps(scores, indent=1))
    return HistoryEvaluation(len(truth), len(rows), scores)
