"""List new and extended cracks in one table, for the report and for a spreadsheet."""

import pandas as pd
import shapely

from crackgeo.export.rendering import format_day
from crackgeo.export.schema import CHANGES, LAYERS, Tables

FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"  # a spreadsheet runs a cell that starts like this


def list_changes(tables: Tables) -> pd.DataFrame:
    """Join both change layers, with the latest survey first and then the longest change first.

    The result has the fields of both layers. A new crack has `growth` set to `new`, and its length
    as `added_length_m`. `east_m` and `north_m` give a point on the change, and `size_m` is the
    length of its geometry, by which widened stretches can be ranked too.
    """
    new, extended = (
        pd.DataFrame(tables[layer].reindex(columns=[*LAYERS[layer].fields, "geometry"]))
        for layer in CHANGES
    )
    new = new.assign(growth="new", added_length_m=new["length_m"])
    changes = pd.concat([extended, new], ignore_index=True)
    shapes = changes["geometry"].to_numpy(object)
    changes[["east_m", "north_m"]] = shapely.get_coordinates(shapely.point_on_surface(shapes))
    changes["size_m"] = shapely.length(shapes)
    return changes.sort_values(["survey_date", "size_m"], ascending=False, kind="stable")


def drop_rejected(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the cracks or changes that an analyst has rejected."""
    return rows[~rows["review"].isin(["rejected"])]


def select_open_cracks(cracks: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of the `cracks` layer that are neither rejected nor repaired."""
    return drop_rejected(cracks[cracks["status"] != "repaired"])


def as_csv(changes: pd.DataFrame) -> bytes:
    """Encode the table from `list_changes` so that Excel opens it safely.

    Excel recognises UTF-8 by the byte order mark. Users' text gets an apostrophe in front wherever
    it would otherwise run as a formula.
    """
    table = changes.drop(columns=["geometry", "size_m", "history"])
    dates = ["survey_date", "last_absent_date"]
    table[dates] = table[dates].map(format_day)
    for name in ("survey", "review", "note"):
        table[name] = table[name].astype("string").str.replace(FORMULA_START, r"'\1", regex=True)
    return str(table.to_csv(index=False, float_format="%.3f")).encode("utf-8-sig")
