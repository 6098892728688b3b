"""VCDH-Net: YOLO11n with one detection head per viewpoint."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

from crackgeo.ml.networks.yolo import Batch, detection_loss, pyramid

GROUND, DRONE = 0, 1
VIEW_LOSS_WEIGHT = 0.5


class Residual(nn.Sequential):
    """Starts as the identity. Only the last layer is zeroed, or none would get a gradient."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(*layers)
        for parameter in layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        change: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + change


class Strips(nn.Module):
    """LSE's four branches: the features, their local contrast, and strips along each axis."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.kernels = nn.ModuleList(
            nn.Conv2d(channels, channels, size, padding="same", groups=channels, bias=False)
            for size in ((3, 3), (1, 5), (5, 1))
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, *(kernel(features) for kernel in self.kernels)], dim=1)


def view_adapter(channels: int) -> Residual:
    depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
    return Residual(nn.Conv2d(channels, channels, 1), depthwise)


def structure_enhancement(channels: int) -> Residual:
    return Residual(Strips(channels), nn.Conv2d(4 * channels, channels, 1))


def detail_refinement(channels: int) -> Residual:
    up = nn.ConvTranspose2d(channels, channels // 2, 2, stride=2)
    return Residual(up, nn.Conv2d(channels // 2, channels, 3, stride=2, padding=1))


def branch(widths: list[int], adapter: bool, lse: bool, pdr: bool) -> nn.ModuleList:
    """What one view does to P3, P4 and P5 before its head."""
    levels = [nn.Sequential() for _ in widths]
    for number, (level, channels) in enumerate(zip(levels, widths, strict=True), start=3):
        if adapter:
            level.append(view_adapter(channels))
        if lse and number < 5:
            level.append(structure_enhancement(channels))
        if pdr and number == 3:
            level.append(detail_refinement(channels))
    return nn.ModuleList(levels)


class VCDHNet(DetectionModel):
    """With `dual`, `lse` and `pdr` all off, this is plain YOLO11n."""

    model: Any

    def __init__(self, classes: int, dual: bool = True, lse: bool = True, pdr: bool = True) -> None:
        super().__init__("yolo11n.yaml", nc=classes, verbose=False)  # type: ignore[no-untyped-call]
        self.args = get_cfg()
        head = self.model[-1]
        widths = [level[0].conv.in_channels for level in head.cv2]
        self.dual = dual
        self.drone_branch = branch(widths, dual, lse, pdr)
        if dual:
            self.ground_branch = branch(widths, dual, lse, pdr=False)
            self.ground_head = deepcopy(head)
            self.view_head = nn.Sequential(
                nn.AdaptiveAvgPool2d(1),
                nn.Flatten(),
                nn.Linear(widths[-1], 64),
                nn.ReLU(),
                nn.Linear(64, 2),
            )

    def plain_name(self, name: str) -> str:
        """What a tensor is called in a plain YOLO11, whose one head can start both of ours."""
        return name.replace("ground_head.", f"model.{len(self.model) - 1}.")

    def through(self, view: int, features: list[Tensor]) -> Any:
        ground = self.dual and view == GROUND
        levels = self.ground_branch if ground else self.drone_branch
        head = self.ground_head if ground else self.model[-1]
        return head([level(feature) for level, feature in zip(levels, features, strict=True)])

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        """Decoded boxes before suppression, and per image whether the drone head gave them."""
        features = pyramid(self, images)
        if view or not self.dual:
            known = GROUND if view == "ground" else DRONE
            return self.through(known, features)[0], torch.full_like(images[:, 0, 0, 0], known)
        is_drone = self.view_head(features[-1]).argmax(dim=1) == DRONE
        drone_boxes, ground_boxes = (self.through(one, features)[0] for one in (DRONE, GROUND))
        return torch.where(is_drone[:, None, None], drone_boxes, ground_boxes), is_drone.float()

    def training_loss(self, batch: Batch) -> Tensor:
        """Each image teaches only the head of its own view."""
        features = pyramid(self, batch["img"])
        views = batch["view"] if self.dual else torch.full_like(batch["view"], DRONE)
        parts = [
            self.through(view, [feature[views == view] for feature in features])
            for view in sorted(set(views.tolist()))
        ]
        unsort = views.argsort(stable=True).argsort()
        raw = {name: torch.cat([p[name] for p in parts])[unsort] for name in ("boxes", "scores")}
        with torch.autocast(views.device.type, enabled=False):
            criterion = self.init_criterion()  # type: ignore[no-untyped-call]
            loss = detection_loss(criterion, {**raw, "feats": features}, batch)
        if self.dual:
            guess = self.view_head(features[-1])
            loss = loss + VIEW_LOSS_WEIGHT * nn.functional.cross_entropy(guess, views)
        return loss
