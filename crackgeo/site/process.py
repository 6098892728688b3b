"""Steps 1 to 4 for one survey: place it and write its patches, then detect and join its cracks."""

import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import shapely

from crackgeo.catalog.drawings import POLYGONS, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey
from crackgeo.cracks.assemble import assemble
from crackgeo.cracks.stations import subset, xy
from crackgeo.detect.patches import detect_survey
from crackgeo.detect.runtime import Models
from crackgeo.files import short_digest
from crackgeo.patches.rectify import rectify
from crackgeo.place import terrain
from crackgeo.place.alignment import align
from crackgeo.place.fields import Field
from crackgeo.place.flight import Flight
from crackgeo.place.frames import require_true_scale
from crackgeo.place.orthomosaic import Orthomosaic
from crackgeo.place.source import Source
from crackgeo.site.intake import raster_of, require_fine_enough
from crackgeo.site.records import Arrival, PlacedSurvey, SurveyRecord
from crackgeo.site.store import Store, write_tables
from crackgeo.workers import Pool, console

WARN_ALIGNMENT_PX = 3.0
WARN_LEFT_OUT_SHARE = 0.1
TERRAIN = "terrain.npz"


@dataclass(frozen=True)
class Setting:
    """Everything about a site that a survey is processed with."""

    site: Site
    store: Store
    crs: str
    models: Models
    pool: Pool

    def polygon(self, path: Path | None) -> shapely.Geometry | None:
        return path and read_drawing(path, POLYGONS, self.crs)


def opened(survey: Survey, setting: Setting) -> tuple[Source, list[str]]:
    """The survey as a source of pixels, and the photos that had to be left out."""
    if survey.kind == "orthomosaic":
        return Orthomosaic.open(raster_of(survey), setting.crs), []
    console.print(f"{survey.name}: solving {len(survey.files)} photos")
    flight = Flight.solved(survey.files, survey.path, setting.crs, setting.site.dem)
    left_out = set(survey.files) - {shot.path for shot in flight.shots}
    return flight, sorted(path.name for path in left_out)


def remarks(survey: Survey, left_out: list[str], error_px: float) -> tuple[bool, str | None]:
    """Whether to warn about a placed survey, and what to say of it."""
    notes = []
    if left_out:
        listed = ", ".join(left_out[:10]) + (", ..." if len(left_out) > 10 else "")
        notes.append(f"{len(left_out)} of {len(survey.files)} photos were left out: {listed}.")
    if loose := error_px > WARN_ALIGNMENT_PX:
        notes.append(
            "It fits the other surveys too loosely to measure movement. Fly with more overlap, "
            "or give a DEM."
        )
    return loose or len(left_out) > WARN_LEFT_OUT_SHARE * len(survey.files), " ".join(notes) or None


def place(
    survey: Survey, arrival: Arrival, anchors: list[SurveyRecord], setting: Setting
) -> PlacedSurvey:
    """`anchors` are the placed surveys to align to, most trusted first."""
    site, store, crs, pool = setting.site, setting.store, setting.crs, setting.pool
    area, stable = setting.polygon(site.area), setting.polygon(site.stable_ground)
    source, left_out = opened(survey, setting)
    placement, error_m = Field.no_shift(), None
    if anchors:
        placed: list[Source] = [store.imagery(anchor, crs) for anchor in anchors]
        alignment = align(source, placed, stable, site.may_move, pool, survey.name)
        placement, error_m = alignment.placement, alignment.error_m
    require_fine_enough(survey, source.grid.gsd_m)
    require_true_scale(crs, source.grid.west_m, source.grid.north_m)

    heights = source.terrain.seen_through(placement) if isinstance(source, Flight) else None
    # Patches are reused after a crash only if everything that shaped them is the same.
    shape = [field.values.tobytes() for field in (placement, heights) if field]
    key = short_digest(survey.name, *arrival.contents, crs, source.grid, area and area.wkb, *shape)
    folder = store.imagery_folder(survey.name, key)
    imagery = rectify(source, placement, area, folder, crs, pool, survey.name)
    if heights:
        heights.save(folder / TERRAIN)
    warn, reason = remarks(survey, left_out, (error_m or 0) / source.grid.gsd_m)
    return PlacedSurvey(
        **dict(arrival),
        imagery_key=key,
        quality="warn" if warn else "pass",
        reason=reason,
        grid=imagery.grid,
        footprint_wkb=(imagery.footprint if area is None else imagery.footprint & area).wkb_hex,
        alignment_error_m=error_m,
    )


def find_cracks(survey: PlacedSurvey, setting: Setting) -> SurveyRecord:
    """It needs only the patches, so it can be redone after the photos are archived."""
    models, dem, imagery = (
        setting.models,
        setting.site.dem,
        setting.store.imagery(survey, setting.crs),
    )
    heights = None
    if dem:
        heights = terrain.from_dem(dem, setting.crs, imagery.footprint)
    elif (imagery.folder / TERRAIN).exists():
        heights = Field.load(imagery.folder / TERRAIN)
    key = short_digest(
        survey.imagery_key, models.name, version("crackgeo"), heights and heights.values.tobytes()
    )
    folder = setting.store.survey_folder(key)
    scratch = folder.with_name(f"partial-{key}")
    ridges, boxes = detect_survey(imagery, models, scratch, setting.pool, survey.name)

    stations = assemble(ridges, boxes, imagery.grid.patch(0, 0), models)
    stations = subset(stations, shapely.contains_xy(imagery.footprint, *xy(stations).T))
    stations["z"] = heights(xy(stations))[:, 0] if heights else np.nan
    write_tables(folder, {"stations": stations, "boxes": boxes})
    shutil.rmtree(scratch)
    return SurveyRecord(**{**dict(survey), "key": key, "model": models.name})
