"""A site's confirmed and rejected changes, as pairs of pictures for the change network."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic
from crackgeo.ml.datasets.drawn import rasterise_labels
from crackgeo.ml.datasets.examples import (
    CRACK,
    MISTAKE,
    REVIEWED_PAIR,
    UNKNOWN,
    Example,
    as_jpeg,
    as_png,
)

SIDE_PX = 256
MAX_PER_CHANGE = 4
WHERE = {"new_cracks": "TRUE", "extended_cracks": "growth = 'longer'"}


def read_reviewed_changes(path: Path) -> list[Example]:
    """Return examples whose picture is the ground before and after a change, side by side.

    The mask has CRACK on a confirmed change and MISTAKE on a rejected one. Widenings are left
    out, since their rows do not say which pixels changed.
    """
    changes = pd.concat(
        gpd.read_file(path, layer=layer, where=f"review IN ('confirmed', 'rejected') AND {where}")
        for layer, where in WHERE.items()
    ).dropna(subset="last_absent_date")
    surveys = gpd.read_file(path, layer="surveys", where="imagery IS NOT NULL")
    used = surveys["survey"].isin(changes["survey"])
    surveys = surveys[used | surveys["survey_date"].isin(changes["last_absent_date"])]
    mosaics = [
        Orthomosaic.open(path.parent / one, surveys.crs.to_wkt()) for one in surveys["imagery"]
    ]
    by_name = dict(zip(surveys["survey"], mosaics, strict=True))
    by_date = dict(zip(surveys["survey_date"][::-1], mosaics[::-1], strict=True))
    examples, nothing = [], shapely.MultiLineString()
    for change in changes.itertuples():
        dates, line = (by_date[change.last_absent_date], by_name[change.survey]), change.geometry
        count = int(min(1 + line.length / dates[1].grid.gsd_m // SIDE_PX, MAX_PER_CHANGE))
        for share in (np.arange(count) + 0.5) / count:
            centre_m = shapely.get_coordinates(line.interpolate(share, normalized=True))[0]
            tile = dates[1].grid.patch(0, 0).snapped(centre_m, SIDE_PX)
            pictures = [next(one.draw([tile], GroundField.no_shift())).rgb for one in dates]
            lines = (line, nothing) if change.review == "confirmed" else (nothing, line)
            mask = rasterise_labels(tile, *lines)
            mask[~np.isin(mask, (CRACK, MISTAKE))] = UNKNOWN  # other changes may lie beside it
            picture = as_jpeg(np.hstack(pictures))
            examples.append(Example(change.change_id, REVIEWED_PAIR, picture, None, as_png(mask)))
    return examples
