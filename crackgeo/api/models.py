"""Find cracks in one raster or in plain photos, and train, score and export the networks.

PyTorch and Matplotlib take seconds to import, so only the functions that need them import them.
"""

import json
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import geopandas as gpd
import numpy as np
import shapely

from crackgeo.catalog.sites import Surface
from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.files import write_text
from crackgeo.core.orthomosaic import Orthomosaic, natural_crs
from crackgeo.core.workers import Device, InProcess, local_gpus
from crackgeo.detect import photos as plain_photos
from crackgeo.detect.patches import detect_survey
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.reading import read_labels
from crackgeo.ml.networks.weights import SHIPPED
from crackgeo.patches.rectify import rectify
from crackgeo.pipeline.intake import require_fine_enough
from crackgeo.vectorize.assemble import assemble_cracks
from crackgeo.vectorize.measures import form_of, measure_cracks
from crackgeo.vectorize.stations import select_stations, xy

if TYPE_CHECKING:
    from crackgeo.ml.evaluation.changes import HistoryEvaluation
    from crackgeo.ml.evaluation.report import Evaluation
    from crackgeo.ml.training.own import TrainingResult

PathLike: TypeAlias = str | os.PathLike[str]
Preset: TypeAlias = Literal["fine-tune", "vcdh-paper", "lcfnet-paper"]
ModelFormat: TypeAlias = Literal["onnx", "openvino"]


@dataclass(frozen=True)
class Detections:
    """What was found in one raster. Both tables are in a CRS whose unit is the metre."""

    cracks: gpd.GeoDataFrame
    """A centre line per crack, with `length_m`, `width_mm`, `width_error_mm`, `width_below_mm`,
    `max_width_mm`, `azimuth_deg` and `form`, which mean what they do in a site's `cracks` layer."""
    boxes: gpd.GeoDataFrame
    """A polygon per box of the detector, with its `label` and `score`."""


def detect_cracks(
    raster: PathLike,
    *,
    surface: Surface = "pavement",
    model: PathLike | None = None,
    trust_model: bool = False,
    device: Device = "auto",
) -> Detections:
    """Find the cracks in one georeferenced raster, as a site's first survey would.

    The work is done in this process, a patch at a time, through a temporary folder. The results
    are in the raster's own CRS if that is true to the metre, and otherwise in its UTM zone.

    `model` is a folder from `train` or an Ultralytics .pt, and the shipped networks make up
    whatever it lacks. `trust_model` lets a .pt with custom layers run its own code.
    """
    path, pool = Path(raster), InProcess(device)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name a georeferenced raster, such as a GeoTIFF.")
    models, crs = choose_models(surface, model, trust_model, device), natural_crs(path)
    source = Orthomosaic.open(path, crs)
    require_fine_enough(Survey(path.name, path, "orthomosaic", (path,)), source.grid.gsd_m)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        imagery = rectify(source, GroundField.no_shift(), None, folder, crs, pool, path.name)
        ridges, boxes = detect_survey(imagery, models, folder, pool, path.name)
    stations = assemble_cracks(ridges, boxes, imagery.grid.patch(0, 0), models)
    stations = select_stations(stations, shapely.contains_xy(imagery.footprint, *xy(stations).T))
    cracks = measure_cracks(stations.assign(z=np.nan, gsd_m=imagery.grid.gsd_m), "crack")
    cracks["form"] = [form_of(lines) for lines in cracks.geometry]
    return Detections(
        cracks.drop(columns=["crack", "surface_length_m"]).set_crs(crs),
        boxes.drop(columns="view").set_crs(crs),
    )


def detect_photos(
    photos: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    surface: Surface = "pavement",
    min_score: float | None = None,
    model: PathLike | None = None,
    trust_model: bool = False,
    device: Device = "auto",
) -> list[InputError]:
    """Find cracks in plain photos, or in folders of them, as `crackgeo detect` does.

    A mask per photo and detections.json are written to `output`. Boxes that score under
    `min_score`, by default the model's own threshold, are dropped. A photo that cannot be read
    stops no other, and its error is in the list that is returned.
    """
    models = choose_models(surface, model, trust_model, device)
    return plain_photos.detect_photos(as_paths(photos), Path(output), models, min_score)


def train(
    labels: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    surface: Surface = "pavement",
    imagery: PathLike | None = None,
    start: PathLike | None = None,
    from_scratch: bool = False,
    forget: bool = False,
    preset: Preset = "fine-tune",
    epochs: int | None = None,
    without: Sequence[str] = (),
    harmonics: int | None = None,
    minutes: float | None = None,
    trust_model: bool = False,
    device: Device = "auto",
) -> "TrainingResult":
    """Train on your own labels, and write weights to the folder `output`.

    `labels` are YOLO, VOC or mask folders, a site's reviewed GeoPackage, or lines drawn over the
    raster `imagery`. Training begins from `start`, by default the shipped weights. A detector keeps
    the classes and the view that the labels leave out, unless it may `forget` them. After `minutes`
    the run pauses, and the same call goes on. docs/models.md describes the other options.

    The result says whether the run is `finished`, and holds its `gains` on held-out photos.
    """
    from crackgeo.ml.training.own import Settings, train_own

    require_choice("preset", preset, Preset)
    models = choose_models(surface, start, trust_model, device)
    settings = Settings(from_scratch, preset, epochs, tuple(sorted(without)), harmonics, forget)
    examples = read_labels(as_paths(labels), optional_path(imagery), "reading", pairs=True)
    limit = math.inf if minutes is None else minutes
    return train_own(examples, Path(output), models, settings, limit)


def evaluate(
    labels: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    surface: Surface = "pavement",
    imagery: PathLike | None = None,
    model: PathLike | None = None,
    stress: bool = False,
    levels: int = 1,
    grad_cam: int = 0,
    pytorch: bool = False,
    trust_model: bool = False,
    device: Device = "auto",
) -> "Evaluation":
    """Score a model on labelled photos, which are given as for `train`.

    `stress` also scores them under blur, haze, noise, shadow and a turn, and more than one of
    `levels` does so at that many strengths. `pytorch` runs the float32 network on a CPU instead of
    its OpenVINO export. The folder `output` gets scores.json, plots, and Grad-CAM pictures of the
    first `grad_cam` photos.

    The result has the `scores` as in that file, a `table` of them, and the `confusion` matrix.
    """
    from crackgeo.ml.evaluation.conditions import CONDITIONS
    from crackgeo.ml.evaluation.photos import score_photos
    from crackgeo.ml.evaluation.report import Evaluation

    if levels < 1 or grad_cam < 0:
        raise InputError("'levels' must be 1 or more, and 'grad_cam' 0 or more.")
    if grad_cam and output is None:
        raise InputError("Grad-CAM pictures need a folder to go in. Name one with --output.")
    models = replace(choose_models(surface, model, trust_model, device), exported=not pytorch)
    paths, raster = as_paths(labels), optional_path(imagery)
    worse = CONDITIONS if stress or levels > 1 else ()
    result = Evaluation(score_photos(read_labels(paths, raster, "scoring"), models, worse, levels))
    if output is not None:
        result.save(Path(output))
        if grad_cam:
            from crackgeo.ml.evaluation.grad_cam import write_grad_cams

            first = islice(read_labels(paths, raster, "explaining"), grad_cam)
            write_grad_cams(first, models, Path(output, "grad-cam"))
    return result


def evaluate_history(
    labels: PathLike | Sequence[PathLike],
    geopackage: PathLike,
    output: PathLike | None = None,
    *,
    tolerance_px: float = 6,
) -> "HistoryEvaluation":
    """Score the changes in a site's GeoPackage against labelled ones.

    `labels` are vector files with a line for each true change, its `kind` (`new` or `extended`) and
    its `survey_date`. A reported change must lie within `tolerance_px` of its label. The result's
    `scores` are also written to scores.json in the folder `output`.
    """
    from crackgeo.ml.evaluation.changes import score_history

    return score_history(as_paths(labels), Path(geopackage), tolerance_px, optional_path(output))


def export_model(
    model: PathLike, output: PathLike, *, format: ModelFormat = "onnx", trust_model: bool = False
) -> list[Path]:
    """Write networks to the folder `output` in a format that runs without PyTorch.

    `model` is a weights file, a folder from `train`, an Ultralytics .pt, or the name of a shipped
    network, such as `tracer`. Each network gets a model file, whose paths are returned, and a .json
    with its classes, threshold and scale. docs/models.md gives the inputs and outputs.
    """
    from crackgeo.ml.networks.export import export_to_onnx, export_to_openvino
    from crackgeo.ml.networks.inference import Inference

    require_choice("format", format, ModelFormat)
    export, suffix = (export_to_onnx, "onnx") if format == "onnx" else (export_to_openvino, "xml")
    written = []
    for path in find_weights_files(Path(model)):
        network = Inference(path, trust_model, view=None)
        written.append(Path(output, f"{path.stem}.{suffix}"))
        export(network, written[-1])
        write_text(written[-1].with_suffix(".json"), json.dumps(asdict(network.card), indent=1))
    return written


def find_weights_files(model: Path) -> list[Path]:
    """Return the weights files that a path, or the name of a shipped network, stands for."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
    if model.is_file():
        return [model]
    if in_folder := sorted(model.glob("*.safetensors")):
        return in_folder
    if str(model) in shipped:
        return [shipped[str(model)]]
    raise InputError(
        f"{model} is not a model. Name a folder from 'crackgeo train', an Ultralytics .pt, or one "
        f"of the shipped networks: {', '.join(shipped)}."
    )


def choose_models(surface: Surface, own: PathLike | None, trusted: bool, device: Device) -> Models:
    """Choose the networks for work in this process, which may use a GPU or every core."""
    require_choice("surface", surface, Surface)
    require_choice("device", device, Device)
    models = Models.find(surface, optional_path(own), trusted)
    return replace(models, cuda=bool(local_gpus(device)), threads=0)


def require_choice(name: str, value: str, choices: object) -> None:
    """Refuse an argument that is not one of the values of the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise InputError(f"'{value}' is no {name}. Choose from {', '.join(get_args(choices))}.")


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(one) for one in given]


def optional_path(given: PathLike | None) -> Path | None:
    """Return a path as a `Path`, and None as it is."""
    return None if given is None else Path(given)
