from dataclasses import replace

import cv2
import numpy as np
import rasterio

from crackgeo.simulate import textures
from crackgeo.simulate.plot import Crack, Plot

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


def test_a_sealed_crack_is_repaired_and_not_wider(bench):
    line = PLOT.tile.to_pixels(CRACK.points_m(0)).astype(np.int32)
    bench.fly(PLOT, 0, 1, 2)
    for survey in (1, 2):
        repaint(bench, survey, lambda image: cv2.polylines(image, [line], False, (35,) * 3, 11))
    assert bench.run().changes() == []
    assert bench["cracks"].query("length_m > 2").status.tolist() == ["repaired"]


def test_a_resurfaced_crack_is_repaired_and_may_come_through_again(bench):
    bench.fly(PLOT, 0).fly(PLOT, 1, 2, 3, error_m=(0, 0))
    line = PLOT.tile.to_pixels(CRACK.points_m(0)).astype(np.int32)
    for survey in (1, 2, 3):
        repaint(bench, survey, resurface(np.s_[60:860]))
    repaint(bench, 3, lambda image: cv2.polylines(image, [line], False, (30,) * 3, 2))
    story = bench.run()["observations"].query("crack_id == 'C1'")
    assert story.status.tolist() == ["baseline", "not_observed", "repaired", "extended"]


def test_a_patch_across_a_crack_splits_it(bench):
    bench.fly(replace(PLOT, seed=1), 0, 1, 2)
    for survey in (1, 2):
        repaint(bench, survey, resurface(np.s_[430:620]))
    (split,) = bench.run()["lineage"].itertuples()
    lengths_m = bench["cracks"].set_index("crack_id").length_m
    assert split.event == "split"
    assert lengths_m[split.parent_id] > lengths_m[split.crack_id] > 0.7
    assert bench.changes() == []
