"""Weights files: safetensors whose metadata says how to build and use the network."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from crackgeo.core.errors import InputError

SHIPPED = Path(__file__).with_name("weights")
WHOLE_VIEW_PX = 512  # the short side of the vehicle photos that the detector learnt, before `zoom`
PARTS = {"vcdh": ("dual", "lse", "pdr"), "lcfnet": ("strips", "isotropic")}
State: TypeAlias = dict[str, Any]  # of tensors. Imports are late here, as torch takes seconds


@dataclass(frozen=True)
class Card:
    network: str  # tracer, vcdh, lcfnet, or ultralytics for a user's own .pt
    classes: list[str]
    threshold: float
    zoom: float  # imagery is resized by this much before the network sees it
    gsd_mm: float | None = None  # the working pixel size: finer surveys are shrunk to it
    without: list[str] = field(default_factory=list)  # the `PARTS` that are switched off
    harmonics: int = 4
    oriented: bool = False

    def zoom_for(self, gsd_m: float) -> float:
        return min(self.zoom, 1000 * gsd_m / self.gsd_mm) if self.gsd_mm else self.zoom


def build(card: Card) -> Any:
    """An untrained network."""
    if card.network == "tracer":
        from crackgeo.ml.networks.tracer import Tracer

        return Tracer()
    switches = {part: part not in card.without for part in PARTS[card.network]}
    if card.network == "vcdh":
        from crackgeo.ml.networks.vcdh import VCDHNet

        return VCDHNet(len(card.classes), **switches)
    from crackgeo.ml.networks.lcfnet import LCFNet

    return LCFNet(len(card.classes), card.harmonics, **switches)


def read_card(path: Path, trusted: bool = False) -> Card:
    if path.suffix == ".pt":
        model = load(path, trusted)
        return Card("ultralytics", model.classes, 0.25, zoom=1.0, oriented=model.oriented)
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as weights:
            return Card(**json.loads(weights.metadata()["crackgeo"]))
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a model. Name the output of 'crackgeo train', or an Ultralytics .pt."
        ) from error


def load(path: Path, trusted: bool = False) -> Any:
    if path.suffix == ".pt":
        from crackgeo.ml.networks.foreign import ForeignModel

        return ForeignModel(path, trusted).eval()
    from safetensors.torch import load_file

    network = build(read_card(path))
    network.load_state_dict(load_file(path))
    return network.eval()


def save(state: State, card: Card, path: Path) -> None:
    """Kernels are stored in half precision. Batch statistics need the full range."""
    from safetensors.torch import save as serialise

    tensors = {name: (t.half() if t.ndim > 1 else t).contiguous() for name, t in state.items()}
    path.write_bytes(serialise(tensors, {"crackgeo": json.dumps(asdict(card))}))
