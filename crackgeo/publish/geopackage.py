"""Write the layers to a new GeoPackage."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely

from crackgeo.arrays import Array
from crackgeo.publish.schema import DATE, FLAG, LAYERS, REAL


def column(values: pd.Series, kind: str) -> Array:
    if kind == DATE:
        return np.asarray(pd.to_datetime(values).to_numpy().astype(DATE))
    if kind == FLAG:
        return np.asarray(values.eq(1))
    if kind == REAL:
        return np.asarray(values.to_numpy(float, na_value=np.nan).round(3))
    return np.asarray(values.astype(object).where(values.notna(), None).to_numpy())


def write_geopackage(path: Path, tables: dict[str, pd.DataFrame], crs: str) -> None:
    """Every layer gets its whole schema, whatever its table lacks."""
    for name, layer in LAYERS.items():
        table = tables[name].reindex(columns=[*layer.fields, "geometry"])
        shapes = column(table["geometry"], "object")
        # The raw writer is the one that gives DATE fields. Older GDAL warns about version 1.4.
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapes) if layer.geometry else None,
            [column(table[field], kind) for field, kind in layer.fields.items()],
            list(layer.fields),
            layer=name,
            driver="GPKG",
            geometry_type=layer.geometry,
            crs=crs if layer.geometry else None,
            promote_to_multi=str(layer.geometry).startswith("Multi"),
            dataset_options={"VERSION": "1.3"},
            layer_options={"DESCRIPTION": layer.description},
        )


def is_being_edited(path: Path) -> bool:
    """Replacing a database while its journal is in use corrupts the new one."""
    return any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-shm", "-journal"))
