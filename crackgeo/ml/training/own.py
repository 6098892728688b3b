"""Train on a user's own labels, and say whether it helped."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath

import cv2
import torch
from dask.system import CPU_COUNT

from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically
from crackgeo.detect.runtime import DETECTORS, Models, Weights
from crackgeo.ml.datasets.examples import REVIEWED_PAIR, Example
from crackgeo.ml.datasets.moving import QUARTER_TURNED
from crackgeo.ml.datasets.tiles import as_tiles
from crackgeo.ml.evaluation.gain import Gain, measure_gains
from crackgeo.ml.evaluation.photos import score_photo
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.weights import PARTS, Card, State
from crackgeo.ml.training.checkpoints import checkpoint_path, find_old_checkpoint
from crackgeo.ml.training.loop import read_checkpoint, train
from crackgeo.ml.training.mask_boxes import MaskBoxes
from crackgeo.ml.training.photo_boxes import VIEWS, PhotoBoxes
from crackgeo.ml.training.recipes import PRESETS, RECIPES, Recipe
from crackgeo.ml.training.retention import left_out, with_classes

HELD_OUT_FOLDERS = {"val", "valid", "validation", "test"}
HELD_OUT_EVERY = 8
MAX_HELD_OUT = 300
MIN_STEPS = 200


@dataclass(frozen=True)
class Settings:
    """The options of `crackgeo train` that shape what is learnt."""

    from_scratch: bool = False
    preset: str = "fine-tune"
    epochs: int | None = None
    without: tuple[str, ...] = ()
    harmonics: int | None = None
    forget: bool = False


@dataclass(frozen=True)
class TrainingResult:
    """How a training run ended. Printed, it is the report of `crackgeo train`."""

    output: Path
    finished: bool  # else it is paused, and the same call goes on
    gains: list[Gain] = field(default_factory=list)  # on the held-out photos
    kept: list[str] = field(default_factory=list)  # the start's classes that no label stood for

    def __str__(self) -> str:
        if not self.finished:
            return "Paused. Run the same command to go on."
        lines = [f"The weights are in {self.output}. Name that folder as a site's 'model'."]
        if self.kept:
            lines.append(f"The detector keeps {', '.join(self.kept)}, which your labels leave out.")
        lines += map(str, self.gains)
        if not self.gains:
            lines.append(
                "No labelled photo was held out to show a gain. Put some in a val/ folder."
            )
        return "\n".join(lines)


def hold_out(examples: Iterable[Example]) -> tuple[list[Example], list[Example]]:
    """Return the tiles to learn from, and those of a val/ folder or else of every eighth photo."""
    tiles = [tile for example in examples for tile in as_tiles(example)]
    names = sorted({tile.name for tile in tiles}, key=lambda name: zlib.crc32(name.encode()))
    held = {n for n in names if HELD_OUT_FOLDERS & set(PurePosixPath(n.lower()).parts[1:])}
    if len(held) in (0, len(names)):
        held = set(names[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY])
    learnt = [tile for tile in tiles if tile.name not in held]
    held_out = [tile for tile in tiles if tile.name in held]
    return learnt, held_out[:: len(held_out) // MAX_HELD_OUT + 1]


def detector_card(settings: Settings, start: Models, labels: set[str]) -> Card:
    """Return the card of the detector to train: the start's, changed as the settings ask."""
    network, old = DETECTORS[start.surface], start.detector.card
    newest = RECIPES[network].card
    card = old if old.network == network else newest
    if settings.from_scratch:
        card = replace(card, normalised=newest.normalised, equivariant=newest.equivariant)
    if unknown := set(settings.without) - set(PARTS[network]):
        raise InputError(
            f"{network} has no part '{min(unknown)}'. Choose from {', '.join(PARTS[network])}."
        )
    return replace(
        card,
        classes=old.classes if labels <= set(old.classes) else sorted(labels),
        zoom=PRESETS[settings.preset].zoom or card.zoom,
        without=sorted(settings.without) or card.without,
        harmonics=card.harmonics if settings.harmonics is None else settings.harmonics,
    )


def make_recipe(card: Card, preset_name: str, epochs: int | None, tile_count: int) -> Recipe:
    """Return the recipe that trains a card's network under a preset."""
    preset = PRESETS[preset_name]
    crops = preset.crops[card.network]
    steps = math.ceil((epochs or preset.epochs) * tile_count / crops.per_batch)
    steps = steps if epochs else max(steps, MIN_STEPS)
    sampler = RECIPES[card.network].sampler
    return Recipe(card, sampler, crops, steps, preset.learning_rate, preset.optimiser)


def with_retention(recipe: Recipe, start: Card, labels: set[str], views: set[str]) -> Recipe:
    """Change a detector's recipe so that it keeps the classes and view that the labels leave out.

    Nothing can be kept if the network is not built as the start is.
    """
    if replace(recipe.card, classes=start.classes) != start:
        return recipe
    kept = left_out(start.classes, labels)
    has_two_views = start.network == "vcdh" and "dual" not in start.without
    if not kept and not (has_two_views and views != set(VIEWS)):
        return recipe
    classes = start.classes if labels <= set(start.classes) else [*kept, *sorted(labels)]
    return replace(recipe, card=replace(recipe.card, classes=classes), kept_classes=tuple(kept))


def plan_training(
    settings: Settings, start: Models, tiles: list[Example]
) -> Iterator[tuple[Recipe, list[Example]]]:
    """Yield a recipe and its examples for each network that the labels can teach.

    Masks teach the tracer, and boxes the detector. On a slope, boxes can be fitted to masks.
    Reviewed changes teach the change network.
    """
    if pairs := [tile for tile in tiles if tile.kind == REVIEWED_PAIR]:
        yield make_recipe(start.change.card, "fine-tune", settings.epochs, len(pairs)), pairs
        if not (tiles := [tile for tile in tiles if tile.kind != REVIEWED_PAIR]):
            return
    masked = [replace(tile, kind="own") for tile in tiles if tile.mask_png]
    boxed = [tile for tile in tiles if tile.boxes is not None]
    labels = {box.label for tile in boxed for box in tile.boxes or []}
    if not masked and not labels:
        raise InputError("The photos to learn from have no labels in them. Label some cracks.")
    if masked:
        yield make_recipe(RECIPES["tracer"].card, "fine-tune", settings.epochs, len(masked)), masked
    if not labels and start.surface != "slope":
        return
    examples, sampler = (boxed, PhotoBoxes) if labels else (masked, MaskBoxes)
    turned = {QUARTER_TURNED[label] for label in labels & QUARTER_TURNED.keys()}
    labels = (labels | turned) or {"crack"}
    card = detector_card(settings, start, labels)
    recipe = make_recipe(card, settings.preset, settings.epochs, len(examples))
    if settings.preset == "fine-tune" and not (settings.forget or settings.from_scratch):
        views = {example.kind for example in examples}
        recipe = with_retention(recipe, start.detector.card, labels, views)
    yield replace(recipe, sampler=sampler), examples


def starting_state(start: Weights | None, card: Card) -> State:
    """Return the tensors to start from, with the class layers arranged for `card`."""
    if start is None:
        return {}
    state = weights.load(start.path, start.trusted).state_dict()
    return with_classes(state, start.card.classes, card.classes)


def train_own(
    examples: Iterable[Example], output: Path, start: Models, settings: Settings, minutes: float
) -> TrainingResult:
    """Write weights to `output`. The same call goes on from where a paused or killed one was."""
    cv2.setNumThreads(1)
    torch.set_num_threads(CPU_COUNT)  # Ultralytics asks for one
    examples = list(examples)
    tiles, held_out = hold_out(one for one in examples if one.kind != REVIEWED_PAIR)
    tiles += [one for one in examples if one.kind == REVIEWED_PAIR]
    models = start
    kept: list[str] = []
    for recipe, some in plan_training(settings, start, tiles):
        network = recipe.card.network
        role = network if network in ("tracer", "change") else "detector"
        origin: Weights | None = None if settings.from_scratch else getattr(start, role)
        # The detector's options are left out of the others' names, so that they can still change.
        shaping = asdict(settings) if role == "detector" else settings.epochs
        checkpoint = checkpoint_path(output, network, shaping, origin, some)
        if not checkpoint.exists() and (old := find_old_checkpoint(output, recipe, origin, some)):
            checkpoint, recipe = old, replace(recipe, kept_classes=None)
        target = output / f"{network}.safetensors"
        if target.exists() and not checkpoint.exists():
            raise InputError(f"{target} is from other data or settings. Choose another --output.")
        state, device = starting_state(origin, recipe.card), "cuda" if start.cuda else "cpu"
        if not train(recipe, some, checkpoint, state, device, minutes):
            return TrainingResult(output, finished=False)
        with atomically(target) as draft:
            weights.save(*read_checkpoint(checkpoint), draft)
        models = replace(models, **{role: Weights.at(target)})  # type: ignore[arg-type]
        kept += recipe.kept_classes or ()
    before, after = ([score_photo(one, tile) for tile in held_out] for one in (start, models))
    return TrainingResult(output, True, measure_gains(before, after), kept)
