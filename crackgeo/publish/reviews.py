"""Analysts' `review` and `note`, read back from a GeoPackage into a log that only grows."""

import json
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from crackgeo.files import write_text

REVIEWED = {"cracks": "crack_id", "new_cracks": "change_id", "extended_cracks": "change_id"}
Entry = tuple[str, str | None, str | None]  # an id, its review and its note


def read_log(path: Path) -> list[Entry]:
    return [tuple(entry) for entry in json.loads(path.read_bytes())] if path.exists() else []


def latest(log: list[Entry]) -> dict[str, tuple[str | None, str | None]]:
    return {name: (review, note) for name, review, note in log}


def read_back(geopackage: Path, held: int, log_path: Path) -> None:
    """Log whatever differs from the first `held` entries, which the file was published with."""
    log = read_log(log_path)
    published = latest(log[:held])
    for layer, key in REVIEWED.items():
        # A file that has lost a layer or a field has no reviews there, and is kept whole anyway.
        with suppress(DataSourceError, DataLayerError, KeyError):
            rows = pyogrio.read_dataframe(geopackage, layer, read_geometry=False)[
                [key, "review", "note"]
            ]
            for name, review, note in rows.astype(object).where(rows.notna(), None).to_numpy():
                edited = (review, note) != published.get(name, (None, None))
                if name and edited and (name, review, note) not in log[held:]:
                    log.append((name, review, note))
    write_text(log_path, json.dumps(log, indent=0, ensure_ascii=False))


def with_reviews(tables: dict[str, pd.DataFrame], log: list[Entry]) -> dict[str, pd.DataFrame]:
    """A crack that took in another also takes its note. A verdict is not passed on."""
    reviews = latest(log)
    for parent, child in tables["lineage"][["parent_id", "crack_id"]].to_numpy():
        (review, note), (_, inherited) = (
            reviews.get(name, (None, None)) for name in (child, parent)
        )
        if inherited and inherited not in (note or ""):
            reviews[child] = review, "; ".join(filter(None, [note, f"{parent}: {inherited}"]))
    columns = pd.DataFrame(reviews.values(), list(reviews), ["review", "note"])
    return tables | {
        layer: tables[layer].assign(
            **{name: tables[layer][key].map(columns[name]) for name in columns}
        )
        for layer, key in REVIEWED.items()
    }
