import numpy as np
import pytest
import torch
from ultralytics.nn.tasks import DetectionModel, OBBModel

from crackgeo.detect.runtime import Models
from crackgeo.ml.networks.inference import load_in_torch
from crackgeo.ml.networks.lcfnet import STRIP_PX, LCFConv, LCFNet
from crackgeo.ml.networks.vcdh import DRONE, GROUND, VCDHNet, merge_directions
from crackgeo.ml.networks.yolo import IMPOSSIBLE_LOGIT
from crackgeo.ml.simulation.textures import as_bytes


def batch(views, box):
    torch.manual_seed(0)
    count = len(views)
    return {
        "img": torch.rand(count, 3, 128, 128),
        "view": torch.tensor(views),
        "batch_idx": torch.arange(count).float(),
        "either_class": torch.zeros(count, 5, dtype=torch.bool),
        "cls": torch.zeros(count),
        "bboxes": torch.tensor([box] * count),
    }


def has_gradient(module):
    return any(p.grad is not None and p.grad.any() for p in module.parameters())


def test_an_image_teaches_only_the_head_of_its_view():
    network = VCDHNet(5)
    network.training_loss(batch([DRONE, DRONE], [0.5, 0.5, 0.3, 0.4])).backward()
    assert has_gradient(network.model[-1])
    assert has_gradient(network.view_head)
    assert not has_gradient(network.ground_head)


def test_the_added_layers_start_as_the_identity_and_all_learn():
    network = VCDHNet(5)
    features = torch.rand(1, 64, 8, 8)
    assert torch.equal(network.drone_branch[0](features), features)
    for _ in range(2):
        network.training_loss(
            batch([DRONE, GROUND, DRONE, GROUND], [0.5, 0.5, 0.3, 0.4])
        ).backward()
        torch.optim.SGD(network.parameters(), 0.01).step()
    added = [*network.drone_branch.parameters(), *network.ground_branch.parameters()]
    assert all(parameter.grad.any() for parameter in added)


def test_lcfnet_learns_through_its_fitted_convolutions():
    network = LCFNet(1)
    for _ in range(2):
        network.training_loss(batch([DRONE, DRONE], [0.5, 0.5, 0.6, 0.2, 0.7])).backward()
        torch.optim.SGD(network.parameters(), 0.01).step()
    fitted = [module for module in network.modules() if isinstance(module, LCFConv)]
    assert len(fitted) == 4
    assert all(module.coefficients.grad.any() for module in fitted)


@pytest.mark.parametrize(
    "variant", [{"strips": False}, *({"harmonics": n, "isotropic": False} for n in (0, 1, 7))]
)
def test_each_variant_of_table_5_has_no_idle_parameter(variant):
    network = LCFNet(1, **variant)
    network.training_loss(batch([DRONE, DRONE], [0.5, 0.5, 0.6, 0.2, 0.7])).backward()
    assert all(parameter.grad is not None for parameter in network.model[4][1].parameters())


def test_with_its_parts_off_each_network_is_the_plain_yolo():
    for ours, plain in (
        (VCDHNet(5, False, False, False), DetectionModel("yolo11n.yaml", nc=5, verbose=False)),
        (LCFNet(1, 4, False, False), OBBModel("yolo12n-obb.yaml", nc=1, verbose=False)),
    ):
        assert ours.state_dict().keys() == plain.state_dict().keys()


def test_the_fitted_convolution_equals_its_literal_sum():
    torch.manual_seed(0)
    layer, features = LCFConv(8, 3, True, True), torch.rand(1, 2, STRIP_PX, STRIP_PX)
    middle = STRIP_PX // 2
    responses = torch.zeros(len(layer.basis), 2)
    for turn, channel, term in np.ndindex(*responses.shape, layer.basis.shape[1]):
        wave = layer.coefficients[channel, term] * layer.basis[turn, term]
        responses[turn, channel] += (wave * features[0, channel]).sum()
    shares = (responses @ layer.choose.weight.flatten()).softmax(dim=0)
    literal = shares @ responses[:, 1]
    assert layer.fit_strips(features)[0, 1, middle, middle].item() == pytest.approx(
        literal.item(), abs=1e-5
    )


@pytest.mark.parametrize("equivariant", [True, False])
def test_the_fitted_convolution_turns_and_flips_with_its_input(equivariant):
    torch.manual_seed(0)
    layer, features = LCFConv(16, 4, True, True, equivariant).eval(), torch.randn(1, 16, 20, 27)
    for parameter in layer.parameters():  # as built, the block is the identity
        torch.nn.init.normal_(parameter)
    change = layer(features) - features
    for move in (lambda t: t.rot90(1, (2, 3)), lambda t: t.flip(2), lambda t: t.transpose(2, 3)):
        error = (layer(move(features)) - move(features) - move(change)).norm() / change.norm()
        assert error < 1e-5 if equivariant else error > 0.1


def test_on_a_diagonal_road_either_direction_of_crack_is_right():
    scores = torch.tensor([[1.0, 3, 2], [1, 3, 2]])[..., None]
    merged = merge_directions(scores, torch.tensor([[True, True, False], [False] * 3]))
    assert merged[..., 0].tolist() == [[3, IMPOSSIBLE_LOGIT, 2], [1, 3, 2]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("surface", "role"), [("slope", "tracer"), ("pavement", "detector"), ("slope", "detector")]
)
def test_openvino_agrees_with_pytorch_on_the_shipped_weights(growing, surface, role):
    models = Models.find(surface)
    weights = getattr(models, role)
    pixels = np.ascontiguousarray(as_bytes(growing.appearance(2))[None, 160:672, :448])
    exported, reference = (
        models.network(weights)(pixels)[0],
        load_in_torch(weights.path, False, "drone", "cpu")(pixels)[0],
    )
    if role == "detector":
        scores = np.s_[0, 4 : 4 + len(weights.card.classes)]
        best = reference[scores].max(axis=0).argmax()
        assert exported[0, :4, best] == pytest.approx(reference[0, :4, best], abs=3)
        exported, reference = exported[scores], reference[scores]
    assert reference.max() > 0.1
    assert np.abs(exported - reference).mean() < 0.002
