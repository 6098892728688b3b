"""What VCDH-Net and LCFNet share on top of Ultralytics."""

from typing import Any, TypeAlias

from torch import Tensor

Batch: TypeAlias = dict[str, Tensor]


def pyramid(model: Any, images: Tensor) -> list[Tensor]:
    """The P3, P4 and P5 features that the model's head would receive."""
    *trunk, head = model.model
    outputs: list[Tensor] = []
    for layer in trunk:
        if isinstance(layer.f, int):
            outputs.append(layer(outputs[layer.f] if outputs else images))
        else:
            outputs.append(layer([outputs[source] for source in layer.f]))
    return [outputs[source] for source in head.f]


def detection_loss(criterion: Any, raw: dict[str, Any], batch: Batch) -> Tensor:
    """Ultralytics' loss per image, in float32: bfloat16 cannot hold a pixel coordinate."""
    raw = {name: value if name == "feats" else value.float() for name, value in raw.items()}
    total: Tensor = criterion(raw, batch)[0].sum()
    return total / len(batch["img"])
