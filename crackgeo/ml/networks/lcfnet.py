"""LCFNet: YOLO12n with oriented boxes and the longitudinal crack fitting convolution."""

import math
import re
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel

from crackgeo.ml.networks.yolo import Batch, RawOutputs, decode_boxes, detection_loss, pyramid

STRIP_PX = 13
FREE_STRIP_PX = 9  # in an LCFConv that is not equivariant
STRIP_SPREAD_PX = 0.6
# The paper's turns of 5 degrees barely move so short a kernel, so the turns span every bearing.
TURNS_DEG = (0, 45, 90, 135)
FITTED_LAYERS = (4, 6, 14, 17)  # P3 and P4, in the backbone and in the neck


def fourier_strips(harmonics: int, length_px: int) -> Tensor:
    """Return a strip's Fourier basis at each of `TURNS_DEG`, as (turn, 2 N + 1, row, column).

    The constant term comes first, then the N cosines, then the N sines.
    """
    offsets = torch.arange(length_px) - length_px // 2
    rows, cols = torch.meshgrid(offsets, offsets, indexing="ij")
    orders = torch.arange(1, harmonics + 1)[:, None, None]
    banks = []
    for degrees in TURNS_DEG:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        along, across = cols * cos + rows * sin, rows * cos - cols * sin
        strip = torch.exp(-0.5 * (across / STRIP_SPREAD_PX) ** 2) * (along.abs() <= length_px / 2)
        phase = 2 * math.pi * orders * along / length_px
        waves = torch.cat([strip[None], strip * phase.cos(), strip * phase.sin()])
        banks.append(waves / strip.sum())
    return torch.stack(banks)


class SymmetricConv2d(nn.Conv2d):
    """A convolution whose kernel is the mean of its own quarter turns and flips."""

    def forward(self, input: Tensor) -> Tensor:
        kernel = self.weight + self.weight.flip(-1)
        kernel = kernel + kernel.flip(-2)
        kernel = (kernel + kernel.transpose(-1, -2)) / 8
        return nn.functional.conv2d(input, kernel, self.bias, padding=self.padding)


class LCFConv(nn.Module):
    """The paper's equations 12 and 13, with the group acting on the kernels, not the features.

    If it is `equivariant`, a quarter turn or a flip of the input turns or flips the output and
    changes nothing else. For that, the strips have cosine terms only, which look the same from
    both ends; one weight vector scores every turn's response; and the isotropic kernel is
    symmetric. Otherwise it is the block of the weights files whose card does not say so.
    """

    basis: Tensor

    def __init__(
        self, channels: int, harmonics: int, strips: bool, isotropic: bool, equivariant: bool = True
    ) -> None:
        super().__init__()
        slim = channels // 4
        self.has_strips, self.has_isotropic, self.equivariant = strips, isotropic, equivariant
        self.enter = nn.Sequential(
            nn.BatchNorm2d(channels), nn.SiLU(), nn.Conv2d(channels, slim, 1, bias=False)
        )
        if strips:
            if equivariant:
                basis = fourier_strips(harmonics, STRIP_PX)[:, : 1 + harmonics]
                self.choose = nn.Conv2d(slim, 1, 1, bias=False)
            else:
                basis = fourier_strips(harmonics, FREE_STRIP_PX)
                self.choose = nn.Conv2d(slim, len(TURNS_DEG), 3, padding=1)
            self.register_buffer("basis", basis, persistent=False)
            self.coefficients = nn.Parameter(0.3 * torch.randn(slim, basis.shape[1]))
        if isotropic:
            convolution = SymmetricConv2d if equivariant else nn.Conv2d
            self.isotropic = convolution(slim, slim, 3, padding=1, bias=False)
            self.gamma = nn.Parameter(torch.tensor(0.5))
        closing = nn.BatchNorm2d(channels)
        nn.init.zeros_(closing.weight)  # the block starts as the identity
        self.leave = nn.Sequential(nn.Conv2d(slim, channels, 1, bias=False), closing)
        self.strip_padding_px = (STRIP_PX if equivariant else FREE_STRIP_PX) // 2

    def fit_strips(self, features: Tensor) -> Tensor:
        """Mix the strip's responses at its four turns, in each pixel's own shares (equation 11)."""
        kernels = torch.einsum("cn,gnyx->gcyx", self.coefficients, self.basis)[:, :, None]
        responses = [
            nn.functional.conv2d(features, one, padding=self.strip_padding_px, groups=len(one))
            for one in kernels
        ]
        if self.equivariant:
            logits = torch.cat([self.choose(response) for response in responses], dim=1)
        else:
            logits = self.choose(features)
        shares = logits.softmax(dim=1).chunk(len(TURNS_DEG), dim=1)
        weighted: list[Tensor] = [a * b for a, b in zip(shares, responses, strict=True)]
        return sum(weighted[1:], weighted[0])

    def forward(self, features: Tensor) -> Tensor:
        slim = self.enter(features)
        fitted = self.fit_strips(slim) if self.has_strips else 0
        isotropic = self.gamma * self.isotropic(slim) if self.has_isotropic else 0
        change: Tensor = self.leave(fitted + isotropic)
        return features + change


class LCFNet(OBBModel):
    """YOLO12n with an LCFConv after each of `FITTED_LAYERS`. `harmonics` is the paper's N.

    With `strips` and `isotropic` off, this is plain YOLO12n.
    """

    model: Any

    def __init__(
        self,
        classes: int,
        harmonics: int = 4,
        strips: bool = True,
        isotropic: bool = True,
        equivariant: bool = True,
    ) -> None:
        super().__init__("yolo12n-obb.yaml", nc=classes, verbose=False)  # type: ignore[no-untyped-call]
        self.args = get_cfg()
        for number in FITTED_LAYERS if strips or isotropic else ():
            stock = self.model[number]
            fitted = LCFConv(stock.cv2.conv.out_channels, harmonics, strips, isotropic, equivariant)
            layer = nn.Sequential(stock, fitted)
            layer.i, layer.f = stock.i, stock.f
            self.model[number] = layer

    def plain_name(self, name: str) -> str:
        """Return a tensor's name in a plain YOLO12."""
        return re.sub(rf"^(model\.({'|'.join(map(str, FITTED_LAYERS))}))\.0\.", r"\1.", name)

    def view_modules(self) -> list[nn.Module]:
        """Return the head, which is all that lies above the trunk."""
        return [self.model[-1]]

    def candidates(self, images: Tensor, view: str | None) -> tuple[Tensor, Tensor]:
        """Return the boxes before suppression, and a 1 per image: it knows only a drone's view."""
        boxes = decode_boxes(self.model[-1], pyramid(self, images))
        return boxes, torch.ones_like(boxes[:, 0, 0])

    def raw_outputs(self, batch: Batch) -> RawOutputs:
        """Return the head's outputs for a training batch."""
        raw: RawOutputs = self.model[-1](pyramid(self, batch["img"]))
        return raw

    def loss_of(self, raw: RawOutputs, batch: Batch) -> Tensor:
        """Return the loss of those outputs against the batch's oriented boxes."""
        return detection_loss(self, raw, batch)

    def training_loss(self, batch: Batch) -> Tensor:
        """Return the loss on a batch from `MaskBoxes` or `PhotoBoxes`."""
        return self.loss_of(self.raw_outputs(batch), batch)
