"""Fine-tune a detector without losing the classes or the view that the new labels leave out."""

import re
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules.head import Detect

from crackgeo.ml.networks.weights import State
from crackgeo.ml.networks.yolo import IMPOSSIBLE_LOGIT, Batch
from crackgeo.vectorize.box_roles import role_of

DISTILLATION_WEIGHT = 1.0
UNTRAINED_LOGIT = -8.0  # most anchors hold nothing, so a new class starts from a very low score
CLASS_LAYER = re.compile(r"\.cv3\.\d\.2\.(weight|bias)$")  # a head's last layer, a row per class


def meaning_of(label: str) -> str:
    """Return what makes two labels the same class: their role, or else their name."""
    return role_of(label) or label


def left_out(classes: list[str], labels: set[str]) -> list[str]:
    """Return the classes for which no label stands. A label `pothole` stands for `D40`."""
    taught = {meaning_of(label) for label in labels}
    return [name for name in classes if meaning_of(name) not in taught]


def with_classes(state: State, old: list[str], new: list[str]) -> State:
    """Return a detector's tensors with its class layers rearranged from `old` classes to `new`.

    A class starts from the old one of the same name, or else from one of the same meaning.
    """
    by_name = {name: row for row, name in enumerate(old)}
    by_meaning = {meaning_of(name): row for name, row in by_name.items()}
    rows = [by_name.get(name, by_meaning.get(meaning_of(name), len(old))) for name in new]
    changed = {}
    for name in filter(CLASS_LAYER.search, state):
        untrained = torch.full_like(state[name][:1], UNTRAINED_LOGIT * name.endswith("bias"))
        changed[name] = torch.cat([state[name], untrained])[rows]
    return state | changed


class Retention(nn.Module):
    """A loss under which a detector keeps what it knew.

    The trunk is frozen, so a view that no photo shows stays exactly as it was. The `kept` classes
    take no part in the detection loss, which would teach that they are background. Their logits
    are held near those of a copy of the starting network instead (distillation).
    """

    def __init__(self, model: Any, classes: list[str], kept: tuple[str, ...]) -> None:
        """Freeze `model`'s trunk, batch statistics included, and keep a copy as the teacher."""
        super().__init__()
        self.teacher = deepcopy(model).eval().requires_grad_(False)
        for head in self.teacher.modules():
            head.training = isinstance(head, Detect)  # for raw outputs; its layers stay in eval
        self.is_kept = [name in kept for name in classes]
        model.eval().requires_grad_(False)
        for module in model.view_modules():
            for name, parameter in module.train().named_parameters():
                parameter.requires_grad = not name.startswith("dfl.")  # which is a fixed table

    def forward(self, model: Any, batch: Batch) -> Tensor:
        raw = model.raw_outputs(batch)
        scores, is_kept = raw["scores"], torch.tensor(self.is_kept, device=raw["scores"].device)
        taught = scores.masked_fill(is_kept[:, None], IMPOSSIBLE_LOGIT)
        loss: Tensor = model.loss_of({**raw, "scores": taught}, batch)
        if not any(self.is_kept):
            return loss
        with torch.no_grad():
            before = self.teacher.raw_outputs(batch)["scores"]
        drift = nn.functional.mse_loss(scores[:, is_kept].float(), before[:, is_kept].float())
        return loss + DISTILLATION_WEIGHT * drift
