"""`python -m crackgeo.training`: how the shipped weights are made. It needs no GIS library."""

import math
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import cv2
import torch
import typer
from typer.core import TyperCommand

from crackgeo.ml.datasets.shards import read_shards, write_shards
from crackgeo.ml.networks import weights
from crackgeo.ml.simulation.pairs.differences import FAMILIES
from crackgeo.ml.training import change_sources, sources
from crackgeo.ml.training.loop import build_from, read_checkpoint, train
from crackgeo.ml.training.recipes import RECIPES
from crackgeo.ml.training.self_labels import label_photos

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHARDS = Path("shards")
Shards = Annotated[Path, typer.Option(help="The folder of shards.")]
app = typer.Typer(help="Make the shipped weights.", no_args_is_help=True, add_completion=False)


class ListCommand(TyperCommand):
    """A command whose list options take several values after one flag, as `--soil *.jpg` gives."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        list_flags = {flag for option in self.params if option.multiple for flag in option.opts}
        spread: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = word
            elif flag in list_flags and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


@app.command(cls=ListCommand)
def pack(
    rdd2022: Annotated[list[Path], typer.Option(help="RDD2022's folders.")],
    split: Annotated[Path, typer.Option(help="A CSV of image, view and split.")],
    masked: Annotated[Path, typer.Option(help="A folder with images/ and masks/.")],
    soil: Annotated[list[Path], typer.Option(help="Photos of bare ground.")],
    shards: Shards = SHARDS,
) -> None:
    """Write the public data sets as shards."""
    for part in ("train", "val", "test"):
        examples = sources.rdd2022(rdd2022, split, part)
        if part == "train":
            examples = chain(examples, sources.masked_photos(masked), sources.soil_tiles(soil))
        write_shards(examples, shards / part)


@app.command(cls=ListCommand)
def pack_change(
    close_ups: Annotated[list[Path], typer.Option(help="Folders of photos with polygons.")],
    plants: Annotated[list[Path], typer.Option(help="Photos of grass and trees.")],
    overlapping: Annotated[list[Path], typer.Option(help="Photos, each overlapping the next.")],
    shards: Shards = SHARDS,
) -> None:
    """Write the further shards that the change network learns from."""
    examples = chain(
        *map(change_sources.close_ups, close_ups),
        sources.soil_tiles(plants),
        change_sources.overlapping_pairs(overlapping),
    )
    write_shards(examples, shards / "change")


@app.command(cls=ListCommand)
def fit(
    network: Annotated[str, typer.Argument(help=f"One of {', '.join(RECIPES)}.")],
    checkpoint: Path,
    shards: Shards = SHARDS,
    steps: Annotated[int | None, typer.Option(help="Default: the recipe's.")] = None,
    rate: Annotated[float | None, typer.Option(help="The highest learning rate.")] = None,
    side: Annotated[int | None, typer.Option(help="A crop's side, in pixels.")] = None,
    zoom: Annotated[float | None, typer.Option(help="How much photos are resized.")] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="The parts or look-alikes to leave out.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="Pause after this long.")] = math.inf,
    start: Annotated[Path | None, typer.Option(help="A checkpoint or weights file.")] = None,
    threads: Annotated[int | None, typer.Option(help="Default: PyTorch's.")] = None,
) -> None:
    """Train a network, or go on from its checkpoint."""
    if network not in RECIPES:
        raise typer.BadParameter(f"Choose a network from {', '.join(RECIPES)}.")
    if unknown := set(without or []) - set({**weights.PARTS, "change": FAMILIES}.get(network, ())):
        raise typer.BadParameter(f"{network} has no part '{min(unknown)}'.")
    usual = RECIPES[network]
    recipe = replace(
        usual,
        card=replace(usual.card, without=without or [], zoom=zoom or usual.card.zoom),
        crops=replace(usual.crops, side_px=side or usual.crops.side_px),
        steps=steps or usual.steps,
        learning_rate=rate or usual.learning_rate,
    )
    both = chain(read_shards(shards, "train"), read_shards(shards, "self-labelled"))
    if network == "change":
        both = chain(both, read_shards(shards, "change"))
    examples = list({example.name: example for example in both}.values())  # the later one wins
    cv2.setNumThreads(1)
    torch.set_num_threads(threads or torch.get_num_threads())
    finished = train(recipe, examples, checkpoint, read_start(start), DEVICE, minutes)
    print("Finished." if finished else "Paused. Run the same command to go on.")


def read_start(path: Path | None) -> weights.State:
    """Return the tensors of a weights file or a checkpoint, or none to start at random."""
    if path is None:
        return {}
    return (
        weights.load(path).state_dict()
        if path.suffix == ".safetensors"
        else read_checkpoint(path)[0]
    )


@app.command()
def label(checkpoint: Path, shards: Shards = SHARDS) -> None:
    """Give the boxed photos masks, from a tracer's checkpoint."""
    state, card = read_checkpoint(checkpoint)
    tracer = build_from(card, state).to(DEVICE, memory_format=torch.channels_last)
    write_shards(label_photos(tracer, read_shards(shards, "train")), shards / "self-labelled")


@app.command()
def export(checkpoint: Path, folder: Path = weights.SHIPPED) -> None:
    """Turn a checkpoint into a weights file."""
    state, card = read_checkpoint(checkpoint)
    folder.mkdir(parents=True, exist_ok=True)
    weights.save(state, card, folder / f"{card.network}.safetensors")
