import geopandas as gpd
import numpy as np
import PIL.Image
import pytest

from crackgeo.core.errors import InputError
from crackgeo.ml.datasets.examples import CRACK, UNKNOWN, Box, Example, as_jpeg
from crackgeo.ml.datasets.reading import read_labels
from crackgeo.ml.datasets.tiles import as_tiles
from crackgeo.ml.simulation.plot import CRS
from crackgeo.ml.simulation.surveys import write_orthomosaic

VOC = (
    "<annotation><object><name>rill</name><bndbox><xmin>20</xmin><ymin>10</ymin>"
    "<xmax>60</xmax><ymax>30</ymax></bndbox></object></annotation>"
)


def data_set(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).write_bytes(content.encode())
        else:
            PIL.Image.fromarray(np.full((100, 200), content, np.uint8)).save(folder / name)
    return list(read_labels([folder], None, ""))


@pytest.mark.parametrize(
    "labels",
    [
        {"xmls/a.xml": VOC},
        {"a.txt": "\ufeff1 0.2 0.2 0.2 0.2\r\n\r\n", "classes.txt": "\ufeffother\r\nrill\r\n"},
        {"labels/a.txt": "0 .1 .1 .3 .1 .3 .3 .1 .3", "data.yaml": "names: {0: rill}"},
    ],
)
def test_every_format_gives_the_same_box(tmp_path, labels):
    (example,) = data_set(tmp_path, {"images/a.jpg": 99, "images/._a.jpg": "", **labels})
    (box,) = example.boxes
    assert box.label == "rill"
    assert box.bounds_px.ravel() == pytest.approx([20, 10, 60, 30])


def test_twin_names_keep_their_own_labels_and_a_bare_photo_is_background(tmp_path):
    files = {f"images/{name}.jpg": 99 for name in ("train/1", "train/2", "val/1")}
    labels = {"labels/train/1.txt": "0 .5 .5 .1 .1", "labels/val/1.txt": "1 .5 .5 .1 .1"}
    examples = data_set(tmp_path, files | labels | {"data.yaml": "names: [a, b]"})
    assert [[box.label for box in one.boxes] for one in examples] == [["a"], [], ["b"]]


@pytest.mark.parametrize("white", [1, 255])
def test_a_mask_may_be_valued_one(tmp_path, white):
    line = np.arange(200) == 7
    (example,) = data_set(tmp_path, {"images/a.jpg": 99, "masks/a.png": white * line})
    assert (example.mask() == CRACK * line).all()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"a.txt": "0 20 10 60 30", "classes.txt": "x"}, r"a\.txt, line 1"),
        ({"a.txt": "0 .5 .5 .1 .1"}, "no class names"),
        ({"a.xml": VOC[:50]}, "not a Pascal VOC"),
        ({"masks/a.png": 255}, "white on black"),
        ({}, "none has labels"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(tmp_path, labels, cause):
    with pytest.raises(InputError, match=cause):
        data_set(tmp_path, {"a.jpg": 99, **labels})


def test_a_large_photo_is_cut_into_tiles_that_keep_their_boxes():
    photo = np.zeros((1500, 2500, 3), np.uint8)
    photo[1300:1340, 2200:2400] = 255
    large = Example("a", "drone", as_jpeg(photo), [Box.upright("D10", 2200, 1300, 2400, 1340)])
    (tile,) = (tile for tile in as_tiles(large) if tile.boxes)
    (left, top), (right, bottom) = tile.boxes[0].bounds_px.astype(int)
    assert tile.image()[top:bottom, left:right].mean() > 250


def test_lines_drawn_in_degrees_mark_the_crack_under_them(tmp_path, growing):
    write_orthomosaic(growing, 0, tmp_path / "survey.tif")
    lines = gpd.GeoSeries([growing.cracks[0].line], crs=CRS).to_crs("EPSG:4326")
    lines.to_file(tmp_path / "drawn.gpkg")
    (example,) = read_labels([tmp_path / "drawn.gpkg"], tmp_path / "survey.tif", "")
    image, mask = example.image(), example.mask()
    assert image[mask == CRACK].mean() < 0.6 * image[mask == 0].mean()
    other = growing.tile.to_pixels(growing.cracks[3].points_m(0)).astype(int)
    assert (mask[other[:, 1], other[:, 0]] == UNKNOWN).all()
