"""Train on a user's own labels, and say whether it helped."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import cv2
import torch
from dask.system import CPU_COUNT

from crackgeo.catalog.sites import Surface
from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically, short_digest
from crackgeo.detect.runtime import DETECTORS, Models, Weights
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.datasets.moving import QUARTER_TURNED
from crackgeo.ml.datasets.tiles import as_tiles
from crackgeo.ml.evaluation.photos import headline, score_photos
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.weights import PARTS, Card
from crackgeo.ml.training.loop import train, trained
from crackgeo.ml.training.mask_boxes import MaskBoxes
from crackgeo.ml.training.photo_boxes import PhotoBoxes
from crackgeo.ml.training.recipes import PRESETS, RECIPES, Recipe

HELD_OUT_FOLDERS = {"val", "valid", "validation", "test"}
HELD_OUT_EVERY = 8
MAX_HELD_OUT = 300
MIN_STEPS = 200


@dataclass(frozen=True)
class Request:
    surface: Surface
    start: Models
    from_scratch: bool = False
    preset: str = "fine-tune"
    epochs: int | None = None
    without: tuple[str, ...] = ()
    harmonics: int | None = None


def split(examples: Iterable[Example]) -> tuple[list[Example], list[Example]]:
    """Tiles to learn from, and tiles held out: a val/ folder's, or else every eighth photo's."""
    tiles = [tile for example in examples for tile in as_tiles(example)]
    held = {
        t.name for t in tiles if HELD_OUT_FOLDERS & set(PurePosixPath(t.name.lower()).parts[1:])
    }
    names = sorted({tile.name for tile in tiles}, key=lambda name: zlib.crc32(name.encode()))
    if len(held) in (0, len(names)):
        held = set(names[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY])
    learnt, kept = [t for t in tiles if t.name not in held], [t for t in tiles if t.name in held]
    return learnt, kept[:: len(kept) // MAX_HELD_OUT + 1]


def detector_card(request: Request, labels: set[str]) -> Card:
    """The start's classes are kept if they will do, so that its last layers can be."""
    network, start = DETECTORS[request.surface], request.start.detector.card
    card = start if start.network == network else RECIPES[network].card
    for part in set(request.without) - set(PARTS[network]):
        raise InputError(
            f"{network} has no part '{part}'. Choose from {', '.join(PARTS[network])}."
        )
    labels = labels | {QUARTER_TURNED[label] for label in labels & QUARTER_TURNED.keys()}
    return replace(
        card,
        classes=start.classes if labels <= set(start.classes) else sorted(labels),
        zoom=PRESETS[request.preset].zoom or card.zoom,
        without=sorted(request.without) or card.without,
        harmonics=card.harmonics if request.harmonics is None else request.harmonics,
    )


def lessons(request: Request, tiles: list[Example]) -> Iterator[tuple[Recipe, list[Example]]]:
    """Masks teach the tracer, and boxes the detector. On a slope, boxes can be fitted to masks."""
    masked = [replace(tile, kind="own") for tile in tiles if tile.mask_png]
    boxed = [tile for tile in tiles if tile.boxes is not None]
    labels = {box.label for tile in boxed for box in tile.boxes or []}
    if not masked and not labels:
        raise InputError("The photos to learn from have no labels in them. Label some cracks.")

    def recipe(base: Recipe, preset_name: str, count: int) -> Recipe:
        preset = PRESETS[preset_name]
        steps = math.ceil((request.epochs or preset.epochs) * count / preset.crops.per_batch)
        steps = steps if request.epochs else max(steps, MIN_STEPS)
        crops = base.crops if preset_name == "fine-tune" else preset.crops
        return Recipe(base.card, base.sampler, crops, steps, preset.learning_rate, preset.optimiser)

    if masked:
        yield recipe(RECIPES["tracer"], "fine-tune", len(masked)), masked
    if labels or request.surface == "slope":
        base = replace(
            RECIPES[DETECTORS[request.surface]],
            card=detector_card(request, labels or {"crack"}),
            sampler=PhotoBoxes if labels else MaskBoxes,
        )
        examples = boxed if labels else masked
        yield recipe(base, request.preset, len(examples)), examples


def train_own(examples: Iterable[Example], output: Path, request: Request, minutes: float) -> str:
    """Write weights to `output`. The same call goes on from where a killed one had got to."""
    cv2.setNumThreads(1)
    torch.set_num_threads(CPU_COUNT)  # Ultralytics asks for one
    tiles, held_out = split(examples)
    models = request.start
    for recipe, some in lessons(request, tiles):
        role = "tracer" if recipe.card.network == "tracer" else "detector"
        start: Weights = getattr(models, role)
        contents = [(zlib.crc32(e.encoded + e.mask_png), e.boxes) for e in some]
        key = short_digest(recipe, request.from_scratch or start.digest, *contents)
        target = output / f"{recipe.card.network}.safetensors"
        checkpoint = output / ".training" / f"{recipe.card.network}-{key}.pt"
        if target.exists() and not checkpoint.exists():
            raise InputError(f"{target} is from other data or settings. Choose another --output.")
        state = {} if request.from_scratch else weights.load(start.path, start.trusted).state_dict()
        if not train(recipe, some, checkpoint, state, "cuda" if models.cuda else "cpu", minutes):
            return "Paused. Run the same command to go on."
        with atomically(target) as draft:
            weights.save(*trained(checkpoint), draft)
        models = replace(models, **{role: Weights.at(target)})  # type: ignore[arg-type]
    lines = [f"The weights are in {output}. Name that folder as a site's 'model'."]
    for when, one in (("Before", request.start), ("After", models)) if held_out else ():
        scores = score_photos(held_out, one, [])["clean"]
        lines.append(f"{when}, on {len(held_out)} held-out images: {headline(scores)}")
    return "\n".join(lines)
