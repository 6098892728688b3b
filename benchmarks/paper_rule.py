"""Apply LTCCD, as its paper has it, to oriented boxes around the cracks that crackgeo traced.

    python -m benchmarks.paper_rule OUTPUT/SITE TRUTH.gpkg

It scores three variants on a site that `benchmarks.accuracy` has made and run: plain overlap, the
paper's group of motions, and that group with the paper's width PDE.
"""

import sys
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from benchmarks.accuracy.changes import score_changes
from crackgeo.change import ltccd, width_model
from crackgeo.change.linking import BOX_PAD_PX, SAME_PLACE_PX
from crackgeo.pipeline.store import Store
from crackgeo.vectorize.stations import centre_lines, xy

# These are the paper's least overlap, least growth of a box's area, and least widening.
DELTA, ETA, ZETA_PX = 0.4, 0.15, 2
# Each variant has the motions that a box may make, and says whether the PDE is used.
VARIANTS = {
    "iou": (ltccd.GROUP[:1], False),
    "group": (ltccd.GROUP, False),
    "pde": (ltccd.GROUP, True),
}


def find_changes(before, after, gsd_m, days, group, pde):
    """Return the new cracks' lines and the extended ones', by the paper's equations 16 and 18.

    `before` and `after` are two surveys' stations. The paper marks whole cracks, and not the
    stretch that grew.
    """
    old, new = (centre_lines(stations, "crack", gsd_m) for stations in (before, after))
    old_boxes, new_boxes = (ltccd.boxes(s.to_numpy(), BOX_PAD_PX * gsd_m) for s in (old, new))
    earlier, later = ltccd.links(old_boxes, new_boxes, gsd_m, DELTA, group).T
    growth = shapely.area(new_boxes[later]) / shapely.area(old_boxes[earlier]) - 1

    twin = KDTree(xy(before)).query(xy(after), distance_upper_bound=SAME_PLACE_PX * gsd_m)[1]
    last_mm, now_mm = np.append(before.width_mm, np.nan)[twin], after.width_mm.to_numpy()
    if pde:
        elapsed = np.full(len(after), days)
        now_mm = width_model.regularise_widths(after.assign(last_width_mm=last_mm), elapsed)
    widening_px = pd.Series(now_mm - last_mm).groupby(after.crack).max() / 1000 / gsd_m
    grew = (growth > ETA) | (widening_px[new.index[later]] > ZETA_PX).to_numpy()
    return new.drop(new.index[later]), new.iloc[np.unique(later[grew])]


def main():
    site, truth_file = map(Path, sys.argv[1:])
    store = Store(site.parent, site.name)
    record = store.load()
    surveys = sorted(record.surveys.values(), key=lambda survey: survey.date)
    for variant, options in VARIANTS.items():
        rows = []
        for pair in pairwise(surveys):
            stations = [
                store.artifacts.read_table(one.artifacts["detection"], "stations") for one in pair
            ]
            found = find_changes(
                *stations, pair[1].grid.gsd_m, (pair[1].date - pair[0].date).days, *options
            )
            for kind, lines in zip(("new", "extended"), found, strict=True):
                rows += [(kind, str(pair[1].date), line.length, line) for line in lines]
        columns = ["kind", "survey_date", "length_m", "geometry"]
        table = gpd.GeoDataFrame(rows, columns=columns, crs=record.crs)
        print(variant, score_changes(truth_file, table))


if __name__ == "__main__":
    main()
