import cv2
import numpy as np
import pytest
import torch

from crackgeo.detect.runtime import Models
from crackgeo.models import weights
from crackgeo.simulate import textures
from crackgeo.training.loop import Schedule, averaged_weights, train
from crackgeo.training.pavement_boxes import move_boxes
from crackgeo.training.recipes import RECIPES
from crackgeo.training.shards import Example, read_shards, write_shards
from crackgeo.training.sources import as_jpeg


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shards"), np.random.default_rng(0)
    jpeg = as_jpeg(textures.as_bytes(textures.soil(rng, (256, 256), 1.0)))
    mask = cv2.imencode(
        ".png", cv2.line(np.zeros((256, 256), np.uint8), (9, 9), (200, 99), 255, 3)
    )[1]
    boxed = [Example(kind, kind, jpeg, [("D00", 90, 20, 130, 220)]) for kind in ("drone", "ground")]
    write_shards(
        [*boxed, Example("m", "masked", jpeg, [], mask.tobytes()), Example("s", "soil", jpeg, [])],
        folder / "train",
    )
    return read_shards(folder, "train")


@pytest.mark.parametrize("name", RECIPES)
def test_training_resumes_and_gives_weights_that_a_site_can_use(examples, tmp_path, name):
    recipe, checkpoint = RECIPES[name], tmp_path / "run.pt"
    sampler, schedule = recipe.sampler(examples, 4, 96), Schedule(steps=2, learning_rate=0.003)
    assert not train(weights.build(recipe.card), sampler, schedule, checkpoint, minutes=0)
    paused = averaged_weights(checkpoint)
    assert train(weights.build(recipe.card), sampler, schedule, checkpoint, minutes=0)
    finished = averaged_weights(checkpoint)
    assert all(tensor.isfinite().all() for tensor in finished.values())
    assert not all(torch.equal(paused[key], finished[key]) for key in finished)

    weights.save(finished, recipe.card, tmp_path / f"{name}.safetensors")
    models = Models.find("slope" if name == "lcfnet" else "pavement", tmp_path)
    own = models.tracer if name == "tracer" else models.detector
    assert own.path.parent == tmp_path
    assert weights.load(own.path).state_dict().keys() == finished.keys()


def test_a_quarter_turn_makes_a_longitudinal_crack_transverse():
    turn = cv2.getRotationMatrix2D((50, 50), 90, 1)
    moved = move_boxes(np.array([[0, 10, 20, 20, 80.0]]), turn, 100)
    assert moved[0] == pytest.approx([1, 0.5, 0.85, 0.6, 0.1])
