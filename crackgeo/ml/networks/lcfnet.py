"""LCFNet: YOLO12n with oriented boxes and the longitudinal crack fitting convolution."""

import math
import re
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel

from crackgeo.ml.networks.yolo import Batch, detection_loss, pyramid

STRIP_PX = 9
STRIP_SPREAD_PX = 0.6
# The paper's turns of 5 degrees barely move a 9 px kernel, so the turns span every bearing.
TURNS_DEG = (0, 45, 90, 135)
FITTED_LAYERS = (4, 6, 14, 17)  # P3 and P4, in the backbone and in the neck


def fourier_strips(harmonics: int) -> Tensor:
    """A strip's Fourier basis under each group element: (element, 2 N + 1, rows, cols)."""
    offsets = torch.arange(STRIP_PX) - STRIP_PX // 2
    rows, cols = torch.meshgrid(offsets, offsets, indexing="ij")
    orders = torch.arange(1, harmonics + 1)[:, None, None]
    banks = []
    for degrees in TURNS_DEG:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        along, across = cols * cos + rows * sin, rows * cos - cols * sin
        strip = torch.exp(-0.5 * (across / STRIP_SPREAD_PX) ** 2) * (along.abs() <= STRIP_PX / 2)
        phase = 2 * math.pi * orders * along / STRIP_PX
        banks.append(
            torch.cat([strip[None], strip * phase.cos(), strip * phase.sin()]) / strip.sum()
        )
    return torch.stack(banks)


class LCFConv(nn.Module):
    """Equations 12 and 13, with the group acting on the kernels instead of on the features."""

    basis: Tensor

    def __init__(self, channels: int, harmonics: int, strips: bool, isotropic: bool) -> None:
        super().__init__()
        slim, self.has_strips, self.has_isotropic = channels // 4, strips, isotropic
        self.enter = nn.Sequential(
            nn.BatchNorm2d(channels), nn.SiLU(), nn.Conv2d(channels, slim, 1, bias=False)
        )
        if strips:
            self.register_buffer("basis", fourier_strips(harmonics), persistent=False)
            self.coefficients = nn.Parameter(0.3 * torch.randn(slim, 2 * harmonics + 1))
            self.choose = nn.Conv2d(slim, len(TURNS_DEG), 3, padding=1)
        if isotropic:
            self.isotropic = nn.Conv2d(slim, slim, 3, padding=1, bias=False)
            self.gamma = nn.Parameter(torch.tensor(0.5))
        closing = nn.BatchNorm2d(channels)
        nn.init.zeros_(closing.weight)  # the block starts as the identity
        self.leave = nn.Sequential(nn.Conv2d(slim, channels, 1, bias=False), closing)

    def fitted(self, features: Tensor) -> Tensor:
        """Equation 11: each pixel mixes the strip's responses under the group."""
        kernels = torch.einsum("cn,gnyx->gcyx", self.coefficients, self.basis)[:, :, None]
        shares = self.choose(features).softmax(dim=1).split(1, dim=1)
        responses: list[Tensor] = [
            share
            * nn.functional.conv2d(features, kernel, padding=STRIP_PX // 2, groups=len(kernel))
            for share, kernel in zip(shares, kernels, strict=True)
        ]
        return sum(responses[1:], responses[0])

    def forward(self, features: Tensor) -> Tensor:
        slim = self.enter(features)
        fitted = self.fitted(slim) if self.has_strips else 0
        isotropic = self.gamma * self.isotropic(slim) if self.has_isotropic else 0
        change: Tensor = self.leave(fitted + isotropic)
        return features + change


class LCFNet(OBBModel):
    """With `strips` and `isotropic` off, this is plain YOLO12n. `harmonics` is the paper's N."""

    model: Any

    def __init__(
        self, classes: int, harmonics: int = 4, strips: bool = True, isotropic: bool = True
    ) -> None:
        super().__init__("yolo12n-obb.yaml", nc=classes, verbose=False)  # type: ignore[no-untyped-call]
        self.args = get_cfg()
        for number in FITTED_LAYERS if strips or isotropic else ():
            stock = self.model[number]
            fitted = LCFConv(stock.cv2.conv.out_channels, harmonics, strips, isotropic)
            layer = nn.Sequential(stock, fitted)
            layer.i, layer.f = stock.i, stock.f
            self.model[number] = layer

    def plain_name(self, name: str) -> str:
        """What a tensor is called in a plain YOLO12."""
        return re.sub(rf"^(model\.({'|'.join(map(str, FITTED_LAYERS))}))\.0\.", r"\1.", name)

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        """Decoded boxes before suppression. LCFNet knows only the drone's view."""
        boxes = self.model[-1](pyramid(self, images))[0]
        return boxes, torch.ones_like(boxes[:, 0, 0])

    def training_loss(self, batch: Batch) -> Tensor:
        raw = self.model[-1](pyramid(self, batch["img"]))
        with torch.autocast(batch["img"].device.type, enabled=False):
            return detection_loss(self.init_criterion(), raw, batch)  # type: ignore[no-untyped-call]
