"""Write a network in the formats that run without PyTorch."""

import warnings
from pathlib import Path

import torch
from torch import Tensor

from crackgeo.core.files import atomically
from crackgeo.ml.networks.inference import Inference

ONNX_OPSET = 17


def export_to_openvino(network: Inference, xml: Path) -> None:
    """Write `xml` and a .bin beside it. The model takes any number and size of images."""
    import openvino

    example = example_input(network)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(network.eval(), example, check_trace=False)  # type: ignore[no-untyped-call]
        shape = [-1, -1, -1, example.shape[-1]]
        model = openvino.convert_model(
            traced, example_input=example, input=[(shape, openvino.Type.u8)]
        )
    with atomically(xml) as draft:
        openvino.serialize(model, draft, xml.with_suffix(".bin"))


def export_to_onnx(network: Inference, path: Path) -> None:
    """Write one .onnx file. The model takes any number and size of images."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), atomically(path) as draft:
        torch.onnx.export(
            network.eval(),
            (example_input(network),),
            draft,
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "images", 1: "rows", 2: "cols"}},
            opset_version=ONNX_OPSET,
            dynamo=False,  # the tracing exporter, as for OpenVINO, so that both hold one graph
        )


def example_input(network: Inference) -> Tensor:
    """Return a blank image to trace with. It is not square, so rows and columns stay distinct."""
    stride_px = network.card.stride_px
    return torch.zeros(1, 4 * stride_px, 6 * stride_px, network.card.bands, dtype=torch.uint8)
