"""Name the checkpoint of a training run, so that the same command finds it again."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path

from crackgeo.core.files import short_digest
from crackgeo.detect.runtime import Weights
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks.weights import SHIPPED
from crackgeo.ml.training.loop import read_checkpoint
from crackgeo.ml.training.recipes import Recipe

FOLDER = ".training"
# Version 0.1.0 named a checkpoint by the digest of its start, and by a printout of its recipe.
SHIPPED_IN_0_1 = {
    "lcfnet": "ef1694bcfda54f3c662f7ab22c1db6afbcc9fb511ed25dcdca861e2d9784dc85",
    "tracer": "ab263bbb42b84a04bc3a3dcd9173e2f935c5a5ab120a259d74e34fac9c843df9",
    "vcdh": "b8496e90a7b92655ef709df2e523852ea2ae59076c211068ea94a17916031390",
}
CARD_IN_0_1 = (
    "network",
    "classes",
    "threshold",
    "zoom",
    "gsd_mm",
    "without",
    "harmonics",
    "oriented",
)
SAMPLERS_IN_0_1 = {
    "TracerCrops": "crackgeo.training.tracer_crops.TracerCrops",
    "PhotoBoxes": "crackgeo.training.photo_boxes.PhotoBoxes",
    "MaskBoxes": "crackgeo.training.mask_boxes.MaskBoxes",
}


def checkpoint_path(
    output: Path, network: str, settings: object, start: Weights | None, examples: list[Example]
) -> Path:
    """Return a path that depends only on what the user gave: settings, own weights and labels.

    Which weights ship is left out, so that a paused run survives an upgrade. `settings` must be
    JSON, and `start` is None for a run from scratch.
    """
    origin = start and ("shipped" if start.path.parent == SHIPPED else start.digest)
    labels = [
        (zlib.crc32(one.encoded + one.mask_png), [(b.label, b.outline_px.tolist()) for b in boxes])
        for one in examples
        for boxes in [one.boxes or []]
    ]
    key = short_digest(json.dumps([settings, origin, labels], sort_keys=True))
    return output / FOLDER / f"{network}-{key}.pt"


def find_old_checkpoint(
    output: Path, recipe: Recipe, start: Weights | None, examples: list[Example]
) -> Path | None:
    """Return the checkpoint that version 0.1.0 left for the same command, if there is one."""
    network, origin = recipe.card.network, "True"
    if network not in SHIPPED_IN_0_1:
        return None
    if start:
        origin = SHIPPED_IN_0_1[network] if start.path.parent == SHIPPED else start.digest
    contents = [(zlib.crc32(one.encoded + one.mask_png), one.boxes) for one in examples]
    for path in (output / FOLDER).glob(f"{network}-*.pt"):
        # That version chose the classes differently, and they follow from the labels anyway.
        fields = asdict(recipe.card) | {"classes": read_checkpoint(path)[1].classes}
        card = ", ".join(f"{name}={fields[name]!r}" for name in CARD_IN_0_1)
        printout = (
            f"Recipe(card=Card({card}), "
            f"sampler=<class '{SAMPLERS_IN_0_1[recipe.sampler.__name__]}'>, crops={recipe.crops}, "
            f"steps={recipe.steps}, learning_rate={recipe.learning_rate}, "
            f"optimiser={recipe.optimiser!r})"
        )
        if path.stem == f"{network}-{short_digest(printout, origin, *contents)}":
            return path
    return None
