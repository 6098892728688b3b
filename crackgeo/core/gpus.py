"""Find the CUDA GPUs of this machine that PyTorch can compute on."""

import os
import shutil
import subprocess
import sys
from functools import cache
from typing import Literal

from crackgeo.core.errors import ClusterError

Device = Literal["auto", "cpu", "cuda"]

# PyTorch also counts cards that are too old or too new for its build or for the driver, so each
# card has to do a sum. This runs in a process of its own, which gives the cards' memory back.
PRINT_USABLE_GPUS = """
import contextlib, torch
for number in range(torch.cuda.device_count()):
    with contextlib.suppress(RuntimeError):
        (torch.ones(1, device=f"cuda:{number}") + 1).item()
        print(number)
"""


@cache
def usable_gpus(visible: str | None) -> list[str]:
    """Return the ids of the GPUs that work. `visible` is the value of CUDA_VISIBLE_DEVICES."""
    command = [sys.executable, "-P", "-c", PRINT_USABLE_GPUS]
    numbers = subprocess.run(command, capture_output=True, text=True).stdout.split()
    return [visible.split(",")[int(number)] for number in numbers] if visible else numbers


def local_gpus(device: Device) -> list[str]:
    """Return the ids of the GPUs to use for `device`, as CUDA_VISIBLE_DEVICES takes them.

    PyTorch is slow to import, so "auto" asks it only on a machine that has NVIDIA's driver.
    """
    if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
        return []
    gpus = usable_gpus(os.environ.get("CUDA_VISIBLE_DEVICES"))
    if device == "cuda" and not gpus:
        raise ClusterError(
            "PyTorch finds no CUDA GPU here that it can use. Use --device cpu, or install a CUDA "
            "build of PyTorch that suits the card and its driver."
        )
    return gpus
