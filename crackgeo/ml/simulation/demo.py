"""The demo's road, and what was found on it beside what was planted."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd
from rich.progress import track

from crackgeo.core.errors import InputError
from crackgeo.core.progress import console
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.ml.simulation.surveys import write_flight

DATES = (dt.date(2026, 3, 2), dt.date(2026, 5, 4), dt.date(2026, 8, 3))
SITE = "demo-road"
CATALOG = f"output: output\nsites:\n  {SITE}:\n    surveys: surveys\n    surface: pavement\n"
TOLERANCE_M = 0.1  # the site's frame is the first flight's, which is a few centimetres off


@dataclass(frozen=True)
class Verdict:
    """A planted change and the row that reports it, in words. Either may be missing."""

    date: dt.date
    planted: str | None
    found: str | None


def road(seed: int = 0) -> Plot:
    """Return the demo's plot, whose cracks stand still, appear, lengthen and widen."""
    cracks = (
        Crack.planted((2.6, 2.0), 5, 2.0, (1, 1, 1), (18, 18, 18)),
        Crack.planted((4.2, 6.3), 95, 4.5, (0.4, 0.7, 1), (16, 16, 16)),
        Crack.planted((4.2, 1.9), 20, 1.9, (0, 1, 1), (14, 14, 14)),
        Crack.planted((6.4, 2.0), 0, 3.2, (1, 1, 1), (16, 16, 28)),
        Crack.planted((8.0, 3.6), 80, 2.2, (0, 0, 1), (20, 20, 20)),
        Crack.planted((8.4, 2.2), 90, 2.0, (1, 1, 1), (12, 12, 12)),  # under the car in May
        Crack.planted((11.6, 6.6), 195, 2.4, (0.5, 1, 1), (10, 10, 10)),
    )
    return Plot((14, 8.5), cracks, cars=((1, 9.6, 2.2),), seed=seed)


def write_site(folder: Path, plot: Plot) -> Path:
    """Fly the plot on each date, and return the catalog. Only the first flight has RTK."""
    catalog = folder / "data_catalog.yaml"
    ours = catalog.exists() and catalog.read_bytes() == CATALOG.encode()
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise InputError(f"{folder} holds other files. Name a new or empty folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    catalog.write_bytes(CATALOG.encode())
    for survey, date in enumerate(track(DATES, "simulating flights", console=console)):
        write_flight(plot, survey, folder / "surveys" / str(date), date, 1.5 if survey else 0.01)
    return catalog


def described(kind: str, length_m: float, widening_mm: float) -> str:
    """Put a change into a few words."""
    return f"wider by {widening_mm:.0f} mm" if kind == "wider" else f"{kind}, {length_m:.2f} m"


def verdicts(plot: Plot, geopackage: Path) -> list[Verdict]:
    """List each planted change with the row that lies on it, then the rows that lie on none."""
    new = gpd.read_file(geopackage, layer="new_cracks").rename(
        columns={"length_m": "added_length_m"}
    )
    rows = pd.concat(
        [new.assign(growth="new"), gpd.read_file(geopackage, layer="extended_cracks")],
        ignore_index=True,
    )
    unclaimed = {
        row.Index: Verdict(
            row.survey_date.date(),
            None,
            f"{described(row.growth, row.added_length_m, row.width_change_mm)} ({row.crack_id})",
        )
        for row in rows.itertuples()
    }
    results = []
    for survey, date in list(enumerate(DATES))[1:]:
        for crack in plot.cracks:
            if not (change := crack.change(survey)):
                continue
            kind, line = change
            covers = rows.buffer(TOLERANCE_M).intersection(line).length > line.length / 2
            hits = [i for i, verdict in unclaimed.items() if covers[i] and verdict.date == date]
            widening_mm = crack.widths_mm[survey] - crack.widths_mm[survey - 1]
            found = unclaimed.pop(hits[0]).found if hits else None
            results.append(Verdict(date, described(kind, line.length, widening_mm), found))
    return [*results, *unclaimed.values()]


def report(plot: Plot, folder: Path) -> str:
    """Return the table that the demo prints."""
    geopackage = folder / "output" / SITE / f"{SITE}.gpkg"
    lines = [
        f"{v.date}  {v.planted or 'nothing':<18}{v.found or 'MISSED'}"
        for v in verdicts(plot, geopackage)
    ]
    return "\n".join(
        ["", f"{'Survey':<12}{'Planted':<18}Found", *lines, "", f"Open {geopackage} in QGIS."]
    )
