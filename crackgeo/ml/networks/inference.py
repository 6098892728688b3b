"""A network as it runs on pictures: bytes in, probabilities or decoded boxes out."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from crackgeo.core.arrays import Array
from crackgeo.core.errors import ClusterError
from crackgeo.core.files import atomically
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.tracer import Tracer


class Inference(nn.Module):
    """Takes (batch, rows, cols, 3) uint8. Without a `view`, the network guesses it."""

    def __init__(self, path: Path, trusted: bool, view: str | None) -> None:
        super().__init__()
        self.network, self.view = weights.load(path, trusted), view
        for module in self.network.modules():
            if hasattr(module, "anchors"):
                module.dynamic = True  # or a head would keep the anchors of its first image size

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        images = pixels.permute(0, 3, 1, 2).float() / 255
        if isinstance(self.network, Tracer):
            return (self.network(images).float().sigmoid(),)
        return tuple(self.network.candidates(images, self.view))


def in_torch(
    path: Path, trusted: bool, view: str | None, device: str
) -> Callable[[Array], list[Array]]:
    """Half precision on CUDA, and the float32 reference on a CPU."""
    network = Inference(path, trusted, view).eval().to(device)
    network.to(memory_format=torch.channels_last)

    def whole(pixels: Array) -> list[Array]:
        with torch.inference_mode(), torch.autocast(device, torch.float16, device == "cuda"):
            outputs = network(torch.from_numpy(pixels).to(device))
        return [output.float().cpu().numpy() for output in outputs]

    return shrinking(whole)


def shrinking(whole: Callable[[Array], list[Array]]) -> Callable[[Array], list[Array]]:
    """Halve the batch, from then on, whenever the GPU runs out of memory."""
    most = 64

    def run(pixels: Array) -> list[Array]:
        nonlocal most
        while most:
            try:
                parts = [whole(pixels[at : at + most]) for at in range(0, len(pixels), most)]
                return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
            except torch.OutOfMemoryError:
                most = min(most, len(pixels)) // 2
        most = 1
        raise ClusterError("The GPU has no memory for one image. Free some, or use --device cpu.")

    return run


def export_to_openvino(path: Path, trusted: bool, view: str | None, xml: Path) -> None:
    import openvino

    example = torch.zeros(1, 128, 192, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(Inference(path, trusted, view).eval(), example, check_trace=False)  # type: ignore[no-untyped-call]
        model = openvino.convert_model(
            traced, example_input=example, input=[([-1, -1, -1, 3], openvino.Type.u8)]
        )
    with atomically(xml) as draft:
        openvino.serialize(model, draft, xml.with_suffix(".bin"))
