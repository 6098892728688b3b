"""python -m crackgeo.training: pack the data, fit a network, self-label, and export weights."""

import argparse
import math
from itertools import chain
from pathlib import Path

import cv2
import torch

from crackgeo.models import weights
from crackgeo.training import sources
from crackgeo.training.loop import Schedule, averaged_weights, train
from crackgeo.training.recipes import RECIPES
from crackgeo.training.self_labels import self_labelled
from crackgeo.training.shards import read_shards, write_shards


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
    recipe = RECIPES[options.network]
    both = chain(read_shards(options.shards, "train"), read_shards(options.shards, "self-labelled"))
    examples = list({example.name: example for example in both}.values())
    torch.manual_seed(0)
    network = weights.build(recipe.card)
    if options.start:
        network.load_state_dict(averaged_weights(options.start))
    cv2.setNumThreads(1)
    torch.set_num_threads(options.threads)
    usual = recipe.schedule
    schedule = Schedule(options.steps or usual.steps, options.rate or usual.learning_rate)
    sampler = recipe.sampler(examples, options.batch, recipe.side_px)
    finished = train(network, sampler, schedule, options.checkpoint, options.minutes)
    print("Finished." if finished else "Paused: run the same command to go on.")


def label(options: argparse.Namespace) -> None:
    """Give the boxed photos masks, from a tracer's checkpoint."""
    tracer = weights.build(RECIPES["tracer"].card)
    tracer.load_state_dict(averaged_weights(options.checkpoint))
    tracer.to("cuda" if torch.cuda.is_available() else "cpu", memory_format=torch.channels_last)
    examples = self_labelled(tracer, read_shards(options.shards, "train"))
    write_shards(examples, options.shards / "self-labelled")


def export(options: argparse.Namespace) -> None:
    """Turn a checkpoint into a weights file."""
    path = options.folder / f"{options.network}.safetensors"
    weights.save(averaged_weights(options.checkpoint), RECIPES[options.network].card, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    packing, fitting, labelling, exporting = parsers = [
        commands.add_parser(action.__name__, help=action.__doc__)
        for action in (pack, fit, label, export)
    ]
    for command, action in zip(parsers, (pack, fit, label, export), strict=True):
        command.set_defaults(action=action)
    for command in (fitting, exporting):
        command.add_argument("network", choices=RECIPES)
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
    fitting.add_argument("--batch", type=int, default=16)
    fitting.add_argument("--minutes", type=float, default=math.inf, help="pause after this long")
    fitting.add_argument("--start", type=Path, help="a checkpoint to take the first weights from")
    fitting.add_argument("--threads", type=int, default=torch.get_num_threads())
    exporting.add_argument("--folder", type=Path, default=weights.SHIPPED)
    options = parser.parse_args()
    options.action(options)


if __name__ == "__main__":
    main()
