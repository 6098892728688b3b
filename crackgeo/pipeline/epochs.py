"""Compare a survey with those before it. Every call into `crackgeo.change` is in this module.

An epoch is one survey's step of the history. It depends on the surveys up to its own, and on
nothing later. The functions here take that history: the surveys in order, ending with the epoch's.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from crackgeo.catalog.sites import Site
from crackgeo.change.evidence import Comparison, distant_epochs, gather_evidence
from crackgeo.change.history import next_epoch, nothing_known
from crackgeo.change.registry import Registry
from crackgeo.change.resurfacing import new_baseline
from crackgeo.change.schema import EpochInputs, Evidence
from crackgeo.core.fields import GroundField
from crackgeo.pipeline.artifacts import Artifact, Artifacts, Recipe, Tables
from crackgeo.pipeline.context import STEPS, RunContext
from crackgeo.pipeline.placement import on_same_surface
from crackgeo.pipeline.process import field_digest, read_heights
from crackgeo.pipeline.quality import WARN_ALIGNMENT_PX
from crackgeo.pipeline.records import SurveyRecord
from crackgeo.vectorize.stations import xy

MIN_MOVEMENT_PX = 2
MOVEMENT_IN_ERRORS = 15  # of the median: errors of terrain, at trees and margins, have a long tail
REGISTRIES = ("crack-ids.parquet", "area-ids.parquet")
NOWHERE_M = -1e9  # a place at which no survey will ever show a crack


def is_baseline(history: list[SurveyRecord], site: Site) -> bool:
    """Say whether the last survey is the first of its surface, with nothing to be compared to."""
    return not on_same_surface(site, history[-1], history[:-1])


def epoch_inputs(history: list[SurveyRecord], site: Site) -> dict[str, str]:
    """An epoch that was made from other inputs than these is out of date."""
    *earlier, survey = history
    inputs = {
        "previous": earlier[-1].artifacts["epoch"].key if earlier else "",
        "detection": survey.artifacts["detection"].key,
        "date": str(survey.date),
    }
    return inputs | {"surface": "new"} if earlier and is_baseline(history, site) else inputs


def compare(
    history: list[SurveyRecord], ids: Artifact | None, context: RunContext
) -> tuple[SurveyRecord, Artifact]:
    """Return the last survey with its epoch, and the registries with any ids that it gave.

    The earlier surveys must have their epochs.
    """
    (*earlier, survey), artifacts = history, context.store.artifacts
    epoch = context.recipe("epoch", epoch_inputs(history, context.site)).artifact()
    comparable = on_same_surface(context.site, survey, history)
    evidence = store_evidence(comparable, context)
    before = artifacts.read_tables(earlier[-1].artifacts["epoch"]) if earlier else nothing_known()
    with next_registries(ids, epoch.key, artifacts) as (new_ids, paths):
        continue_from = partial(
            make_epoch,
            comparable,
            Evidence(**artifacts.read_tables(evidence)),
            [*map(Registry, paths)],
            context,
        )
        if earlier and is_baseline(history, context.site):
            tables = new_baseline(before, continue_from)
        else:
            tables = continue_from(before)
    artifacts.write_tables(epoch, tables)
    return survey.with_artifacts(evidence, epoch), new_ids


def store_evidence(surveys: list[SurveyRecord], context: RunContext) -> Artifact:
    """Compare the imagery of the last of `surveys` with the others', unless that is stored.

    Its key leaves out the release and the backfill, so redoing the rules alone reads no pixels.
    """
    survey, artifacts = surveys[-1], context.store.artifacts
    detections = [one.artifacts["detection"] for one in surveys]
    previous = surveys[-2].artifacts.get("evidence") if len(surveys) > 1 else None
    inputs = {str(epoch): detection.key for epoch, detection in enumerate(detections)}
    evidence = Recipe(
        step="evidence",
        version=STEPS["evidence"].version,
        inputs=inputs | {"previous": previous.key if previous else ""},
        settings=context.settings["evidence"],
    ).artifact()
    if not artifacts.is_intact(evidence):
        *earlier, today = map(context.imagery, surveys)
        watched_m = np.empty((0, 2))
        if previous and artifacts.is_intact(previous):
            watched_m = xy(artifacts.read_table(previous, "stations").query("from_pair"))
        grounds = [one.ground for one in surveys]
        comparison = Comparison(
            today, earlier, context.models, context.site.may_move, grounds, watched_m
        )
        traced = {
            epoch: artifacts.read_table(detections[epoch], "stations")
            for epoch in (*distant_epochs(len(earlier)), len(earlier))
        }
        found = gather_evidence(
            comparison, traced.pop(len(earlier)), traced, context.pool, survey.name
        )
        if heights := read_heights(today, context):
            found.stations["z"] = heights(xy(found.stations))[:, 0]
        artifacts.write_tables(evidence, vars(found))
    return evidence


def make_epoch(
    surveys: list[SurveyRecord],
    evidence: Evidence,
    registries: list[Registry],
    context: RunContext,
    before: Tables,
) -> Tables:
    """Make the tables of the last of `surveys`, which all show the same surface."""
    (*earlier, survey), site = surveys, context.site
    boxes = context.store.artifacts.read_table(survey.artifacts["detection"], "boxes")
    inputs = EpochInputs(
        boxes=gpd.GeoDataFrame(boxes),
        footprint=survey.footprint,
        raised=survey.footprint - survey.ground,
        date=survey.date,
        gsd_m=survey.grid.gsd_m,
        alignment_error_m=max(one.alignment_error_m or 0 for one in surveys[-2:]),
        movement_limit_m=movement_limit_m(surveys[-2:]) if site.may_move else None,
        earlier_dates=[one.date for one in earlier],
        earlier_gsds_m=[one.grid.gsd_m for one in earlier],
        surface=site.surface,
        rules=site.ltccd,
    )
    return next_epoch(before, inputs, evidence, *registries)


def movement_limit_m(pair: list[SurveyRecord]) -> float | None:
    """Return the least movement that can be told between two surveys.

    It is None if either fits loosely, as its terrain is then wrong by enough to look like movement.
    """
    gsd_m = max(one.grid.gsd_m for one in pair)
    error_m = max(one.alignment_error_m or 0 for one in pair)
    if error_m > WARN_ALIGNMENT_PX * gsd_m:
        return None
    looseness = max(error_m / gsd_m, 1) ** 2  # past a pixel, the tail outgrows the median
    return max(MIN_MOVEMENT_PX * gsd_m, MOVEMENT_IN_ERRORS * looseness * error_m)


@contextmanager
def next_registries(
    ids: Artifact | None, cause: str, artifacts: Artifacts
) -> Iterator[tuple[Artifact, list[Path]]]:
    """Yield a new artifact that is a copy of the id registries, and its files, to be changed.

    The old one is never written to, so ids change meaning only when the site record is saved.
    """
    inputs = {"previous": ids.key if ids else "", "cause": cause}
    new_ids = Recipe(step="ids", version=1, inputs=inputs, settings={}).artifact()
    with artifacts.making(new_ids) as folder:
        for name in REGISTRIES:
            (folder / name).unlink(missing_ok=True)  # left by a trial, or by a killed run
            if ids and (artifacts.folder(ids) / name).exists():
                shutil.copyfile(artifacts.folder(ids) / name, folder / name)
        yield new_ids, [folder / name for name in REGISTRIES]


def move_ids(ids: Artifact, shift: GroundField | None, artifacts: Artifacts) -> Artifact:
    """Carry the registries into a new frame. If the `shift` is unknown, no old id is used again."""
    with next_registries(ids, f"frame {field_digest(shift)}", artifacts) as (new_ids, paths):
        for path in filter(Path.exists, paths):
            places = pd.read_parquet(path)
            xy_m = places[["x", "y"]].to_numpy(float)
            places[["x", "y"]] = xy_m + shift(xy_m) if shift else np.full_like(xy_m, NOWHERE_M)
            places.to_parquet(path)
    return new_ids
