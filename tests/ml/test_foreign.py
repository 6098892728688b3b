import fractions
from dataclasses import replace

import numpy as np
import pytest
import torch
from ultralytics.nn.tasks import DetectionModel, OBBModel, SegmentationModel

from crackgeo.core.errors import InputError
from crackgeo.detect.networks import find_boxes
from crackgeo.detect.runtime import Models
from crackgeo.vectorize.box_roles import role_of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "config"),
    [(OBBModel, "yolo11n-obb"), (OBBModel, "yolo26n-obb"), (SegmentationModel, "yolo11n-seg")],
)
def test_an_ultralytics_model_of_any_generation_gives_its_boxes(tmp_path, kind, config):
    model = kind(f"{config}.yaml", nc=2, verbose=False)
    model.names, head = {0: "leaf", 1: "Transverse crack"}, model.model[-1]
    with torch.no_grad():  # the coarsest level sees the second class everywhere
        head.cv3[2][-1].bias.copy_(torch.tensor([-9, 3.0]))
    torch.save({"model": model.half()}, tmp_path / "best.pt")

    models = Models.find("pavement", tmp_path / "best.pt")
    (boxes,) = find_boxes(models, [np.zeros((32, 32, 3), np.uint8)], 1, 0.5, view="drone")
    assert boxes.labels.tolist() == ["Transverse crack"]
    assert boxes.oriented == (kind is OBBModel)
    assert boxes.corners_px[0].mean(axis=0) == pytest.approx((16, 16), abs=2)


@pytest.mark.parametrize(
    ("name", "config", "channels", "stride_px"),
    [("l'été/best.pt", "yolo11n", 1, 32), ("yolov5n.pt", "yolov8n-p6", 3, 64)],
)
def test_any_path_stride_or_grey_model_runs(tmp_path, name, config, channels, stride_px):
    model = DetectionModel(f"{config}.yaml", ch=channels, nc=1, verbose=False)
    with torch.no_grad():  # the coarsest level sees something everywhere
        model.model[-1].cv3[-1][-1].bias.fill_(3.0)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    torch.save({"model": model}, tmp_path / name)

    models = replace(Models.find("pavement", tmp_path / name), exported=False)
    (boxes,) = find_boxes(models, [np.zeros((20, 30, 3), np.uint8)], 1, 0.5, view="drone")
    assert boxes.corners_px[0].mean(axis=0) == pytest.approx([stride_px / 2] * 2, abs=2)


def test_a_multispectral_model_is_refused(tmp_path):
    model = DetectionModel("yolo11n.yaml", ch=5, nc=1, verbose=False)
    torch.save({"model": model}, tmp_path / "best.pt")
    with pytest.raises(InputError, match="takes 5 bands"):
        Models.find("pavement", tmp_path / "best.pt")


def test_a_pickle_with_an_unknown_class_loads_only_if_trusted(tmp_path):
    model = DetectionModel("yolo11n.yaml", nc=1, verbose=False)
    torch.save({"model": model, "extra": fractions.Fraction(1, 3)}, tmp_path / "best.pt")
    with pytest.raises(InputError, match="trust_model"):
        Models.find("pavement", tmp_path / "best.pt")
    assert Models.find("pavement", tmp_path / "best.pt", True).detector.card.classes == ["0"]


def test_a_missing_model_with_a_stock_name_is_not_downloaded(tmp_path):
    with pytest.raises(InputError, match="not a model"):
        Models.find("pavement", tmp_path / "yolo11n.pt")
    assert not list(tmp_path.iterdir())


def test_class_names_are_understood():
    names = ["D10", "Alligator Crack", "sealed crack", "Pot-hole", "manhole"]
    assert list(map(role_of, names)) == ["crack", "network", "repair", "pothole", None]
