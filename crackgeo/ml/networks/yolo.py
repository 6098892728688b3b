"""What the detectors share on top of Ultralytics."""

from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

Batch: TypeAlias = dict[str, Tensor]
RawOutputs: TypeAlias = dict[str, Any]
"""A head's undecoded `boxes` and `scores` (image, channel, anchor), and its input `feats`."""

IMPOSSIBLE_LOGIT = -100.0  # a class with this score takes no part in the loss


def pyramid(model: Any, images: Tensor) -> list[Tensor]:
    """Run a model's trunk, and return the feature maps that its head takes, finest first."""
    *trunk, head = model.model
    outputs: list[Tensor] = []
    for layer in trunk:
        if isinstance(layer.f, int):
            outputs.append(layer(outputs[layer.f] if outputs else images))
        else:
            outputs.append(layer([outputs[source] for source in layer.f]))
    return [outputs[source] for source in head.f]


def decode_boxes(head: nn.Module, features: list[Tensor], branch: Any = None) -> Tensor:
    """Return a head's candidate boxes (image, channel, anchor), computed in float32.

    `branch` holds a module for each feature map to pass through first. Half precision is switched
    off because it cannot place a box to the pixel in a large image, and because a branch without
    normalisation overflows it.
    """
    with torch.autocast(features[0].device.type, enabled=False):
        features = [feature.float() for feature in features]
        if branch is not None:
            features = [level(feature) for level, feature in zip(branch, features, strict=True)]
        outputs = head(features)
    while not isinstance(outputs, Tensor):  # each kind of head nests its extras differently
        outputs = outputs[0]
    return outputs


def detection_loss(model: Any, raw: RawOutputs, batch: Batch) -> Tensor:
    """Return Ultralytics' loss per image, in float32, since bfloat16 cannot hold a coordinate."""
    raw = {name: value if name == "feats" else value.float() for name, value in raw.items()}
    with torch.autocast(batch["img"].device.type, enabled=False):
        total: Tensor = model.init_criterion()(raw, batch)[0].sum()
    return total / len(batch["img"])
