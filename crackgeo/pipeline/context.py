"""What the steps of a run work with, and the settings that each step's artifact records."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import shapely

from crackgeo.catalog.drawings import POLYGONS, read_drawing
from crackgeo.catalog.sites import Ltccd, Site
from crackgeo.core.files import short_digest
from crackgeo.core.workers import Pool
from crackgeo.detect.runtime import Models
from crackgeo.patches.imagery import Imagery
from crackgeo.pipeline.artifacts import Artifact, Recipe
from crackgeo.pipeline.records import SurveyRecord
from crackgeo.pipeline.store import Store


@dataclass(frozen=True)
class StepKind:
    version: int  # raise it when a release changes what the step makes
    redo: str  # the `--redo` of the least backfill that runs the step again


# Each survey's steps, in order. To add one, list it here and give its settings in `settings`.
STEPS = {
    "imagery": StepKind(version=1, redo="everything"),
    "detection": StepKind(version=1, redo="detection"),
    "evidence": StepKind(version=1, redo="comparison"),
    "epoch": StepKind(version=2, redo="comparison"),
}
DIGEST = " digest"  # ends the name of a setting that identifies another setting's file
# These are recorded, but a change in them is no reason for a backfill.
PROVENANCE_ONLY = ("release", "device")


@dataclass(frozen=True)
class RunContext:
    site: Site
    store: Store
    pool: Pool
    crs: str
    revision: int

    @cached_property
    def models(self) -> Models:
        models = Models.find(self.site.surface, self.site.model, self.site.trust_model)
        return replace(models, cuda=self.pool.cuda)

    def imagery(self, survey: SurveyRecord) -> Imagery:
        return self.store.imagery(survey, self.crs)

    def polygon(self, path: Path | None) -> shapely.Geometry | None:
        return path and read_drawing(path, POLYGONS, self.crs)

    @cached_property
    def settings(self) -> dict[str, dict[str, str]]:
        """For each step, the site's settings that it depends on, as text."""
        site = self.site
        placing: dict[str, str] = {
            "surface": site.surface,
            "dem": site.dem.name if site.dem else "",
        }
        if site.dem:
            placing["dem" + DIGEST] = str(site.dem.stat().st_size)  # it can run to gigabytes
        for name, path in ("area", site.area), ("stable_ground", site.stable_ground):
            placing[name] = path.name if path else ""
            if polygon := self.polygon(path):
                placing[name + DIGEST] = short_digest(polygon.wkb_hex)
        models = Models.find(site.surface, site.model, site.trust_model)
        return {
            "imagery": placing,
            "detection": {"model": models.name},
            "evidence": {"model": f"change {models.change.digest[:8]}"},
            "epoch": {name: str(value) for name, value in site.ltccd},
        }

    def recipe(self, step: str, inputs: dict[str, str], **provenance: str) -> Recipe:
        return Recipe(
            step=step,
            version=STEPS[step].version,
            inputs=inputs,
            settings={"release": version("crackgeo"), **self.settings[step], **provenance},
            revision=self.revision,
        )

    def changed_settings(self, artifact: Artifact) -> set[str]:
        """Name the settings that have changed since `artifact` was made."""
        current = self.settings[artifact.step]
        changed = {
            name.removesuffix(DIGEST)
            for name, value in artifact.settings.items()
            if name not in PROVENANCE_ONLY and current.get(name) != value
        }
        return changed if artifact.version == STEPS[artifact.step].version else changed | {"method"}


def describe_models(survey: SurveyRecord) -> str:
    """Name the networks that made a survey's results, with the digests of their weights."""
    settings = (survey.artifacts[step].settings for step in STEPS if step in survey.artifacts)
    return " + ".join(one["model"] for one in settings if "model" in one)


def describe_settings(survey: SurveyRecord) -> str:
    """Say which releases and settings made a survey's results, leaving out the defaults."""
    unremarkable = {(name, str(value)) for name, value in Ltccd()}
    every = [setting for made in survey.artifacts.values() for setting in made.settings.items()]
    releases = sorted({value for name, value in every if name == "release"})
    words = [f"crackgeo {' and '.join(releases)}"]
    for name, value in dict(every).items():
        hidden = name in (*PROVENANCE_ONLY, "model") or name.endswith(DIGEST)
        if value and not hidden and (name, value) not in unremarkable:
            words.append(value if name == "surface" else f"{name} {value}")
    return ", ".join(words)
