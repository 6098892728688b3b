from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from ultralytics.nn.tasks import DetectionModel, OBBModel

from crackgeo.core.errors import InputError
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import Box, Example, as_jpeg, as_png
from crackgeo.ml.datasets.moving import transform_boxes
from crackgeo.ml.datasets.reading import read_labels
from crackgeo.ml.datasets.shards import read_shards, write_shards
from crackgeo.ml.evaluation.photos import score_photos
from crackgeo.ml.networks import weights
from crackgeo.ml.simulation import fractures, textures
from crackgeo.ml.training.batches import Crops
from crackgeo.ml.training.loop import started, train, trained
from crackgeo.ml.training.own import Request, lessons, split, train_own
from crackgeo.ml.training.recipes import RECIPES


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    jpeg = as_jpeg(textures.as_bytes(textures.soil(rng, (256, 256), 1.0)))
    mask = as_png(cv2.line(np.zeros((256, 256), np.uint8), (9, 9), (200, 99), 255, 3))
    box = Box.upright("D00", 90, 20, 130, 220)
    boxed = [Example(kind, kind, jpeg, [box]) for kind in ("drone", "ground")]
    others = [Example("m", "masked", jpeg, None, mask), Example("s", "soil", jpeg, None)]
    write_shards(boxed + others, folder / "train")
    return read_shards(folder, "train")


@pytest.mark.parametrize(
    ("name", "optimiser"), [("tracer", "muon"), ("vcdh", "sgd"), ("lcfnet", "adamw")]
)
def test_training_resumes_and_gives_weights_that_a_site_can_use(
    examples, tmp_path, name, optimiser
):
    recipe = replace(RECIPES[name], crops=Crops(96, 4), steps=2, optimiser=optimiser)
    checkpoint = tmp_path / "run.pt"
    assert not train(recipe, examples, checkpoint, {}, "cpu", minutes=0)
    paused, _ = trained(checkpoint)
    assert train(recipe, examples, checkpoint, {}, "cpu", minutes=0)
    finished, card = trained(checkpoint)
    assert all(tensor.isfinite().all() for tensor in finished.values())
    assert not all(torch.equal(paused[key], finished[key]) for key in finished)

    weights.save(finished, card, tmp_path / f"{name}.safetensors")
    models = Models.find("slope" if name == "lcfnet" else "pavement", tmp_path)
    own = models.tracer if name == "tracer" else models.detector
    assert own.path.parent == tmp_path
    assert weights.load(own.path).state_dict().keys() == finished.keys()


def test_the_tracer_learns_a_kind_of_crack_that_it_never_saw(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(8):
        line = fractures.wander(rng, np.array([10.0, 40]), 0.6, 200, 0.3).astype(np.int32)
        mask = cv2.polylines(np.zeros((200, 200), np.uint8), [line], False, 255, 3)
        photo = textures.as_bytes(textures.soil(rng, (200, 200), 1.0))
        photo[mask > 0] = (30, 90, 250)  # bright blue, like a crack marked with spray paint
        for folder, pixels in ("images", photo), ("masks", mask):
            (tmp_path / folder).mkdir(exist_ok=True)
            PIL.Image.fromarray(pixels).save(tmp_path / folder / f"{number}.png")
    labels, output = list(read_labels([tmp_path], None, "")), tmp_path / "mine"
    request = Request("pavement", Models.find("pavement"), epochs=140)
    assert train_own(labels, output, request, minutes=0).startswith("Paused")
    assert "After, on 1 held-out" in train_own(labels, output, request, minutes=9)
    before, after = (
        score_photos(split(labels)[1], Models.find("pavement", own), [])["clean"]["lines"]["F1"]
        for own in (None, output)
    )
    assert before < 0.5 < 0.8 < after
    with pytest.raises(InputError, match="other data or settings"):
        train_own(labels, output, replace(request, epochs=1), minutes=9)


def test_own_classes_and_a_papers_preset_shape_the_recipe(examples):
    rills = [replace(examples[0], boxes=[Box.upright("rill", 9, 9, 99, 40)])] * 16
    request = Request("slope", Models.find("slope"), preset="lcfnet-paper", harmonics=1)
    ((recipe, _),) = lessons(request, rills)
    assert (recipe.card.classes, recipe.card.harmonics) == (["rill"], 1)
    assert (recipe.steps, recipe.crops.side_px, recipe.optimiser) == (300, 640, "adamw")
    batch = recipe.sampler(rills, recipe.card, recipe.crops)(np.random.default_rng(0), 0)
    assert batch["bboxes"].shape[1] == 5


@pytest.mark.parametrize(
    ("name", "plain", "config", "ours", "theirs"),
    [
        ("vcdh", DetectionModel, "yolo11n.yaml", "ground_head.cv2.0.2", "model.23.cv2.0.2"),
        ("lcfnet", OBBModel, "yolo12n-obb.yaml", "model.4.0.cv1.conv", "model.4.cv1.conv"),
    ],
)
def test_training_can_start_from_a_plain_yolo(name, plain, config, ours, theirs):
    start = plain(config, verbose=False).state_dict()
    own = started(RECIPES[name].card, start).state_dict()
    assert torch.equal(own[f"{ours}.weight"], start[f"{theirs}.weight"])


def test_a_quarter_turn_makes_a_longitudinal_crack_transverse():
    turn = cv2.getRotationMatrix2D((50, 50), 90, 1)
    (box,) = transform_boxes(
        [Box.upright("D00", 10, 20, 20, 80)], turn, np.array([100, 100]), False
    )
    assert box.label == "D10"
    assert box.bounds_px.ravel() == pytest.approx([20, 80, 80, 90])
