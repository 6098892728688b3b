"""Weights files: safetensors whose metadata says how to build and use the network.

Torch takes seconds to import and reading a card does not need it, so imports are late here.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from crackgeo.core.errors import InputError

SHIPPED = Path(__file__).with_name("weights")
WHOLE_VIEW_PX = 512  # the short side of the vehicle photos that the detector learnt, before `zoom`
PARTS = {"vcdh": ("dual", "lse", "pdr"), "lcfnet": ("strips", "isotropic")}
CHANGE_CLASSES = ("added", "old", "opened", "gone", "sealed", "hidden")
State: TypeAlias = dict[str, Any]  # tensors by name


@dataclass(frozen=True)
class Card:
    """How to build the network in a weights file, and how to use it.

    A file that was written before a field existed has that field's default. A default must
    therefore describe the older files, whatever new networks are built with.
    """

    network: str  # tracer, change, vcdh, lcfnet, or ultralytics for a user's own .pt
    classes: list[str]
    threshold: float
    zoom: float  # imagery is resized by this much before the network sees it
    gsd_mm: float | None = None  # the working pixel size: finer surveys are shrunk to it
    without: list[str] = field(default_factory=list)  # the `PARTS` that are switched off
    harmonics: int = 4  # LCFConv's N
    oriented: bool = False  # whether its boxes can turn
    normalised: bool = False  # whether VCDH-Net's branches end in batch normalisation
    equivariant: bool = False  # whether LCFConv is equivariant to quarter turns and flips
    stride_px: int = 32  # an image's sides must be multiples of this

    @property
    def bands(self) -> int:
        """The channels of the network's input: RGB, or the RGB of two dates."""
        return 6 if self.network == "change" else 3

    def zoom_for(self, gsd_m: float) -> float:
        """Return the factor by which to resize imagery whose pixels are `gsd_m` wide."""
        return min(self.zoom, 1000 * gsd_m / self.gsd_mm) if self.gsd_mm else self.zoom


def build(card: Card) -> Any:
    """Build the untrained network that a card describes."""
    if card.network == "tracer":
        from crackgeo.ml.networks.tracer import Tracer

        return Tracer()
    if card.network == "change":
        from crackgeo.ml.networks.change import ChangeNet

        return ChangeNet()
    switches = {part: part not in card.without for part in PARTS[card.network]}
    if card.network == "vcdh":
        from crackgeo.ml.networks.vcdh import VCDHNet

        return VCDHNet(len(card.classes), normalised=card.normalised, **switches)
    from crackgeo.ml.networks.lcfnet import LCFNet

    return LCFNet(len(card.classes), card.harmonics, equivariant=card.equivariant, **switches)


def read_card(path: Path, trusted: bool = False) -> Card:
    """Read the card of a weights file, or make one up from an Ultralytics .pt."""
    if path.suffix == ".pt":
        model = load(path, trusted)
        return Card(
            "ultralytics",
            model.classes,
            0.25,
            zoom=1.0,
            oriented=model.oriented,
            stride_px=model.stride_px,
        )
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as weights:
            return Card(**json.loads(weights.metadata()["crackgeo"]))
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a model. Name the output of 'crackgeo train', or an Ultralytics .pt."
        ) from error


def load(path: Path, trusted: bool = False) -> Any:
    """Load a network, ready for inference. A `trusted` .pt may run code as it loads."""
    if path.suffix == ".pt":
        from crackgeo.ml.networks.foreign import ForeignModel

        return ForeignModel(path, trusted).eval()
    from safetensors.torch import load_file

    network = build(read_card(path))
    network.load_state_dict(load_file(path))
    return network.eval()


def save(state: State, card: Card, path: Path) -> None:
    """Write a weights file, with kernels in float16 and batch statistics in their full range."""
    from safetensors.torch import save as serialise

    tensors = {name: (t.half() if t.ndim > 1 else t).contiguous() for name, t in state.items()}
    path.write_bytes(serialise(tensors, {"crackgeo": json.dumps(asdict(card))}))
