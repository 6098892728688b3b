"""The tracer: a small U-Net that gives a crack probability for every pixel."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, pixel_shuffle


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """Build a convolution followed by batch normalisation and a ReLU."""
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=(size - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Block(nn.Module):
    """Two convolutions whose output is added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(channels, channels), convolution(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.body(features)
        return features + change


class Tracer(nn.Module):
    """A U-Net that works at half resolution, and predicts four pixels at each position.

    That is four times cheaper than full resolution, and loses no detail. No layer looks at the
    whole image, so a result does not depend on where a patch ends.
    """

    halving: Tensor
    doubling: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(convolution(3, 16, 4, stride=2), convolution(16, 16)),
                nn.Sequential(convolution(16, 32, stride=2), convolution(32, 32)),
                nn.Sequential(convolution(32, 64, stride=2), Block(64)),
                nn.Sequential(convolution(64, 96, stride=2), Block(96)),
            ]
        )
        steps = ((96, 64), (64, 32), (32, 16))
        self.narrow = nn.ModuleList(convolution(wide, slim, 1) for wide, slim in steps)
        self.up = nn.ModuleList(convolution(slim, slim) for _, slim in steps)
        last = nn.Conv2d(16, 4, 3, padding=1)
        assert last.bias is not None
        nn.init.constant_(last.bias, -3.0)  # cracks are rare
        self.unfold = nn.Sequential(last)
        # Halving and doubling are convolutions, which OpenVINO runs five times faster than its own.
        mean, linear = torch.full((2, 2), 0.25), torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25]])
        self.register_buffer("halving", torch.eye(3)[..., None, None] * mean, persistent=False)
        self.register_buffer("doubling", torch.kron(linear, linear).reshape(4, 1, 3, 3), False)

    def forward(self, images: Tensor) -> Tensor:
        """Return crack logits (image, row, column) for RGB in 0..1, with sides that 32 divides.

        A second pass at half the size finds cracks in coarse gravel, for a quarter more work.
        """
        coarse = pixel_shuffle(self.at_one_size(conv2d(images, self.halving, stride=2)), 2)
        coarse = conv2d(pad(coarse, (1, 1, 1, 1), "replicate"), self.doubling)
        return pixel_shuffle((self.at_one_size(images) + coarse) / 2, 2)[:, 0]

    def at_one_size(self, images: Tensor) -> Tensor:
        """Run the U-Net once. Its logits are at half resolution, with a channel for each pixel."""
        features = torch.log(2 * images + 0.1)  # a shadow becomes an offset, not a lower contrast
        skips = []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for narrow, up, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = up(skip + nn.functional.interpolate(narrow(features), scale_factor=2.0))
        logits: Tensor = self.unfold(features)
        return logits

    def training_loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return cross-entropy plus Dice loss, over the pixels whose label is known."""
        logits, target, known = self(batch["img"]).float(), batch["crack"], batch["known"]
        entropy = nn.functional.binary_cross_entropy_with_logits(logits, target, weight=known)
        found, wanted = logits.sigmoid() * known, target * known
        dice: Tensor = 1 - (2 * (found * wanted).sum() + 1) / (found.sum() + wanted.sum() + 1)
        return 3 * entropy + dice
