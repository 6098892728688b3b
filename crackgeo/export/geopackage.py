"""Write the layers to a new GeoPackage, and tell whether one has been edited."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from crackgeo.core.arrays import Array
from crackgeo.core.files import file_digest
from crackgeo.export.rendering import render
from crackgeo.export.schema import DATE, FLAG, LAYERS, REAL, REVIEW, REVIEWED
from crackgeo.export.styles import LAYER_STYLES

REVIEWS_HELD = "CRACKGEO_REVIEWS_HELD"


def as_field(values: pd.Series, kind: str) -> Array:
    """Convert a column to the array that gives a field of this kind.

    A missing value becomes NULL, except in a flag, which is true only where that is known.
    """
    if kind == DATE:
        return np.asarray(pd.to_datetime(values).to_numpy().astype(DATE))
    if kind == FLAG:
        return np.asarray(values.eq(1))
    if kind == REAL:
        return np.asarray(values.to_numpy(float, na_value=np.nan).round(3))
    return np.asarray(values.astype(object).where(values.notna(), None).to_numpy())


def with_row_ids(
    tables: dict[str, pd.DataFrame], change_rows: dict[str, int]
) -> dict[str, pd.DataFrame]:
    """Give the reviewed layers a `fid` column. New changes are added to `change_rows`.

    An open QGIS saves by row id into whatever is in the file by then, so a row id must always mean
    the same thing. They are counted from 1, as older ArcGIS reads only 32 bits.
    """
    numbered = dict(tables)
    for layer, key in REVIEWED.items():
        ids = tables[layer][key]
        if key == "crack_id":
            rows = [int(crack_id.removeprefix("C")) for crack_id in ids]
        else:
            rows = [change_rows.setdefault(change_id, len(change_rows) + 1) for change_id in ids]
        numbered[layer] = tables[layer].assign(fid=rows)
    return numbered


def write_geopackage(
    path: Path, tables: dict[str, pd.DataFrame], crs: str, reviews_held: int = 0
) -> None:
    """Write every layer with its whole schema and its style, whatever its table lacks.

    `reviews_held` is how many entries of the review log the tables show. The file carries it, so
    that an analyst's edits can be told from what was published, however old the file is by then.
    """
    for name, layer in LAYERS.items():
        table = tables[name].reindex(columns=[*layer.fields, "geometry"])
        shapes = as_field(table["geometry"], "object")
        fields = {field: as_field(table[field], kind) for field, kind in layer.fields.items()}
        if "fid" in tables[name]:
            fields["fid"] = tables[name]["fid"].to_numpy(np.int64)
        # The raw writer is the one that gives DATE fields. Older GDAL warns about version 1.4.
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapes) if layer.geometry else None,
            list(fields.values()),
            list(fields),
            layer=name,
            driver="GPKG",
            geometry_type=layer.geometry,
            crs=crs if layer.geometry else None,
            promote_to_multi=str(layer.geometry).startswith("Multi"),
            dataset_metadata={REVIEWS_HELD: str(reviews_held)},
            dataset_options={"VERSION": "1.3"},
            layer_options={"DESCRIPTION": layer.description},
        )

    styles = pd.DataFrame(
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom" if layer.geometry else "",
            "styleName": name,
            "styleQML": render("layer.qml", name=name, layer=layer, look=LAYER_STYLES[name]),
            "useAsDefault": True,
            **dict.fromkeys(("styleSLD", "description", "owner", "ui", "update_time"), ""),
        }
        for name, layer in LAYERS.items()
    )
    pyogrio.write_dataframe(styles, path, "layer_styles", layer_options={"FID": "id"})


def reviews_held_by(path: Path) -> int | None:
    """Read what `write_geopackage` recorded. It is None for a file that does not say."""
    try:
        metadata = pyogrio.read_info(path, layer=0)["dataset_metadata"]
        return int(metadata[REVIEWS_HELD])
    except (DataSourceError, DataLayerError, KeyError, TypeError, ValueError):
        return None


def content_digest(path: Path) -> str:
    """Digest everything but the reviews. The file's bytes change when QGIS merely opens it."""
    digest = hashlib.sha256()
    listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
    try:
        with closing(sqlite3.connect(path)) as database:
            for (name,) in database.execute(listing).fetchall():
                if name.startswith(("gpkg_", "rtree_", "sqlite_")):
                    continue
                quoted = name.replace('"', '""')
                rows = database.execute(f'SELECT * FROM "{quoted}"')
                fields = [field[0] for field in rows.description]
                ignored = REVIEW if name in REVIEWED else ()
                kept = [number for number, field in enumerate(fields) if field not in ignored]
                values = [[row[number] for number in kept] for row in rows]
                digest.update(repr((name, fields, values)).encode())
    except sqlite3.DatabaseError:
        return file_digest(path)
    return digest.hexdigest()
