from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from typer.testing import CliRunner
from ultralytics.nn.tasks import DetectionModel, OBBModel

from crackgeo.api import models as api
from crackgeo.core.errors import InputError
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import UNKNOWN, Box, Example, as_jpeg, as_png
from crackgeo.ml.datasets.moving import transform_boxes
from crackgeo.ml.datasets.shards import read_shards, write_shards
from crackgeo.ml.networks import weights
from crackgeo.ml.simulation import fractures, textures
from crackgeo.ml.training.batches import Crops
from crackgeo.ml.training.commands import app
from crackgeo.ml.training.loop import build_from, read_checkpoint, train
from crackgeo.ml.training.own import Settings, plan_training, starting_state
from crackgeo.ml.training.recipes import RECIPES
from crackgeo.ml.training.self_labels import make_mask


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
    paused, _ = read_checkpoint(checkpoint)
    assert train(recipe, examples, checkpoint, {}, "cpu", minutes=0)
    finished, card = read_checkpoint(checkpoint)
    assert all(tensor.isfinite().all() for tensor in finished.values())
    assert not all(torch.equal(paused[key], finished[key]) for key in finished)

    weights.save(finished, card, tmp_path / f"{name}.safetensors")
    models = Models.find("slope" if name == "lcfnet" else "pavement", tmp_path)
    own = models.tracer if name == "tracer" else models.detector
    assert own.path.parent == tmp_path
    assert weights.load(own.path).state_dict().keys() == finished.keys()


@pytest.mark.slow
def test_the_tracer_learns_a_kind_of_crack_that_it_never_saw(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(8):
        line = fractures.random_path(rng, np.array([10.0, 40]), 0.6, 200, 0.3).astype(np.int32)
        mask = cv2.polylines(np.zeros((200, 200), np.uint8), [line], False, 255, 3)
        photo = textures.as_bytes(textures.soil(rng, (200, 200), 1.0))
        photo[mask > 0] = (30, 90, 250)  # bright blue, like a crack marked with spray paint
        for folder, pixels in ("images", photo), ("masks", mask):
            (tmp_path / folder).mkdir(exist_ok=True)
            PIL.Image.fromarray(pixels).save(tmp_path / folder / f"{number}.png")
    output = tmp_path / "mine"
    assert str(api.train(tmp_path, output, epochs=140, minutes=0)).startswith("Paused")
    (gain,) = api.train(tmp_path, output, epochs=140).gains
    assert gain.before < 0.5 < 0.8 < gain.after
    assert "Too few photos are held out to show a gain: 1." in str(gain)
    with pytest.raises(InputError, match="other data or settings"):
        api.train(tmp_path, output, epochs=1)


@pytest.mark.parametrize(
    ("label", "settings", "classes", "kept"),
    [
        ("D00", {}, ["D00", "D10", "D20", "D40", "Repair"], ("D20", "D40", "Repair")),
        (
            "pothole",
            {},
            ["D00", "D10", "D20", "Repair", "pothole"],
            ("D00", "D10", "D20", "Repair"),
        ),
        ("pothole", {"forget": True}, ["pothole"], None),
        ("pothole", {"without": ("pdr",)}, ["pothole"], None),
    ],
)
def test_a_class_is_kept_unless_a_label_means_the_same(examples, label, settings, classes, kept):
    tile = replace(examples[0], boxes=[Box.upright(label, 9, 9, 99, 40)])
    ((recipe, _),) = plan_training(Settings(**settings), Models.find("pavement"), [tile])
    assert (recipe.card.classes, recipe.kept_classes) == (classes, kept)


@pytest.mark.slow
def test_fine_tuning_keeps_the_view_and_the_classes_that_labels_leave_out(examples, tmp_path):
    tiles = [replace(examples[0], boxes=[Box.upright("manhole", 90, 90, 150, 150)])]
    start, images = Models.find("pavement"), torch.tensor(tiles[0].image()[None]) / 255
    ((recipe, _),) = plan_training(Settings(), start, tiles)
    recipe = replace(recipe, crops=Crops(128, 4), steps=12)
    state = starting_state(start.detector, recipe.card)
    assert not train(recipe, tiles, tmp_path / "run.pt", state, "cpu", minutes=0)
    assert train(recipe, tiles, tmp_path / "run.pt", {}, "cpu")
    before = weights.load(start.detector.path)
    after = build_from(recipe.card, read_checkpoint(tmp_path / "run.pt")[0]).eval()

    def outputs(view):
        with torch.no_grad():
            return [n.candidates(images.permute(0, 3, 1, 2), view)[0][0] for n in (before, after)]

    old, new = outputs("ground")
    assert torch.allclose(new[:9], old, atol=1e-3)
    assert all(map(torch.equal, before.view_head.parameters(), after.view_head.parameters()))
    old, new = outputs("drone")
    assert new[9].std() > 0  # the new class has begun to learn
    assert (new[4:9] - old[4:9]).abs().max() < 0.1


def test_the_vcdh_papers_schedule_warms_up_for_three_epochs_and_follows_a_cosine(examples):
    settings = Settings(preset="vcdh-paper")
    ((recipe, _),) = plan_training(settings, Models.find("pavement"), examples[:2] * 8)
    rates = [recipe.rate_at(epoch / 300) for epoch in (1.5, 3, 100, 300)]
    assert rates == pytest.approx([0.005, 0.01, 0.0001 + 0.0099 * 0.75, 0.0001], rel=0.03)


@pytest.mark.parametrize(("traced_px", "rest"), [(60, UNKNOWN), (170, 0)])
def test_the_rest_of_a_box_is_background_only_if_its_crack_is_traced_whole(traced_px, rest):
    image, found = np.full((256, 256, 3), 120, np.uint8), np.zeros((256, 256), np.float32)
    found[25 : 25 + traced_px, 108:112] = 0.9
    example = Example("a", "drone", b"", [Box.upright("D00", 90, 20, 130, 200)])
    assert make_mask(example, image, found)[150, 95] == rest


def test_one_flag_of_the_training_command_takes_several_values(examples, tmp_path):
    write_shards(examples, tmp_path / "train")
    run, options = str(tmp_path / "run.pt"), "--without dual lse pdr --steps 1 --side 64"
    for command in (
        ["fit", "vcdh", run, *options.split(), "--shards", str(tmp_path)],
        ["export", run, "--folder", str(tmp_path)],
    ):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert weights.read_card(tmp_path / "vcdh.safetensors").without == ["dual", "lse", "pdr"]


def test_own_classes_and_a_papers_preset_shape_the_recipe(examples):
    rills = [replace(examples[0], boxes=[Box.upright("rill", 9, 9, 99, 40)])] * 16
    settings = Settings(from_scratch=True, preset="lcfnet-paper", harmonics=1)
    ((recipe, _),) = plan_training(settings, Models.find("slope"), rills)
    assert (recipe.card.classes, recipe.card.harmonics) == (["rill"], 1)
    assert recipe.card.equivariant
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
    own = build_from(RECIPES[name].card, start).state_dict()
    assert torch.equal(own[f"{ours}.weight"], start[f"{theirs}.weight"])


def test_a_quarter_turn_makes_a_longitudinal_crack_transverse():
    turn = cv2.getRotationMatrix2D((50, 50), 90, 1)
    (box,) = transform_boxes(
        [Box.upright("D00", 10, 20, 20, 80)], turn, np.array([100, 100]), False
    )
    assert box.label == "D10"
    assert box.bounds_px.ravel() == pytest.approx([20, 80, 80, 90])
