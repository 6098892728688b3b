"""Load a network, and keep it until told otherwise: OpenVINO on a CPU, PyTorch on CUDA."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from crackgeo.catalog.sites import Surface
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.files import file_digest, short_digest
from crackgeo.ml.networks.weights import SHIPPED, Card, read_card

Network = Callable[[Array], list[Array]]
DETECTORS = {"pavement": "vcdh", "slope": "lcfnet"}
LARGE_PX = 700


@dataclass(frozen=True)
class Weights:
    path: Path
    digest: str
    card: Card = field(compare=False)
    trusted: bool = False  # whether a .pt may be unpickled in full

    @classmethod
    def at(cls, path: Path, trusted: bool = False) -> "Weights":
        return cls(path, file_digest(path), read_card(path, trusted), trusted)


@dataclass(frozen=True)
class Models:
    """Which networks to run, and where. It is small enough to travel with every task."""

    tracer: Weights
    detector: Weights
    surface: Surface
    cuda: bool = False
    threads: int = 1
    exported: bool = True  # else the CPU runs PyTorch in float32, which is the reference

    @classmethod
    def find(cls, surface: Surface, own: Path | None = None, trusted: bool = False) -> "Models":
        """`own` is a weights file, or a folder of them. The shipped ones make up the rest."""
        names = [f"{network}.safetensors" for network in ("tracer", DETECTORS[surface])]
        found = [own / name for name in names if own and (own / name).is_file()]
        if own and own.is_file():
            found = [own]
        elif own and not found:
            raise InputError(
                f"{own} is not a model for a {surface}. Name an Ultralytics .pt, or a folder "
                f"with {' or '.join(names)} from 'crackgeo train'."
            )
        every = (Weights.at(path, trusted) for path in (*(SHIPPED / n for n in names), *found))
        tracer, detector = {one.card.network == "tracer": one for one in every}.values()
        return cls(tracer, detector, surface)

    @property
    def name(self) -> str:
        return " + ".join(f"{w.card.network} {w.digest[:8]}" for w in (self.detector, self.tracer))

    def network(self, weights: Weights, view: str | None = "drone") -> Network:
        return load(weights, view, self.cuda, self.threads, self.exported)


@lru_cache(maxsize=6)
def load(weights: Weights, view: str | None, cuda: bool, threads: int, exported: bool) -> Network:
    path, digest = weights.path, weights.digest
    if cuda or not exported:
        from crackgeo.ml.networks.inference import in_torch

        return in_torch(path, weights.trusted, view, "cuda" if cuda else "cpu")

    import openvino

    # Converting takes seconds and needs torch, so the result is kept for every later run.
    key = short_digest(digest, view, version("openvino"), version("crackgeo"))
    xml = user_cache_path("crackgeo", ensure_exists=True) / f"{path.stem}-{key}.xml"
    with FileLock(xml.with_suffix(".lock")):
        if not xml.exists():
            from crackgeo.ml.networks.inference import export_to_openvino

            export_to_openvino(path, weights.trusted, view, xml)
    # Pinned, every worker would choose the same core.
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    busy = Lock()  # a cluster that we did not start may run several tasks per process

    @lru_cache(maxsize=3)  # each holds about 100 MB
    def request(shape: tuple[int, ...] | None) -> Any:
        model = openvino.Core().read_model(xml)
        if shape:
            model.reshape(shape)
        return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def run(pixels: Array) -> list[Array]:
        # Whole patches are large squares, and a network compiled for a size is an eighth faster.
        shape = pixels.shape if pixels.shape[1] == pixels.shape[2] >= LARGE_PX else None
        with busy:
            return list(request(shape).infer([pixels], share_inputs=True).to_tuple())

    return run


def unload() -> None:
    load.cache_clear()
