"""One resumable training loop for every network."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel

from crackgeo.arrays import Array
from crackgeo.training.optimiser import optimisers

Sampler = Callable[[np.random.Generator, float], dict[str, Array]]
"""Draws a batch, given the share of the training that is done. `img` is uint8, channels last."""

SAVE_EVERY_S = 60
WARM_UP_SHARE = 0.02


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float

    def rate_at(self, step: int) -> float:
        done = step / self.steps
        return self.learning_rate * min((done + 1e-4) / WARM_UP_SHARE, 1.0, 0.02 + 1.6 * (1 - done))


def averaged_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)["average"]
    return {
        key.removeprefix("module."): value for key, value in state.items() if key != "n_averaged"
    }


def blend(average: list[torch.Tensor], latest: list[torch.Tensor], seen: Any) -> None:
    if average[0].is_floating_point():
        torch._foreach_lerp_(average, latest, max(0.003, 9 / (int(seen) + 10)))


def train(
    model: Any, sample: Sampler, schedule: Schedule, checkpoint: Path, minutes: float = math.inf
) -> bool:
    """Go on from `checkpoint` for at most `minutes`, and say whether the schedule is finished."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    in_bfloat16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    model.to(device, memory_format=torch.channels_last).train()
    steppers = optimisers(model)
    average = AveragedModel(model, multi_avg_fn=blend, use_buffers=True)  # type: ignore[arg-type]
    parts = {"model": model, "average": average, **steppers}
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    rng, losses = np.random.default_rng(step), []
    saved_at = time.monotonic()
    deadline = saved_at + 60 * minutes
    while step < schedule.steps:
        arrays = sample(rng, step / schedule.steps)
        batch = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        batch["img"] = batch["img"].permute(0, 3, 1, 2) / 255
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
            loss = model.training_loss(batch)
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        for stepper in steppers.values():
            stepper.param_groups[0]["lr"] = schedule.rate_at(step)
            stepper.step()
        average.update_parameters(model)
        step += 1
        losses.append(loss.item())

        now = time.monotonic()
        if now > min(saved_at + SAVE_EVERY_S, deadline) or step == schedule.steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step, **state}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            print(f"step {step} of {schedule.steps}: loss {np.mean(losses):.3f}", flush=True)
            saved_at, losses = now, []
            if now > deadline:
                break
    return step >= schedule.steps
