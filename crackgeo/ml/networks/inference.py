"""Run a network on pictures: bytes go in, and probabilities or decoded boxes come out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from crackgeo.core.arrays import Array
from crackgeo.core.errors import ClusterError
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.change import ChangeNet
from crackgeo.ml.networks.tracer import Tracer

MAX_BATCH = 64


class Inference(nn.Module):
    """A weights file as a module that takes uint8 RGB pixels (image, row, column, 3).

    The tracer returns a crack probability (image, row, column). A detector returns its candidate
    boxes (image, channel, anchor), and per image a 1 for a drone's view or a 0 for a vehicle's.
    Without a `view`, the detector guesses it. The change network takes two dates as six bands, and
    returns probabilities (image, row / 2, column / 2, class).
    """

    def __init__(self, path: Path, trusted: bool, view: str | None) -> None:
        super().__init__()
        self.card = weights.read_card(path, trusted)
        self.network, self.view = weights.load(path, trusted), view
        for module in self.network.modules():
            if hasattr(module, "anchors"):
                module.dynamic = True  # or a head would keep the anchors of its first image size

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        images = pixels.permute(0, 3, 1, 2).float() / 255
        if isinstance(self.network, Tracer):
            return (self.network(images).float().sigmoid(),)
        if isinstance(self.network, ChangeNet):
            return (self.network(images).float().sigmoid().permute(0, 2, 3, 1),)
        return tuple(self.network.candidates(images, self.view))


def load_in_torch(
    path: Path, trusted: bool, view: str | None, device: str, half: bool = False
) -> Callable[[Array], list[Array]]:
    """Load a network as a function from pixels to `Inference`'s outputs, in NumPy arrays.

    With `half`, as on a GPU, it runs under float16 autocast. Without, it is the float32 reference.
    """
    network = Inference(path, trusted, view).eval().to(device)
    network.to(memory_format=torch.channels_last)

    def run_batch(pixels: Array) -> list[Array]:
        with torch.inference_mode(), torch.autocast(device, torch.float16, enabled=half):
            outputs = network(torch.from_numpy(pixels).to(device))
        return [output.float().cpu().numpy() for output in outputs]

    return with_smaller_batches(run_batch)


def with_smaller_batches(
    run_batch: Callable[[Array], list[Array]],
) -> Callable[[Array], list[Array]]:
    """Wrap `run_batch` so that it halves its batches whenever the GPU runs out of memory."""
    batch_size = MAX_BATCH

    def run(pixels: Array) -> list[Array]:
        nonlocal batch_size
        while batch_size:
            try:
                parts = [
                    run_batch(pixels[at : at + batch_size])
                    for at in range(0, len(pixels), batch_size)
                ]
                return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
            except torch.OutOfMemoryError:
                batch_size = min(batch_size, len(pixels)) // 2
        batch_size = 1
        raise ClusterError("The GPU has no memory for one image. Free some, or use --device cpu.")

    return run
