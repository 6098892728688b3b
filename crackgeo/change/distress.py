"""Potholes, alligator cracking and repairs: the detector's boxes as areas with lasting ids."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.change import ltccd
from crackgeo.change.registry import Registry
from crackgeo.change.schema import EpochInputs
from crackgeo.vectorize.assemble import SURE_BOX
from crackgeo.vectorize.box_roles import role_of
from crackgeo.vectorize.stations import points_in_polygons, xy

AREA_ROLES = ("network", "pothole", "repair")


def distress_areas(
    inputs: EpochInputs, known: gpd.GeoDataFrame, today: pd.DataFrame, registry: Registry
) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """This survey's areas, and every area as last known.

    Boxes flicker, so an area is new or extended only by the proven growth of the lines in it.
    """
    boxes, gsd_m = inputs.boxes, inputs.gsd_m
    sure = boxes[boxes["label"].map(role_of).isin(AREA_ROLES) & (boxes["score"] > SURE_BOX)]
    areas = sure[["label", "geometry"]].dissolve("label").explode().reset_index()
    shapes, before = areas.geometry.to_numpy(), known.geometry.to_numpy()
    pairs = np.vstack(
        [
            ltccd.links(ltccd.boxes(before, 0), ltccd.boxes(shapes, 0), gsd_m, inputs.rules.delta),
            shapely.STRtree(shapely.point_on_surface(shapes)).query(before, "contains").T,
            shapely.STRtree(shapely.point_on_surface(before)).query(shapes, "contains")[::-1].T,
        ]
    )
    old, new = known.iloc[pairs[:, 0]], pairs[:, 1]
    alike = np.asarray(old.get("label", [])) == areas["label"].to_numpy()[new]
    numbers = (
        old["number"][alike]
        .groupby(new[alike])
        .min()
        .reindex(areas.index, fill_value=-1)
        .to_numpy(copy=True)
    )
    strangers = numbers < 0
    outlines, owners = shapely.get_coordinates(shapes[strangers], return_index=True)
    given = registry.numbers_for(outlines, owners, known["number"].to_numpy(), 20 * gsd_m)
    numbers[strangers] = given[np.unique(owners, return_index=True)[1]]
    areas = areas.assign(number=numbers).dissolve("number").reset_index()

    held, holders = points_in_polygons(xy(today), areas.geometry.to_numpy())
    lines = today.iloc[held].assign(old=today["p_old"].to_numpy()[held] > 0.5)
    shares = lines[["added", "old"]].groupby(holders).mean().reindex(areas.index, fill_value=0)
    was_known = areas["number"].isin(known["number"])
    rules = {
        "baseline": np.full(len(areas), not inputs.earlier_dates),
        "new": ~was_known & (shares["added"] > 0.5),
        "extended": shares["added"] > 0,
        "stable": was_known | (shares["old"] > 0.5),
    }
    rows = areas.assign(
        status=np.select(list(rules.values()), list(rules), "first_observed"), area_m2=areas.area
    )
    return rows, pd.concat(
        [areas, known[~known["number"].isin(areas["number"])]], ignore_index=True
    )
