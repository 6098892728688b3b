"""python -m crackgeo.training: how the shipped weights are made. It runs on a bare GPU machine."""

import argparse
import math
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2
import torch

from crackgeo.ml.datasets.shards import read_shards, write_shards
from crackgeo.ml.networks import weights
from crackgeo.ml.training import sources
from crackgeo.ml.training.loop import started, train, trained
from crackgeo.ml.training.recipes import RECIPES
from crackgeo.ml.training.self_labels import self_labelled

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def pack(options: argparse.Namespace) -> None:
    """Write the public data sets as shards."""
    for split in ("train", "val", "test"):
        examples = sources.rdd2022(options.rdd2022, options.split, split)
        if split == "train":
            extra = sources.masked_photos(options.masked), sources.soil_tiles(options.soil)
            examples = chain(examples, *extra)
        write_shards(examples, options.shards / split)


def fit(options: argparse.Namespace) -> None:
    """Train a network, or go on from its checkpoint."""
    usual = RECIPES[options.network]
    recipe = replace(
        usual,
        card=replace(usual.card, without=options.without, zoom=options.zoom or usual.card.zoom),
        crops=replace(usual.crops, side_px=options.side or usual.crops.side_px),
        steps=options.steps or usual.steps,
        learning_rate=options.rate or usual.learning_rate,
    )
    both = chain(read_shards(options.shards, "train"), read_shards(options.shards, "self-labelled"))
    examples = list({example.name: example for example in both}.values())
    start = trained(options.start)[0] if options.start else {}
    cv2.setNumThreads(1)
    torch.set_num_threads(options.threads)
    finished = train(recipe, examples, options.checkpoint, start, DEVICE, options.minutes)
    print("Finished." if finished else "Paused. Run the same command to go on.")


def label(options: argparse.Namespace) -> None:
    """Give the boxed photos masks, from a tracer's checkpoint."""
    state, card = trained(options.checkpoint)
    tracer = started(card, state).to(DEVICE, memory_format=torch.channels_last)
    examples = self_labelled(tracer, read_shards(options.shards, "train"))
    write_shards(examples, options.shards / "self-labelled")


def export(options: argparse.Namespace) -> None:
    """Turn a checkpoint into a weights file."""
    state, card = trained(options.checkpoint)
    options.folder.mkdir(parents=True, exist_ok=True)
    weights.save(state, card, options.folder / f"{card.network}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    packing, fitting, labelling, exporting = parsers = [
        commands.add_parser(action.__name__, help=action.__doc__)
        for action in (pack, fit, label, export)
    ]
    for command, action in zip(parsers, (pack, fit, label, export), strict=True):
        command.set_defaults(action=action)
    fitting.add_argument("network", choices=RECIPES)
    for command in (fitting, labelling, exporting):
        command.add_argument("checkpoint", type=Path)
    for command in (packing, fitting, labelling):
        command.add_argument("--shards", type=Path, default=Path("shards"))
    packing.add_argument("--rdd2022", type=Path, nargs="+", required=True, help="folders")
    packing.add_argument("--split", type=Path, required=True, help="CSV of image, view, split")
    packing.add_argument("--masked", type=Path, required=True, help="holds images/ and masks/")
    packing.add_argument("--soil", type=Path, nargs="+", required=True, help="photos")
    fitting.add_argument("--steps", type=int)
    fitting.add_argument("--rate", type=float, help="the highest learning rate")
    fitting.add_argument("--side", type=int, help="of a crop, in pixels")
    fitting.add_argument("--zoom", type=float, help="at which the network sees photos")
    fitting.add_argument(
        "--without", nargs="+", default=[], choices=[*chain(*weights.PARTS.values())]
    )
    fitting.add_argument("--minutes", type=float, default=math.inf, help="pause after this long")
    fitting.add_argument("--start", type=Path, help="a checkpoint to take the first weights from")
    fitting.add_argument("--threads", type=int, default=torch.get_num_threads())
    exporting.add_argument("--folder", type=Path, default=weights.SHIPPED)
    options = parser.parse_args()
    options.action(options)
