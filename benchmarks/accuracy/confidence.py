"""Check that `confidence` is a probability, and fit the weights that make it one.

    python -m benchmarks.accuracy.confidence SITE...

fits `CONFIDENCE_WEIGHTS` to the stored evidence of sites that `benchmarks.accuracy` has run with
`--photos tune`. Each SITE is a folder such as WORK/accuracy-days/NAME.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import typer
from scipy.optimize import minimize
from scipy.special import log_expit

from benchmarks.accuracy.changes import TOLERANCE_M
from benchmarks.accuracy.sites import truth_path
from crackgeo.change import growth
from crackgeo.change.schema import KNOWN, Evidence, empty_table
from crackgeo.pipeline.store import Store

BANDS = (0.5, 0.7, 0.9, 1)


def tabulate_bands(rows: pd.DataFrame) -> pd.DataFrame:
    """Per band of confidence: its rows, their mean confidence, and the share that are true."""
    bands = rows.groupby(pd.cut(rows["confidence"], BANDS, include_lowest=True), observed=True)
    return bands.agg(
        rows=("is_true", "size"), confidence=("confidence", "mean"), true=("is_true", "mean")
    )


def label_pieces(evidence: Evidence, events: gpd.GeoDataFrame, gsd_m: float) -> pd.DataFrame:
    """A row for each piece that the network marks, with its measures and whether it `is_true`."""
    stations = growth.summarise_looks(evidence, gsd_m).assign(
        length_limit_m=growth.MIN_GROWTH_PX * gsd_m
    )
    pieces = growth.measure_marked(stations, empty_table(KNOWN), gsd_m)
    places_m = stations.loc[pieces.index, ["x", "y"]].to_numpy().T
    for name, some in ("is_true", events), ("is_unscored", events[~events["scored"].astype(bool)]):
        pieces[name] = shapely.contains_xy(some.buffer(TOLERANCE_M).union_all(), *places_m)
    pieces = pieces.groupby("piece").mean()
    return pieces.assign(is_true=pieces["is_true"] >= 0.5)[pieces["is_unscored"] < 0.5]


def fit_weights(pieces: pd.DataFrame) -> dict[str, float]:
    """A logistic regression, with a slight penalty that keeps it finite on few false pieces."""
    names = list(growth.CONFIDENCE_WEIGHTS)
    signed = pieces[names].to_numpy(float) * np.where(pieces["is_true"], 1, -1)[:, None]
    fit = minimize(
        lambda w: 0.1 * w[1:] @ w[1:] - log_expit(signed @ w).sum(), np.zeros(len(names))
    )
    return dict(zip(names, fit.x.round(2).tolist(), strict=True))


def main(sites: list[Path]) -> None:
    pieces = []
    for site in sites:
        store, events = (
            Store(site / "live/output", "road"),
            gpd.read_file(truth_path(site / "road"), layer="events"),
        )
        for survey in list(store.load().surveys.values())[1:]:
            evidence = Evidence(**store.artifacts.read_tables(survey.artifacts["evidence"]))
            planted = events[events["survey_date"] == str(survey.date)]
            pieces.append(label_pieces(evidence, planted, survey.grid.gsd_m))
    print(fit_weights(pd.concat(pieces)))


if __name__ == "__main__":
    typer.run(main)
