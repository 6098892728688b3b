"""LTCCD as its paper has it, on oriented boxes around the cracks that crackgeo traced.

python benchmarks/paper_rule.py OUTPUT/SITE FOLDER

Writes iou.gpkg, group.gpkg and pde.gpkg, with `new_cracks` and `extended_cracks` to score.
"""

import sys
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from crackgeo.change import ltccd, width_model
from crackgeo.change.linking import BOX_PAD_PX, SAME_PLACE_PX
from crackgeo.pipeline.store import Store, read_table
from crackgeo.vectorize.stations import centre_lines, xy

DELTA, ETA, ZETA_PX = 0.4, 0.15, 2
VARIANTS = {
    "iou": (ltccd.GROUP[:1], False),
    "group": (ltccd.GROUP, False),
    "pde": (ltccd.GROUP, True),
}


def changes(before, after, gsd_m, days, group, pde):
    """Equations 16 and 18. The paper marks whole cracks, not the stretch that grew."""
    old, new = (centre_lines(stations, "crack", gsd_m) for stations in (before, after))
    old_boxes, new_boxes = (ltccd.boxes(s.to_numpy(), BOX_PAD_PX * gsd_m) for s in (old, new))
    earlier, later = ltccd.links(old_boxes, new_boxes, gsd_m, DELTA, group).T
    growth = shapely.area(new_boxes[later]) / shapely.area(old_boxes[earlier]) - 1

    twin = KDTree(xy(before)).query(xy(after), distance_upper_bound=SAME_PLACE_PX * gsd_m)[1]
    last_mm, now_mm = np.append(before.width_mm, np.nan)[twin], after.width_mm.to_numpy()
    if pde:
        depths, elapsed = (after.darkness_mm / now_mm).to_numpy(), np.full(len(after), days)
        now_mm = width_model.regularised(after.path.to_numpy(), now_mm, last_mm, depths, elapsed)
    widening_px = pd.Series(now_mm - last_mm).groupby(after.crack).max() / 1000 / gsd_m
    grew = (growth > ETA) | (widening_px[new.index[later]] > ZETA_PX).to_numpy()
    return new.drop(new.index[later]), new.iloc[np.unique(later[grew])]


def main():
    site, folder = map(Path, sys.argv[1:])
    store = Store(site.parent, site.name)
    record = store.load()
    surveys = sorted(record.surveys.values(), key=lambda survey: survey.date)
    folder.mkdir(parents=True, exist_ok=True)
    for variant, options in VARIANTS.items():
        layers = {"new_cracks": [], "extended_cracks": []}
        for pair in pairwise(surveys):
            stations = [read_table(store.survey_folder(one.key), "stations") for one in pair]
            found = changes(
                *stations, pair[1].grid.gsd_m, (pair[1].date - pair[0].date).days, *options
            )
            for rows, lines in zip(layers.values(), found, strict=True):
                rows += [(str(pair[1].date), line) for line in lines]
        for name, rows in layers.items():
            table = gpd.GeoDataFrame(rows, columns=["survey_date", "geometry"], crs=record.crs)
            table.to_file(folder / f"{variant}.gpkg", layer=name)


if __name__ == "__main__":
    main()
