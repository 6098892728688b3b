"""Analysts' `review` and `note`, read back from a GeoPackage into a log that only grows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from crackgeo.core.files import write_text
from crackgeo.export.schema import REVIEW, REVIEWED


class Entry(NamedTuple):
    id: str
    review: str | None
    note: str | None
    place_wkt: str | None


def read_log(path: Path) -> list[Entry]:
    return [Entry(*entry) for entry in json.loads(path.read_bytes())] if path.exists() else []


def latest(log: list[Entry]) -> dict[str, Entry]:
    return {entry.id: entry for entry in log}


def read_back(geopackage: Path, held: int, log_path: Path) -> None:
    """Log whatever differs from the first `held` entries, which the file was published with."""
    log, said = read_log(log_path), []
    # A file that has lost a layer or a field has no reviews there, and is kept whole anyway.
    lost = suppress(DataSourceError, DataLayerError, KeyError)
    published = latest(log[:held])
    with lost:
        published = with_inherited(published, pyogrio.read_dataframe(geopackage, "lineage"))
    for layer, key in REVIEWED.items():
        with lost:
            rows = pyogrio.read_dataframe(geopackage, layer)
            rows = rows[[key, *REVIEW]].assign(place=rows.representative_point().to_wkt())
            said += rows.astype(object).where(rows.notna() & (rows != ""), None).to_numpy().tolist()
    # What is logged already stays where it is, or an old file would overrule a newer review.
    logged = {entry[:3] for entry in log[held:]}
    for entry in (Entry(*row) for row in said if row[0]):
        if entry[1:3] != published.get(entry.id, (None,) * 3)[1:3] and entry[:3] not in logged:
            log.append(entry)
    write_text(log_path, json.dumps(log, indent=0, ensure_ascii=False))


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
    adrift = reviews[~reviews["id"].isin(ids)].dropna(subset=list(REVIEW), how="all")
    places = shapely.from_wkt(adrift["place_wkt"].to_numpy(object, na_value=None))
    return tables | reviewed | {"unmatched_reviews": adrift.assign(geometry=places)}
