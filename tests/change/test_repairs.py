import datetime as dt
from dataclasses import replace
from types import SimpleNamespace

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from crackgeo.catalog.sites import Ltccd
from crackgeo.change.distress import distress_areas
from crackgeo.change.history import nothing_known
from crackgeo.change.registry import Registry
from crackgeo.ml.simulation import textures
from crackgeo.ml.simulation.plot import Crack, Plot

CRACK = Crack.planted((0.5, 1.6), 90, 3.6, (1,) * 4, (16,) * 4)
PLOT = Plot((4.6, 3.2), (CRACK,))


def repaint(bench, survey, paint):
    with rasterio.open(bench.surveys / f"{bench.name(survey)}.tif", "r+") as raster:
        image = np.ascontiguousarray(raster.read().transpose(1, 2, 0))
        paint(image)
        raster.write(image.transpose(2, 0, 1))


def resurface(columns):
    def paint(image):
        fresh = textures.asphalt(np.random.default_rng(9), image.shape[:2], 2.5, 0.4, 1.0)
        image[:, columns] = textures.as_bytes(0.7 * fresh)[:, columns]

    return paint


@pytest.mark.slow
def test_a_sealed_crack_is_repaired_and_not_wider(bench):
    line = PLOT.tile.to_pixels(CRACK.points_m(0)).astype(np.int32)
    bench.fly(PLOT, 0, 1, 2)
    for survey in (1, 2):
        repaint(bench, survey, lambda image: cv2.polylines(image, [line], False, (35,) * 3, 11))
    assert bench.run().changes() == []
    assert bench["cracks"].query("length_m > 2").status.tolist() == ["repaired"]


@pytest.mark.slow
def test_a_resurfaced_crack_is_repaired_and_may_come_through_again(bench):
    bench.fly(PLOT, 0).fly(PLOT, 1, 2, 3, error_m=(0, 0))
    line = PLOT.tile.to_pixels(CRACK.points_m(0)).astype(np.int32)
    for survey in (1, 2, 3):
        repaint(bench, survey, resurface(np.s_[60:860]))
    repaint(bench, 3, lambda image: cv2.polylines(image, [line], False, (30,) * 3, 2))
    story = bench.run()["observations"].query("crack_id == 'C1'")
    baseline, covered, *later = story.status
    assert covered in ("repaired", "not_observed")  # a second survey tells paving from a vehicle
    assert [baseline, *later] == ["baseline", "repaired", "extended"]
    assert bench["lineage"].empty


@pytest.mark.slow
def test_a_patch_across_a_crack_splits_it(bench):
    bench.fly(replace(PLOT, seed=1), 0, 1, 2)
    for survey in (1, 2):
        repaint(bench, survey, resurface(np.s_[430:620]))
    splits, cracks = bench.run()["lineage"], bench["cracks"].set_index("crack_id")
    patched, cut_off = cracks.loc[splits.crack_id].sort_values("status").itertuples()
    assert splits.event.tolist() == ["split", "split"]
    assert (patched.status, patched.length_m) == ("repaired", pytest.approx(0.95, abs=0.3))
    assert cracks.length_m[splits.parent_id[0]] > cut_off.length_m > 0.7
    assert bench.changes() == []


def test_a_pothole_keeps_its_id_when_its_box_moves_a_little(tmp_path):
    registry, known, ids = Registry(tmp_path / "ids.parquet"), nothing_known()["known_areas"], []
    lines = pd.DataFrame({"x": [], "y": [], "p_old": [], "added": np.empty(0, bool)})
    for dates, east_m in ([], 0), ([dt.date(2026, 1, 1)], 0.05):
        shapes = [
            shapely.box(east_m + at, 0, east_m + at + 0.4, 0.3) for at in (0, 9 + 99 * east_m)
        ]
        boxes = gpd.GeoDataFrame({"label": "D40", "score": [0.9, 0.9]}, geometry=shapes)
        visit = SimpleNamespace(boxes=boxes, gsd_m=0.005, earlier_dates=dates, rules=Ltccd())
        rows, known = distress_areas(visit, known, lines, registry)
        ids.append(list(zip(rows.number, rows.status, strict=True)))
    assert ids == [[(1, "baseline"), (2, "baseline")], [(1, "stable"), (3, "first_observed")]]
