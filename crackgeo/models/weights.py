"""Weights files: safetensors whose metadata says how to build and use the network."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crackgeo.errors import InputError

if TYPE_CHECKING:
    import torch

SHIPPED = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Card:
    network: str  # tracer, vcdh or lcfnet
    classes: list[str]
    threshold: float
    zoom: float  # imagery is resized by this much before the network sees it


def build(card: Card) -> Any:
    """An untrained network. Imports are late because torch takes seconds to load."""
    if card.network == "tracer":
        from crackgeo.models.tracer import Tracer

        return Tracer()
    if card.network == "vcdh":
        from crackgeo.models.vcdh import VCDHNet

        return VCDHNet(len(card.classes))
    from crackgeo.models.lcfnet import LCFNet

    return LCFNet(len(card.classes))


def read_card(path: Path) -> Card:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as weights:
            return Card(**json.loads(weights.metadata()["crackgeo"]))
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a crackgeo weights file. Make one with "
            "'python -m crackgeo.training export'."
        ) from error


def load(path: Path) -> Any:
    from safetensors.torch import load_file

    network = build(read_card(path))
    network.load_state_dict(load_file(path))
    return network.eval()


def save(state: "dict[str, torch.Tensor]", card: Card, path: Path) -> None:
    """Kernels are stored in half precision. Batch statistics need the full range."""
    from safetensors.torch import save as serialise

    tensors = {name: (t.half() if t.ndim > 1 else t).contiguous() for name, t in state.items()}
    path.write_bytes(serialise(tensors, {"crackgeo": json.dumps(asdict(card))}))
