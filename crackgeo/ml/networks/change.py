"""The change network: from two aligned dates, what has happened to each pixel."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, conv2d, interpolate

from crackgeo.ml.networks.tracer import Tracer, convolution
from crackgeo.ml.networks.weights import CHANGE_CLASSES

WIDTHS = (16, 32, 64)  # channels at a half, a quarter and an eighth of the picture's size
LOSS_WEIGHTS = {"added": 3.0, "old": 1.0, "opened": 1.3, "gone": 0.6, "sealed": 0.8, "hidden": 0.3}
FIRST_LOOK_WEIGHT = 0.25


class ChangeNet(nn.Module):
    """The tracer's encoder sees both dates, and a second encoder sees them together.

    Training starts from the tracer's weights, and the file keeps its own copy of them, so either
    network can be retrained without the other. Like the tracer it looks at half size and at full
    size. The first look is also taught to stand alone, so that it can rule out empty ground.
    """

    halving: Tensor

    def __init__(self) -> None:
        super().__init__()
        tracer = Tracer()
        self.down, self.narrow, self.up = tracer.down, tracer.narrow, tracer.up
        self.joint = nn.ModuleList(
            [
                convolution(6, WIDTHS[0], 4, stride=2),
                nn.Sequential(
                    convolution(*WIDTHS[:2], stride=2), convolution(WIDTHS[1], WIDTHS[1])
                ),
                nn.Sequential(
                    convolution(*WIDTHS[1:], stride=2), convolution(WIDTHS[2], WIDTHS[2])
                ),
            ]
        )
        self.mix = nn.ModuleList(convolution(3 * width, width, 1) for width in WIDTHS)
        self.head = nn.Conv2d(WIDTHS[0], len(CHANGE_CLASSES), 3, padding=1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -4.0)  # every class is rare
        halving = torch.eye(6)[..., None, None] * torch.full((2, 2), 0.25)
        self.register_buffer("halving", halving, persistent=False)

    def forward(self, pairs: Tensor) -> Tensor:
        """Logits (batch, class, rows / 2, cols / 2), for `CHANGE_CLASSES`.

        `pairs` is (batch, 6, rows, cols): the earlier RGB and then the later, from 0 to 1, with
        sides that 32 divides.
        """
        return self.both_looks(pairs)[1]

    def both_looks(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the first look alone, and of the two looks together."""
        first = self.at_one_size(conv2d(pairs, self.halving, stride=2))
        first = interpolate(first, scale_factor=2.0, mode="bilinear")
        return first, (first + self.at_one_size(pairs)) / 2

    def at_one_size(self, pairs: Tensor) -> Tensor:
        logs = torch.log(2 * pairs + 0.1)  # a shadow becomes an offset, not a lower contrast
        dates, count = torch.cat(logs.chunk(2, dim=1)), pairs.shape[0]
        features, skips = logs, []
        for stage, joint, mix in zip(self.down, self.joint, self.mix, strict=False):
            dates = stage(dates)
            earlier, later = dates[:count], dates[count:]
            features = mix(torch.cat([earlier, later, joint(features)], dim=1))
            skips.append(features + later)
        features = self.down[-1](skips[-1])
        for narrow, up, skip in zip(self.narrow, self.up, skips[::-1], strict=True):
            features = up(skip + interpolate(narrow(features), scale_factor=2.0))
        logits: Tensor = self.head(features)
        return logits

    def training_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Cross-entropy plus Dice for each class, over the pixels whose label is known."""
        target, known = (
            avg_pool2d(batch[name].permute(0, 3, 1, 2).float(), 2) for name in ("target", "known")
        )
        weights = target.new_tensor([LOSS_WEIGHTS[name] for name in CHANGE_CLASSES])

        def loss(logits: Tensor) -> Tensor:
            pixels = (0, 2, 3)
            entropy = binary_cross_entropy_with_logits(logits, target, known, reduction="none")
            found, wanted = logits.sigmoid() * known, target * known
            overlap = (2 * (found * wanted).sum(pixels) + 20) / ((found + wanted).sum(pixels) + 20)
            return (weights * (6 * entropy.mean(pixels) + 1 - overlap)).sum() / weights.sum()

        first, both = self.both_looks(batch["img"])
        return loss(both.float()) + FIRST_LOOK_WEIGHT * loss(first.float())
