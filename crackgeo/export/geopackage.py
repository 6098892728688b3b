"""Write the layers to a new GeoPackage, and tell whether one has been edited."""

import hashlib
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely

from crackgeo.core.arrays import Array
from crackgeo.core.files import file_digest
from crackgeo.export.rendering import render
from crackgeo.export.schema import DATE, FLAG, LAYERS, REAL, REVIEW, REVIEWED
from crackgeo.export.styles import LOOKS


def column(values: pd.Series, kind: str) -> Array:
    if kind == DATE:
        return np.asarray(pd.to_datetime(values).to_numpy().astype(DATE))
    if kind == FLAG:
        return np.asarray(values.eq(1))
    if kind == REAL:
        return np.asarray(values.to_numpy(float, na_value=np.nan).round(3))
    return np.asarray(values.astype(object).where(values.notna(), None).to_numpy())


def row_id(name: str) -> int:
    """An open QGIS saves by row id into whatever file is there by then, so the ids must last."""
    crack_id, _, survey = name.partition("@")
    return (
        int(crack_id[1:]) * 10**9 + zlib.crc32(survey.encode()) % 10**9
        if survey
        else int(crack_id[1:])
    )


def write_geopackage(path: Path, tables: dict[str, pd.DataFrame], crs: str) -> None:
    """Every layer gets its whole schema, whatever its table lacks."""
    for name, layer in LAYERS.items():
        table = tables[name].reindex(columns=[*layer.fields, "geometry"])
        shapes = column(table["geometry"], "object")
        fields = {field: column(table[field], kind) for field, kind in layer.fields.items()}
        if name in REVIEWED:
            fields["fid"] = np.array([*map(row_id, table[REVIEWED[name]])], np.int64)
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
            "styleQML": render("layer.qml", name=name, layer=layer, look=LOOKS[name]),
            "useAsDefault": True,
            **dict.fromkeys(("styleSLD", "description", "owner", "ui", "update_time"), ""),
        }
        for name, layer in LAYERS.items()
    )
    pyogrio.write_dataframe(styles, path, "layer_styles", layer_options={"FID": "id"})


def content_digest(path: Path) -> str:
    """Of everything but the reviews. The file's bytes change when QGIS merely opens it."""
    digest = hashlib.sha256()
    try:
        with closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)
        ) as database:
            listed = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
            for (name,) in database.execute(listed).fetchall():
                if not name.startswith(("gpkg_", "rtree_", "sqlite_")):
                    rows = database.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
                    fields = [field[0] for field in rows.description]
                    kept = [
                        n for n, f in enumerate(fields) if f not in REVIEW or name not in REVIEWED
                    ]
                    digest.update(
                        repr((name, fields, [[row[n] for n in kept] for row in rows])).encode()
                    )
    except sqlite3.DatabaseError:
        return file_digest(path)
    return digest.hexdigest()


def is_being_edited(path: Path) -> bool:
    """Replacing a database while its journal is in use corrupts the new one."""
    return any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-shm", "-journal"))
