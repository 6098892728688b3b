"""VCDH-Net: YOLO11n with one detection head per viewpoint."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

from crackgeo.ml.networks.yolo import (
    IMPOSSIBLE_LOGIT,
    Batch,
    RawOutputs,
    decode_boxes,
    detection_loss,
    pyramid,
)

GROUND, DRONE = 0, 1
VIEW_LOSS_WEIGHT = 0.5


class Residual(nn.Sequential):
    """A block that adds its layers' output to its input, and starts as the identity.

    Only the last layer is zeroed. If all were, none would get a gradient.
    """

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(*layers)
        for parameter in layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        change: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + change


class Strips(nn.Module):
    """LSE's four parallel paths: the features, their local contrast, and a strip on each axis."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.kernels = nn.ModuleList(
            nn.Conv2d(channels, channels, size, padding="same", groups=channels, bias=False)
            for size in ((3, 3), (1, 5), (5, 1))
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, *(kernel(features) for kernel in self.kernels)], dim=1)


def residual(channels: int, normalised: bool, *layers: nn.Module) -> Residual:
    """Wrap `layers` in a residual block, which ends in batch normalisation if `normalised`.

    Without it, each block multiplies the size of the features, until float16 overflows.
    """
    if not normalised:
        return Residual(*layers)
    # The nesting gives the tensors other names, so that a start without normalisation lends none.
    return Residual(nn.Sequential(*layers), nn.Sequential(nn.BatchNorm2d(channels)))


def view_adapter(channels: int, normalised: bool) -> Residual:
    """Build the block that adapts the shared features to one view."""
    pointwise = nn.Conv2d(channels, channels, 1, bias=not normalised)
    depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=not normalised)
    return residual(channels, normalised, pointwise, depthwise)


def structure_enhancement(channels: int, normalised: bool) -> Residual:
    """Build the paper's LSE block, which strengthens thin, long structures."""
    fuse = nn.Conv2d(4 * channels, channels, 1, bias=not normalised)
    return residual(channels, normalised, Strips(channels), fuse)


def detail_refinement(channels: int, normalised: bool) -> Residual:
    """Build the paper's PDR block, which looks at the features at twice their resolution."""
    up = nn.ConvTranspose2d(channels, channels // 2, 2, stride=2, bias=not normalised)
    down = nn.Conv2d(channels // 2, channels, 3, stride=2, padding=1, bias=not normalised)
    return residual(channels, normalised, up, down)


def branch(
    widths: list[int], adapter: bool, lse: bool, pdr: bool, normalised: bool
) -> nn.ModuleList:
    """Build the blocks that one view applies to P3, P4 and P5 before its head."""
    levels = [nn.Sequential() for _ in widths]
    for number, (level, channels) in enumerate(zip(levels, widths, strict=True), start=3):
        if adapter:
            level.append(view_adapter(channels, normalised))
        if lse and number < 5:
            level.append(structure_enhancement(channels, normalised))
        if pdr and number == 3:
            level.append(detail_refinement(channels, normalised))
    return nn.ModuleList(levels)


def merge_directions(scores: Tensor, either_class: Tensor) -> Tensor:
    """Score the classes that an image cannot tell apart as one: the first of them.

    `scores` are logits (image, class, anchor), and `either_class` marks those classes (image,
    class). On a diagonal road, a crack may as well be called longitudinal as transverse. If only
    one name counted, the network would halve its score between the two and be sure of neither.
    """
    marked = either_class[..., None]
    best = scores.masked_fill(~marked, IMPOSSIBLE_LOGIT).amax(dim=1, keepdim=True)
    first = marked & (marked.cumsum(dim=1) == 1)
    return torch.where(first, best, scores.masked_fill(marked, IMPOSSIBLE_LOGIT))


class VCDHNet(DetectionModel):
    """A shared trunk, then a branch and a head for each view, and a head that guesses the view.

    With `dual`, `lse` and `pdr` all off, this is plain YOLO11n.
    """

    model: Any

    def __init__(
        self,
        classes: int,
        dual: bool = True,
        lse: bool = True,
        pdr: bool = True,
        normalised: bool = True,
    ) -> None:
        super().__init__("yolo11n.yaml", nc=classes, verbose=False)  # type: ignore[no-untyped-call]
        self.args = get_cfg()
        head = self.model[-1]
        widths = [level[0].conv.in_channels for level in head.cv2]
        self.dual = dual
        self.drone_branch = branch(widths, dual, lse, pdr, normalised)
        if dual:
            self.ground_branch = branch(widths, dual, lse, pdr=False, normalised=normalised)
            self.ground_head = deepcopy(head)
            self.view_head = nn.Sequential(
                nn.AdaptiveAvgPool2d(1),
                nn.Flatten(),
                nn.Linear(widths[-1], 64),
                nn.ReLU(),
                nn.Linear(64, 2),
            )

    def plain_name(self, name: str) -> str:
        """Return a tensor's name in a plain YOLO11, whose one head can start both of ours."""
        return name.replace("ground_head.", f"model.{len(self.model) - 1}.")

    def branch_and_head(self, view: int) -> tuple[Any, Any]:
        """Return the modules that serve `view`: a block per pyramid level, and a detection head."""
        if self.dual and view == GROUND:
            return self.ground_branch, self.ground_head
        return self.drone_branch, self.model[-1]

    def view_modules(self) -> list[nn.Module]:
        """Return the branches and heads, which is all but the shared trunk and the view head."""
        return [*self.branch_and_head(GROUND), *self.branch_and_head(DRONE)]

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        """Return the boxes before suppression, and per image whether the drone head gave them."""
        features = pyramid(self, images)

        def boxes_for(view: int) -> Tensor:
            levels, head = self.branch_and_head(view)
            return decode_boxes(head, features, levels)

        if view or not self.dual:
            known = GROUND if view == "ground" else DRONE
            return boxes_for(known), torch.full_like(images[:, 0, 0, 0], known)
        is_drone = self.view_head(features[-1]).argmax(dim=1) == DRONE
        boxes = torch.where(is_drone[:, None, None], boxes_for(DRONE), boxes_for(GROUND))
        return boxes, is_drone.float()

    def raw_outputs(self, batch: Batch) -> RawOutputs:
        """Pass each image of a training batch through the head of its own view, and no other."""
        features = pyramid(self, batch["img"])
        views = batch["view"] if self.dual else torch.full_like(batch["view"], DRONE)
        parts = []
        for view in sorted(set(views.tolist())):
            levels, head = self.branch_and_head(view)
            pairs = zip(levels, features, strict=True)
            parts.append(head([level(feature[views == view]) for level, feature in pairs]))
        unsort = views.argsort(stable=True).argsort()
        raw = {name: torch.cat([p[name] for p in parts])[unsort] for name in ("boxes", "scores")}
        return {**raw, "feats": features}

    def loss_of(self, raw: RawOutputs, batch: Batch) -> Tensor:
        """Return the detection loss plus that of the view head."""
        scores = merge_directions(raw["scores"], batch["either_class"])
        loss = detection_loss(self, {**raw, "scores": scores}, batch)
        if self.dual:
            guess = self.view_head(raw["feats"][-1])
            loss = loss + VIEW_LOSS_WEIGHT * nn.functional.cross_entropy(guess, batch["view"])
        return loss

    def training_loss(self, batch: Batch) -> Tensor:
        """Return the loss on a batch from `PhotoBoxes`."""
        return self.loss_of(self.raw_outputs(batch), batch)
