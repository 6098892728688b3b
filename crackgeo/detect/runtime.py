"""Choose the networks to run, and load them: with OpenVINO on a CPU, or PyTorch on CUDA."""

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
    """A weights file, with the digest of its contents and its card."""

    path: Path
    digest: str
    card: Card = field(compare=False)
    trusted: bool = False  # whether a .pt may be unpickled in full

    @classmethod
    def at(cls, path: Path, trusted: bool = False) -> "Weights":
        """Describe the file at `path`."""
        return cls(path, file_digest(path), read_card(path, trusted), trusted)

    @classmethod
    def shipped(cls, network: str) -> "Weights":
        """Describe the file that ships with crackgeo for a network, such as `vcdh`."""
        return cls.at(SHIPPED / f"{network}.safetensors")

    @property
    def role(self) -> str:
        """The field of `Models` that these weights can fill."""
        return self.card.network if self.card.network in ("tracer", "change") else "detector"


@dataclass(frozen=True)
class Models:
    """Which networks to run, and where. It is small enough to travel with every task."""

    tracer: Weights
    detector: Weights
    change: Weights
    surface: Surface
    cuda: bool = False
    threads: int = 1  # for OpenVINO, where 0 means every core
    exported: bool = True  # else the CPU runs PyTorch in float32, which is the reference

    @classmethod
    def find(cls, surface: Surface, own: Path | None = None, trusted: bool = False) -> "Models":
        """Choose the networks for a surface.

        `own` is a user's weights file, or a folder of them. Any network that it lacks is the
        shipped one.
        """
        networks = ("tracer", DETECTORS[surface], "change")
        if own and own.is_file():
            given = [own]
        else:
            names = [f"{network}.safetensors" for network in networks]
            given = [own / name for name in names if own and (own / name).is_file()]
            if own and not given:
                raise InputError(
                    f"{own} is not a model for a {surface}. Name an Ultralytics .pt, or a folder "
                    f"with {' or '.join(names)} from 'crackgeo train'."
                )
        every = [*map(Weights.shipped, networks), *(Weights.at(path, trusted) for path in given)]
        by_role = {weights.role: weights for weights in every}
        return cls(by_role["tracer"], by_role["detector"], by_role["change"], surface)

    @property
    def name(self) -> str:
        """The networks that detect, and their digests, as recorded with each survey."""
        return " + ".join(f"{w.card.network} {w.digest[:8]}" for w in (self.detector, self.tracer))

    @property
    def crack_threshold(self) -> float:
        """The tracer's probability above which a pixel is taken for crack."""
        return self.tracer.card.threshold

    def network(self, weights: Weights, view: str | None = "drone") -> Network:
        """Load one of the networks. A detector without a `view` guesses each image's."""
        return load(weights, view, self.cuda, self.threads, self.exported)


@lru_cache(maxsize=6)
def load(weights: Weights, view: str | None, cuda: bool, threads: int, exported: bool) -> Network:
    """Load a network as a function from pixels to outputs, and keep it until `unload`."""
    path, digest = weights.path, weights.digest
    if cuda or not exported:
        from crackgeo.ml.networks.inference import load_in_torch

        return load_in_torch(path, weights.trusted, view, "cuda" if cuda else "cpu", half=cuda)

    import openvino

    # Converting takes seconds and needs torch, so the result is kept for every later run.
    key = short_digest(digest, view, version("openvino"), version("crackgeo"))
    xml = user_cache_path("crackgeo", ensure_exists=True) / f"{path.stem}-{key}.xml"
    with FileLock(xml.with_suffix(".lock")):
        if not xml.exists():
            from crackgeo.ml.networks.export import export_to_openvino
            from crackgeo.ml.networks.inference import Inference

            export_to_openvino(Inference(path, weights.trusted, view), xml)
    busy = Lock()  # a cluster that we did not start may run several tasks per process

    @lru_cache(maxsize=3)  # each holds about 100 MB
    def request(shape: tuple[int, ...] | None) -> Any:
        core = openvino.Core()
        model = core.read_model(xml)
        if shape:
            model.reshape(shape)
        return core.compile_model(model, "CPU", cpu_settings(core, threads)).create_infer_request()

    def run(pixels: Array) -> list[Array]:
        # Whole patches are large squares, and a network compiled for a size is an eighth faster.
        shape = pixels.shape if pixels.shape[1] == pixels.shape[2] >= LARGE_PX else None
        with busy:
            return list(request(shape).infer([pixels], share_inputs=True).to_tuple())

    return run


def cpu_settings(core: Any, threads: int) -> dict[str, object]:
    """Return the settings with which an OpenVINO `core` should compile a network for the CPU."""
    usual = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return {
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # pinned, every worker would choose the same core
        # ARM defaults to float16, whose range is too small for some detectors' weights.
        "INFERENCE_PRECISION_HINT": "f32" if usual == "f16" else usual,
    }


def unload() -> None:
    """Free the memory of every network that this process has loaded."""
    load.cache_clear()
