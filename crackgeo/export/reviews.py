"""Analysts' `review` and `note`, read back from a GeoPackage into a log that only grows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from crackgeo.core.errors import InputError
from crackgeo.core.files import write_text
from crackgeo.export.schema import REVIEW, REVIEWED


class Entry(NamedTuple):
    """What an analyst said of one crack or change. A later entry overrules an earlier one."""

    id: str
    review: str | None
    note: str | None
    place_wkt: str | None  # where to show the review if its crack or change leaves the results


def read_log(path: Path) -> list[Entry]:
    try:
        return [Entry(*entry) for entry in json.loads(path.read_bytes())] if path.exists() else []
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it from a backup.") from error


def write_log(path: Path, log: list[Entry]) -> None:
    write_text(path, json.dumps(log, indent=0, ensure_ascii=False))


def latest(log: list[Entry]) -> dict[str, Entry]:
    return {entry.id: entry for entry in log}


def find_edits(geopackage: Path, published: list[Entry], read_since: list[Entry]) -> list[Entry]:
    """List the reviews in a file that differ from what it showed when we last looked.

    `published` is the log that the file was written with, and `read_since` its earlier edits.
    """
    # A file that has lost a layer or a field has no reviews there, and is kept whole anyway.
    if_present = suppress(DataSourceError, DataLayerError, KeyError)
    shown = latest(published)
    with if_present:
        shown = with_inherited(shown, pyogrio.read_dataframe(geopackage, "lineage"))
    shown |= latest(read_since)
    entries: list[Entry] = []
    for layer, key in REVIEWED.items():
        with if_present:
            rows = pyogrio.read_dataframe(geopackage, layer)
            rows = rows[[key, *REVIEW]].assign(place=rows.representative_point().to_wkt())
            cells = rows.astype(object).where(rows.notna() & (rows != ""), None)
            entries += (Entry(*row) for row in cells.to_numpy().tolist())
    before = {one.id: (one.review, one.note) for one in shown.values()}
    return [
        one
        for one in entries
        if one.id and (one.review, one.note) != before.get(one.id, (None, None))
    ]


def with_inherited(reviews: dict[str, Entry], lineage: pd.DataFrame) -> dict[str, Entry]:
    """A crack takes the note of one that joined it, or that it split from, but not the verdict."""
    reviews = dict(reviews)
    for parent, child in lineage[["parent_id", "crack_id"]].to_numpy():
        own = reviews.get(child, Entry(child, None, None, None))
        if parent in reviews and (note := reviews[parent].note) and note not in (own.note or ""):
            reviews[child] = own._replace(
                note="; ".join(filter(None, [own.note, f"{parent}: {note}"]))
            )
    return reviews


def with_reviews(tables: dict[str, pd.DataFrame], log: list[Entry]) -> dict[str, pd.DataFrame]:
    """Add `review` and `note` to the reviewed layers, and list the reviews that match no row."""
    reviews = pd.DataFrame(
        with_inherited(latest(log), tables["lineage"]).values(), columns=Entry._fields
    )
    reviewed = {
        layer: tables[layer].join(reviews.set_index("id")[list(REVIEW)], on=key)
        for layer, key in REVIEWED.items()
    }
    cracks = reviewed["cracks"]
    sealed = cracks["review"].isin(["sealed"]) & ~cracks["status"].isin(["extended"])
    cracks["status"] = cracks["status"].mask(sealed, "repaired")
    ids = pd.concat([tables[layer][key] for layer, key in REVIEWED.items()])
    unmatched = reviews[~reviews["id"].isin(ids)].dropna(subset=list(REVIEW), how="all")
    places = shapely.from_wkt(unmatched["place_wkt"].to_numpy(object, na_value=None))
    return tables | reviewed | {"unmatched_reviews": unmatched.assign(geometry=places)}
