import datetime as dt
import json

import geopandas as gpd
import numpy as np
import PIL.Image
import pytest
import shapely
from PIL.ExifTags import GPS, IFD

from crackgeo.core.errors import InputError
from crackgeo.detect.boxes import select_boxes
from crackgeo.detect.photos import detect_photos
from crackgeo.detect.runtime import Models
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.ml.simulation.surveys import make_tags
from crackgeo.ml.simulation.textures import as_bytes


@pytest.mark.parametrize("surface", ["pavement", "slope"])
def test_a_photo_gets_a_mask_and_boxes_on_its_crack(tmp_path, surface):
    crack = Crack.planted((4.4, 1.0), 80, 1.6, (1,), (14,))  # crosses the tracer's tiles
    plot = Plot((6.5, 2.6), (crack,), surface=surface)
    photos, output = tmp_path / "photos", tmp_path / "found"
    photos.mkdir()
    PIL.Image.fromarray(as_bytes(plot.appearance(0))).save(photos / "côté.jpg", quality=95)
    (photos / "broken.jpg").write_text("no")

    (fault,) = detect_photos([photos], output, Models.find(surface), 0.1)
    assert "broken.jpg" in str(fault)
    mask, points = (
        np.asarray(PIL.Image.open(output / "côté.png")),
        plot.tile.to_pixels(crack.points_m(0)),
    )
    assert set(np.unique(mask)) == {0, 255}
    assert (mask[tuple(points.round().astype(int).T[::-1])] == 255).mean() > 0.95
    assert (mask > 0).mean() < 0.01
    boxes = json.loads((output / "detections.json").read_text())
    line = shapely.LineString(points)
    covered = [
        shapely.clip_by_rect(line, x, y, x + w, y + h).length
        for x, y, w, h in (b["bbox"] for b in boxes)
    ]
    assert max(covered) > 0.5 * line.length
    assert all(
        box["image"] == "côté.jpg" and ("corners" in box) == (surface == "slope") for box in boxes
    )


def test_masks_never_replace_photos(tmp_path):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="could replace photos"):
        detect_photos([tmp_path / "a.png"], tmp_path, Models.find("pavement"), None)


@pytest.mark.parametrize("degrees", [0, 44, 46, 89, 91, 135])
def test_an_oriented_box_keeps_its_bearing_and_its_twin_is_dropped(degrees):
    rows = np.array([[100, 80, 60, 10, score, np.radians(degrees)] for score in (0.6, 0.9)])
    boxes = select_boxes(rows, ["crack"], 0.25, np.array([2, 2]), "drone")
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    assert boxes.scores.tolist() == [0.9]
    assert np.abs((boxes.corners_px[0] - (200, 160)) @ along) == pytest.approx([60] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("classes", "labels"), [(["D00", "D10"], ["D10", "D00"]), (["D00", "D00"], ["D00"])]
)
def test_only_classes_of_one_name_suppress_each_other(classes, labels):
    rows = np.array([[100, 80, 60, 60, 0.4, 0.1], [101, 80, 60, 60, 0.1, 0.5]])
    assert select_boxes(rows, classes, 0.25, 1, "drone").labels.tolist() == labels


def test_a_vehicles_photo_gets_the_ground_head_and_a_place_on_the_map(tmp_path, growing):
    exif, _ = make_tags(np.array([650_000, 3_120_000, 9.0]), 0, dt.datetime(2026, 1, 1))
    exif.get_ifd(IFD.GPSInfo)[GPS.GPSTrack] = 90
    PIL.Image.fromarray(as_bytes(growing.appearance(2))).save(tmp_path / "a.jpg", exif=exif)
    detect_photos([tmp_path / "a.jpg"], tmp_path / "found", Models.find("pavement"), 0.01)
    points = gpd.read_file(tmp_path / "found" / "detections.gpkg").to_crs("EPSG:32649")
    assert set(points["view"]) == {"ground"}
    assert points.geometry[0].coords[0] == pytest.approx((650_000, 3_120_000), abs=0.01)
