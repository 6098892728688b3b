"""Load each network once per process: OpenVINO on a CPU, PyTorch on CUDA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock

from filelock import FileLock
from platformdirs import user_cache_path

from crackgeo.arrays import Array
from crackgeo.catalog.sites import Surface
from crackgeo.errors import InputError
from crackgeo.files import file_digest, short_digest
from crackgeo.models.weights import SHIPPED, Card, read_card

Network = Callable[[Array], list[Array]]
DETECTORS = {"pavement": "vcdh", "slope": "lcfnet"}


@dataclass(frozen=True)
class Weights:
    path: Path
    digest: str
    card: Card

    @classmethod
    def at(cls, path: Path) -> "Weights":
        return cls(path, file_digest(path), read_card(path))


@dataclass(frozen=True)
class Models:
    """Which networks to run, and where. It is small enough to travel with every task."""

    tracer: Weights
    detector: Weights
    cuda: bool = False
    threads: int = 1

    @classmethod
    def find(cls, surface: Surface, own: Path | None = None) -> "Models":
        """Files in the folder `own` take the place of the shipped ones with the same names."""
        names = [f"{network}.safetensors" for network in ("tracer", DETECTORS[surface])]
        found = [own / name for name in names if own and (own / name).is_file()]
        if own and not found:
            raise InputError(
                f"{own} holds neither {' nor '.join(names)}. Export your weights there."
            )
        paths = {path.name: path for path in (*(SHIPPED / name for name in names), *found)}
        tracer, detector = map(Weights.at, paths.values())
        return cls(tracer, detector)

    @property
    def name(self) -> str:
        return " + ".join(f"{w.card.network} {w.digest[:8]}" for w in (self.detector, self.tracer))

    def network(self, weights: Weights, from_drone: bool = True) -> Network:
        return load(weights.path, weights.digest, from_drone, self.cuda, self.threads)


@lru_cache(maxsize=6)
def load(path: Path, digest: str, from_drone: bool, cuda: bool, threads: int) -> Network:
    if cuda:
        from crackgeo.models.inference import in_torch

        return in_torch(path, from_drone, "cuda")

    import openvino

    # Converting takes seconds and needs torch, so the result is kept for every later run.
    key = short_digest(digest, from_drone, version("openvino"), version("crackgeo"))
    xml = user_cache_path("crackgeo", ensure_exists=True) / f"{path.stem}-{key}.xml"
    with FileLock(xml.with_suffix(".lock")):
        if not xml.exists():
            from crackgeo.models.inference import export_to_openvino

            export_to_openvino(path, from_drone, xml)
    # Pinned, every worker would choose the same core.
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(xml, "CPU", settings).create_infer_request()
    busy = Lock()  # a cluster that we did not start may run several tasks per process

    def run(pixels: Array) -> list[Array]:
        with busy:
            return list(request.infer([pixels], share_inputs=True).to_tuple())

    return run
