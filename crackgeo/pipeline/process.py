"""Steps 1 to 4 for one survey: place it and write its patches, then detect and join its cracks."""

import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import shapely

from crackgeo.catalog.drawings import POLYGONS, read_drawing
from crackgeo.catalog.sites import Ltccd, Site
from crackgeo.catalog.surveys import Survey
from crackgeo.core.fields import GroundField
from crackgeo.core.files import short_digest
from crackgeo.core.frames import require_true_scale
from crackgeo.core.pictures import Source
from crackgeo.core.workers import Pool
from crackgeo.coregister.alignment import align
from crackgeo.detect.patches import detect_survey
from crackgeo.detect.runtime import Models
from crackgeo.patches.rectify import rectify
from crackgeo.patches.tiled import open_rasters
from crackgeo.photogrammetry import terrain
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.solving import solve_flight
from crackgeo.pipeline import quality
from crackgeo.pipeline.intake import require_fine_enough
from crackgeo.pipeline.records import PlacedSurvey, SurveyManifest, SurveyRecord
from crackgeo.pipeline.store import Store, write_tables
from crackgeo.vectorize.assemble import assemble_cracks
from crackgeo.vectorize.stations import select_stations, xy

TERRAIN = "terrain.npz"


@dataclass(frozen=True)
class RunContext:
    """Everything about a site that a survey is processed with."""

    site: Site
    store: Store
    crs: str
    models: Models
    pool: Pool

    def described(self) -> str:
        files = {name: getattr(self.site, name) for name in ("dem", "area", "stable_ground")}
        named = [f"{name} {path.name}" for name, path in files.items() if path]
        rules = [
            f"{name} {value}"
            for name, value in self.site.ltccd
            if value != Ltccd.model_fields[name].default
        ]
        return ", ".join([f"crackgeo {version('crackgeo')}", self.site.surface, *named, *rules])

    def polygon(self, path: Path | None) -> shapely.Geometry | None:
        return path and read_drawing(path, POLYGONS, self.crs)


def opened(survey: Survey, setting: RunContext) -> tuple[Source, list[quality.Finding]]:
    if survey.kind == "orthomosaic":
        return open_rasters(survey, setting.crs), []
    solved = solve_flight(survey, setting.crs, setting.site.dem, setting.pool)
    return solved.flight, quality.of_flight(survey, solved)


def place(
    survey: Survey, arrival: SurveyManifest, anchors: list[SurveyRecord], setting: RunContext
) -> PlacedSurvey:
    """`anchors` are the placed surveys to align to, most trusted first."""
    site, store, crs, pool = setting.site, setting.store, setting.crs, setting.pool
    area, stable = setting.polygon(site.area), setting.polygon(site.stable_ground)
    source, findings = opened(survey, setting)
    require_fine_enough(survey, source.grid.gsd_m)
    placement, error_m = GroundField.no_shift(), None
    placed = {anchor.name: store.imagery(anchor, crs) for anchor in anchors}
    if placed:
        alignment = align(source, [*placed.values()], stable, site.may_move, pool, survey.name)
        placement, error_m = alignment.placement, alignment.error_m
    require_true_scale(crs, source.grid.west_m, source.grid.north_m)

    heights = source.terrain.seen_through(placement) if isinstance(source, Flight) else None
    # Patches are reused after a crash only if everything that shaped them is the same.
    shape = [field.values.tobytes() for field in (placement, heights) if field]
    key = short_digest(survey.name, *arrival.contents, crs, source.grid, area and area.wkb, *shape)
    folder = store.imagery_folder(survey.name, key)
    imagery = rectify(source, placement, area, folder, crs, pool, survey.name)
    if heights:
        heights.save(folder / TERRAIN)
    findings += quality.of_imagery(imagery, error_m, area, anchors[0] if anchors else None)
    findings += quality.of_repeats(imagery, placed)
    return PlacedSurvey(
        **dict(arrival),
        imagery_key=key,
        quality="warn" if any(warns for warns, _ in findings) else "pass",
        reason=" ".join(text for _, text in findings) or None,
        grid=imagery.grid,
        footprint_wkb=(imagery.footprint if area is None else imagery.footprint & area).wkb_hex,
        alignment_error_m=error_m,
        settings=setting.described(),
    )


def find_cracks(survey: PlacedSurvey, setting: RunContext) -> SurveyRecord:
    """It needs only the patches, so it can be redone after the photos are archived."""
    models, dem, imagery = (
        setting.models,
        setting.site.dem,
        setting.store.imagery(survey, setting.crs),
    )
    heights = None
    if (imagery.folder / TERRAIN).exists():
        heights = GroundField.load(imagery.folder / TERRAIN)
    elif dem:
        heights = terrain.from_dem(dem, setting.crs, imagery.footprint)
    key = short_digest(
        survey.imagery_key,
        models.name,
        models.cuda,
        version("crackgeo"),
        heights and heights.values.tobytes(),
    )
    folder = setting.store.survey_folder(key)
    scratch = folder.with_name(f"partial-{key}")
    ridges, boxes = detect_survey(imagery, models, scratch, setting.pool, survey.name)

    stations = assemble_cracks(ridges, boxes, imagery.grid.patch(0, 0), models)
    stations = select_stations(stations, shapely.contains_xy(imagery.footprint, *xy(stations).T))
    stations["z"] = heights(xy(stations))[:, 0] if heights else np.nan
    write_tables(folder, {"stations": stations, "boxes": boxes})
    shutil.rmtree(scratch)
    return SurveyRecord(**{**dict(survey), "key": key, "model": models.name})
