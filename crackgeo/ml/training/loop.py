"""One resumable training loop for every network."""

import math
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel

from crackgeo.core.files import atomically
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks import weights
from crackgeo.ml.networks.weights import Card, State
from crackgeo.ml.training.optimiser import optimisers
from crackgeo.ml.training.recipes import Recipe
from crackgeo.ml.training.retention import Retention

SAVE_EVERY_S = 30


def read_checkpoint(checkpoint: Path) -> tuple[State, Card]:
    """Return a checkpoint's card and its averaged weights, which beat those of the last step."""
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    del saved["average"]["n_averaged"]
    state = {name.removeprefix("module."): value for name, value in saved["average"].items()}
    return state, Card(**saved["card"])


def update_average(average: list[torch.Tensor], latest: list[torch.Tensor], seen: Any) -> None:
    """Move the running average towards the latest weights, by less the more it has `seen`."""
    if average[0].is_floating_point():
        share = max(0.003, 9 / (int(seen) + 10))
        for mean, value in zip(average, latest, strict=True):
            mean.lerp_(value, share)


def build_from(card: Card, start: State) -> Any:
    """Build a network, and give it every tensor of `start` that fits: ours, or a plain YOLO's."""
    torch.manual_seed(0)
    network = weights.build(card)
    own = network.state_dict()
    for name, tensor in own.items():
        for source in name, getattr(network, "plain_name", str)(name):
            if source in start and start[source].shape == tensor.shape:
                own[name] = start[source]
                break
    network.load_state_dict(own)
    return network


def train(
    recipe: Recipe,
    examples: list[Example],
    checkpoint: Path,
    start: State,
    device: str,
    minutes: float = math.inf,
) -> bool:
    """Train for at most `minutes`, and return whether the recipe is finished.

    If `checkpoint` exists the run goes on from it, and otherwise it begins with the tensors of
    `start`. The checkpoint is saved every half minute.
    """
    in_bfloat16 = device == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    saved = torch.load(checkpoint, device, weights_only=True) if checkpoint.exists() else None
    if saved:  # it may be from a version that built other blocks
        recipe = replace(recipe, card=Card(**saved["card"]))
    model = build_from(recipe.card, start).to(device, memory_format=torch.channels_last).train()
    retention = None
    if recipe.kept_classes is not None:
        retention = Retention(model, recipe.card.classes, recipe.kept_classes)
    steppers = optimisers(model, recipe.optimiser)
    average = AveragedModel(model, multi_avg_fn=update_average, use_buffers=True)  # type: ignore[arg-type]
    parts = {"model": model, "average": average, **steppers}
    if retention:
        parts["retention"] = retention
    step = 0
    if saved:
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    sample = recipe.sampler(examples, recipe.card, recipe.crops)
    gain = recipe.crops.per_batch if recipe.optimiser == "sgd" else 1  # its rate is for a sum
    rng, losses = np.random.default_rng(step), []
    saved_at = time.monotonic()
    deadline = saved_at + 60 * minutes
    while step < recipe.steps:
        arrays = sample(rng, step / recipe.steps)
        batch = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        batch["img"] = batch["img"].permute(0, 3, 1, 2) / 255
        with torch.autocast(device, torch.bfloat16, enabled=in_bfloat16):
            loss = retention(model, batch) if retention else model.training_loss(batch)
        model.zero_grad()
        (gain * loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        for stepper in steppers.values():
            for group in stepper.param_groups:
                group["lr"] = recipe.rate_at(step / recipe.steps)
            stepper.step()
        average.update_parameters(model)
        step += 1
        losses.append(loss.item())

        now = time.monotonic()
        if now > min(saved_at + SAVE_EVERY_S, deadline) or step == recipe.steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            with atomically(checkpoint) as draft, draft.open("wb") as file:
                torch.save({"step": step, "card": asdict(recipe.card), **state}, file)
            left = (recipe.steps - step) * (now - saved_at) / len(losses) / 60
            print(
                f"{recipe.card.network}: step {step} of {recipe.steps}, "
                f"loss {np.mean(losses):.3f}, {left:.0f} min to go",
                flush=True,
            )
            saved_at, losses = now, []
            if now > deadline:
                break
    return step >= recipe.steps
