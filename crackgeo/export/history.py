"""Gather the epochs of a site's history into the tables that are published."""

import datetime as dt
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd
import shapely

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.change.schema import LEDGER, empty_table
from crackgeo.core.files import short_digest
from crackgeo.core.workers import Pool, batched
from crackgeo.export import layers, quantities, reviews, withdrawals
from crackgeo.export.pictures import ChangePicture, write_change_pictures
from crackgeo.export.schema import CHANGES, LAYERS, WITHDRAWN
from crackgeo.export.styles import BLUE, RED
from crackgeo.patches.imagery import MOSAIC, Imagery

Tables = dict[str, pd.DataFrame]

# The other layers are the epochs' tables of the same name, one after another.
DERIVED_LAYERS = ("cracks", "sections", "surveys", "unmatched_reviews", WITHDRAWN)
PAIRS_PER_TASK = 20


@dataclass(frozen=True)
class ComparedSurvey:
    """One survey of the history, as publishing needs it."""

    name: str
    date: dt.date
    is_baseline: bool  # it is the site's first survey, or the first after resurfacing
    imagery: Imagery
    ground: shapely.Geometry  # its footprint, without what stands above the ground
    read_tables: Callable[[Iterable[str]], Tables]  # those of the named tables that its epoch has
    attributes: dict[str, object]  # for its row of the `surveys` layer


@dataclass(frozen=True)
class FailedSurvey:
    name: str
    date: dt.date | None
    reason: str


def survey_rows(
    folder: Path, surveys: list[ComparedSurvey], failed: list[FailedSurvey], coverage: pd.DataFrame
) -> pd.DataFrame:
    """Make the `surveys` layer. A survey that has since failed keeps its row, with a warning."""
    rows: dict[str, dict[str, object]] = {}
    flown = shapely.Polygon()
    for survey in surveys:
        if survey.is_baseline:
            flown = shapely.Polygon()
        own = coverage[(coverage["survey"] == survey.name) & (coverage["state"] == "seen")]
        compared = shapely.union_all(own["geometry"]) & flown if len(own) else shapely.Polygon()
        rows[survey.name] = survey.attributes | {
            "survey_date": survey.date,
            "gsd_mm": 1000 * survey.imagery.grid.gsd_m,
            "compared_share": compared.area / flown.area if flown else None,
            "imagery": (survey.imagery.folder / MOSAIC).relative_to(folder).as_posix(),
            "geometry": survey.imagery.footprint,
        }
        flown |= survey.ground
    for one in failed:
        if one.name in rows:
            reason = f"{one.reason} Its earlier results are kept."
            rows[one.name] |= {"quality": "warn", "quality_reason": reason}
        else:
            rows[one.name] = {
                "survey_date": one.date,
                "quality": "fail",
                "quality_reason": one.reason,
            }
    table = pd.DataFrame([{"survey": name, **row} for name, row in rows.items()])
    table = table.reindex(columns=[*LAYERS["surveys"].fields, "geometry"])
    return table.astype(dict.fromkeys(("gsd_mm", "alignment_error_mm", "compared_share"), float))


def stack_epochs(surveys: list[ComparedSurvey], names: Iterable[str]) -> Tables:
    """Join each named table of all the epochs, with the columns `survey` and `survey_date`."""
    names, parts = list(names), dict[str, list[pd.DataFrame]]()
    for survey in surveys:
        labels = {"survey": survey.name, "survey_date": pd.Timestamp(survey.date)}
        for name, table in survey.read_tables(names).items():
            parts.setdefault(name, []).append(table.assign(**labels))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def split_by_surface(surveys: list[ComparedSurvey]) -> list[list[ComparedSurvey]]:
    """Group the surveys from each baseline up to the next. Each group counts its epochs from 0."""
    starts = [number for number, survey in enumerate(surveys) if survey.is_baseline]
    return [surveys[start:end] for start, end in pairwise([*starts, len(surveys)])]


def history_rows(
    site: Site, surveys: list[ComparedSurvey], log: list[reviews.Entry], crs: str
) -> Tables:
    """Make every layer but `surveys`, with ids and reviews."""
    empty = {
        name: pd.DataFrame(columns=[*layer.fields, "geometry"]) for name, layer in LAYERS.items()
    }
    if not surveys:
        return empty
    tables = stack_epochs(surveys, (name for name in LAYERS if name not in DERIVED_LAYERS))
    upheld_ids = {
        one.id for one in reviews.latest(log).values() if one.review in withdrawals.UPHELD
    }
    cracks, checks = [], []
    for surface in split_by_surface(surveys):  # a baseline forgets the cracks of the old surface
        names, last = [one.name for one in surface], surface[-1].read_tables(["known", "reported"])
        known = withdrawals.restore_upheld(last, names, upheld_ids, tables["lineage"])
        cracks.append(layers.build_cracks_layer(known, tables["observations"], tables["lineage"]))
        no_events = empty_table(LEDGER).assign(survey="", survey_date=pd.NaT)
        ledger = stack_epochs(surface, ["ledger"]).get("ledger", no_events)
        checks.append(ledger.assign(change_id=withdrawals.name_changes(ledger, names)))
    tables = layers.add_ids(tables | {"cracks": pd.concat(cracks, ignore_index=True)})
    tables = withdrawals.settle_changes(tables, pd.concat(checks), upheld_ids)
    tables = empty | reviews.with_reviews(tables, log)
    tables["cracks"] = quantities.add_severity(tables["cracks"], site.severity_scheme)
    if site.centreline:
        centreline = read_drawing(site.centreline, LINES, crs)
        tables["cracks"] = quantities.add_chainage(tables["cracks"], centreline)
        tables["sections"] = quantities.sections(tables["cracks"], centreline, site.section_m)
    return tables


def add_pictures(tables: Tables, folder: Path, surveys: list[ComparedSurvey], pool: Pool) -> None:
    """Fill each change's `picture`. A picture is named by what it shows, so it is drawn once."""
    position = {survey.name: number for number, survey in enumerate(surveys)}
    missing = []
    for layer in (*CHANGES, WITHDRAWN):
        names = []
        for change in tables[layer].itertuples():
            rgb = BLUE if layer == "new_cracks" or change.growth == "new" else RED
            *earlier, after = surveys[: position[change.survey] + 1]
            absent = [one for one in earlier if pd.Timestamp(one.date) == change.last_absent_date]
            before = (absent or earlier)[-1]
            shown = {
                f"Before: {before.date}": before.imagery,
                f"After: {after.date}": after.imagery,
            }
            sources = (imagery.folder.name for imagery in shown.values())
            key = short_digest(change.geometry.wkb_hex, rgb, *shown, *sources)
            names.append(f"pictures/{key}.jpg")
            if not (path := folder / names[-1]).exists():
                missing.append(ChangePicture(path, change.geometry, rgb, shown))
        tables[layer]["picture"] = names
    if missing:
        label = f"{surveys[-1].name}: drawing changes"
        pool.map(write_change_pictures, batched(missing, PAIRS_PER_TASK), label)


def only_surveys(tables: Tables, names: list[str]) -> Tables:
    """Keep only the rows of these surveys, in the layers that gain rows with every survey."""
    return {
        name: table if name in DERIVED_LAYERS else table[table["survey"].isin(names)]
        for name, table in tables.items()
    }
