"""New and extended cracks as one list, for the report and for a spreadsheet."""

import pandas as pd
import shapely

from crackgeo.export.rendering import day
from crackgeo.export.schema import CHANGES, LAYERS

FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def change_list(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The latest survey's first, and within a survey the longest."""
    new, extended = (tables[n].reindex(columns=[*LAYERS[n].fields, "geometry"]) for n in CHANGES)
    new = new.assign(growth="new", added_length_m=new["length_m"])
    both = pd.concat([pd.DataFrame(extended), pd.DataFrame(new)], ignore_index=True)
    shapes = both["geometry"].to_numpy(object)
    both[["east_m", "north_m"]] = shapely.get_coordinates(shapely.point_on_surface(shapes))
    both["size_m"] = shapely.length(shapes)
    return both.sort_values(["survey_date", "size_m"], ascending=False, kind="stable")


def standing(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~rows["review"].isin(["rejected"])]


def as_csv(changes: pd.DataFrame) -> bytes:
    """With a BOM, by which Excel knows UTF-8, and with no cell that it would run as a formula."""
    table = changes.drop(columns=["geometry", "size_m", "history"])
    table[["survey_date", "last_absent_date"]] = table[["survey_date", "last_absent_date"]].map(day)
    for name in ("survey", "review", "note"):
        table[name] = table[name].astype("string").str.replace(FORMULA, r"'\1", regex=True)
    return str(table.to_csv(index=False, float_format="%.3f")).encode("utf-8-sig")
