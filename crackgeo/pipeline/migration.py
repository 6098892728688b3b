"""Open the stored state of format 1, which crackgeo 0.1.0 wrote.

No file moves or changes, and no survey's own files are needed. The folders become artifacts under
their old keys, and gain manifests. The new site record is saved last, so a migration that is killed
simply starts again.
"""

import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow.parquet
import rasterio
from rasterio.errors import RasterioError

from crackgeo.core.files import short_digest
from crackgeo.export.output_record import OutputRecord, PublishedFile
from crackgeo.patches.imagery import MOSAIC
from crackgeo.pipeline.artifacts import Artifact, Artifacts, FileRecord, Recipe
from crackgeo.pipeline.records import Failure, SiteRecord, SurveyRecord

LOST = FileRecord(size=0, modified_ns=0, digest="lost before the migration")
TABLES = {
    "detection": ("stations", "boxes"),
    "epoch": (
        *("known", "ended", "known_areas", "new_cracks", "extended_cracks", "observations"),
        *("distress_areas", "detections", "coverage", "movement", "lineage"),
    ),
}
DEFAULT_RULES = {"delta": "0.4", "eta": "0.05", "zeta_px": "1.0", "pde": "False"}


def convert_record(old: dict[str, Any], root: Path) -> SiteRecord:
    """Turn a site record of format 1 into today's. Its `format` stays 1 until it has manifests."""
    entries = sorted(old["surveys"].values(), key=lambda entry: (entry["date"], entry["name"]))
    surveys, previous_key = {}, ""
    for entry in entries:
        survey = convert_survey(entry, [other["name"] for other in entries if other is not entry])
        # An epoch's key was a chain through the surveys. An excluded one has no epoch, and no link.
        key = short_digest(previous_key, entry["key"], entry["date"], entry["revision"])
        if (root / ".state" / "history" / key).is_dir():
            survey = survey.with_artifacts(convert_epoch(entry, key, previous_key))
            previous_key = key
        surveys[survey.name] = survey

    published = [*old["publications"].values(), *filter(None, [old["pending"]])]
    output = OutputRecord(
        geopackages={
            name: PublishedFile(digest=one["digest"], reviews_held=one["reviews"])
            for name, one in old["publications"].items()
        },
        preserved=[one["contents"] for one in published]
        + [digest for digests in old["shelved"].values() for digest in digests],
        other_files=list(old["shelved"]),
    )
    epoch_keys = [
        one.artifacts["epoch"].key for one in surveys.values() if "epoch" in one.artifacts
    ]
    ids = Recipe(step="ids", version=1, inputs={}, settings={}).artifact()
    return SiteRecord(
        format=1,
        crs=old["crs"],
        reference=old["reference"],
        surface=settings_of(entries[-1])["surface"] if entries else None,
        surveys=surveys,
        failures={name: Failure(reason=one["reason"]) for name, one in old["failures"].items()},
        ids=ids if surveys else None,
        output=output,
        issued=epoch_keys if old["published_key"] else [],
        verdict=old["verdict"],
        announced=old["announced"],
    )


def settings_of(entry: dict[str, Any]) -> dict[str, Any]:
    """Parse a survey's description, such as "crackgeo 0.1.0, slope, area a.gpkg, eta 0.1"."""
    release, surface, *others = entry["settings"].split(", ")
    named = {name: value for name, _, value in (other.partition(" ") for other in others)}
    unset = dict.fromkeys(("dem", "area", "stable_ground"), "")
    return {"release": release.split()[-1], "surface": surface} | unset | DEFAULT_RULES | named


def convert_survey(entry: dict[str, Any], others: list[str]) -> SurveyRecord:
    settings = settings_of(entry)
    placing = ("release", "surface", "dem", "area", "stable_ground")
    imagery = Artifact(
        step="imagery",
        version=1,
        inputs={},
        settings={name: settings[name] for name in placing},
        key=entry["imagery_key"],
        folder=f"imagery/{entry['name']}-{entry['imagery_key']}",
    )
    detection = Artifact(
        step="detection",
        version=1,
        inputs={"imagery": imagery.key},
        settings={"release": settings["release"], "model": entry["model"]},
        key=entry["key"],
        folder=f".state/surveys/{entry['key']}",
    )
    artifacts = {"imagery": imagery, "detection": detection}
    return SurveyRecord.model_validate(entry | {"artifacts": artifacts, "anchors": others})


def convert_epoch(entry: dict[str, Any], key: str, previous_key: str) -> Artifact:
    settings = settings_of(entry)
    return Artifact(
        step="epoch",
        version=1,
        inputs={"previous": previous_key, "detection": entry["key"], "date": entry["date"]},
        settings={name: settings[name] for name in ("release", *DEFAULT_RULES)},
        key=key,
        folder=f".state/history/{key}",
    )


def write_manifests(record: SiteRecord, artifacts: Artifacts) -> None:
    """List the files that each artifact should have. One that cannot be read is listed as lost."""
    for artifact in record.artifacts():
        folder = artifacts.folder(artifact)
        if artifact.step == "ids":
            names = copy_registries(record, artifacts, folder)
        elif artifact.step == "imagery":
            names = imagery_file_names(folder)
        else:
            names = [f"{table}.parquet" for table in TABLES[artifact.step]]
        files = {
            name: FileRecord.of(folder / name) if is_readable(folder / name) else LOST
            for name in names
        }
        artifacts.write_manifest(artifact, files)


def copy_registries(record: SiteRecord, artifacts: Artifacts, folder: Path) -> list[str]:
    """Copy the id registries to `folder`, and name the files that must be there.

    A registry had no file until it gave its first id.
    """
    folder.mkdir(parents=True, exist_ok=True)
    epochs = [artifacts.folder(one) for one in record.artifacts() if one.step == "epoch"]
    names = []
    for kind, table in ("crack", "known"), ("area", "known_areas"):
        old = artifacts.root / ".state" / f"{kind}-ids.parquet"
        tables = filter(is_readable, (epoch / f"{table}.parquet" for epoch in epochs))
        if old.exists():
            shutil.copyfile(old, folder / old.name)
        if old.exists() or any(pyarrow.parquet.read_metadata(path).num_rows for path in tables):
            names.append(old.name)
    return names


def imagery_file_names(folder: Path) -> list[str]:
    """The mosaic is the only record of which patches a survey had."""
    names = {MOSAIC, f"{MOSAIC}.ovr", *(path.name for path in folder.glob("terrain.npz"))}
    if is_readable(folder / MOSAIC):
        sources = ElementTree.parse(folder / MOSAIC).iter("SourceFilename")
        names |= {str(source.text) for source in sources}
    return sorted(names)


def is_readable(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        if path.suffix == ".parquet":
            pyarrow.parquet.read_metadata(path)
        elif path.suffix == ".vrt":
            ElementTree.parse(path)
        elif path.suffix == ".tif":
            with rasterio.open(path) as patch:
                patch.read()
    except (pyarrow.ArrowInvalid, ElementTree.ParseError, RasterioError):
        return False
    return True
