"""Steps 1 to 4 for one survey: place, patches, detect, cracks."""

import shutil
from dataclasses import dataclass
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
from crackgeo.site.records import Arrival, SurveyRecord
from crackgeo.site.store import Store, write_tables
from crackgeo.workers import Pool, console

WARN_ALIGNMENT_PX = 3.0
WARN_LEFT_OUT_SHARE = 0.1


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


def process(
    survey: Survey, arrival: Arrival, anchors: list[SurveyRecord], setting: Setting
) -> SurveyRecord:
    """`anchors` are the placed surveys to align to, most trusted first."""
    site, store, crs, pool = setting.site, setting.store, setting.crs, setting.pool
    area, stable = setting.polygon(site.area), setting.polygon(site.stable_ground)
    source, left_out = opened(survey, setting)
    gsd_m = source.grid.gsd_m
    placement, error_m = Field.no_shift(), None
    if anchors:
        placed: list[Source] = [store.imagery(anchor, crs) for anchor in anchors]
        alignment = align(source, placed, stable, site.may_move, pool, survey.name)
        placement, error_m = alignment.placement, alignment.error_m
    require_fine_enough(survey, gsd_m)
    require_true_scale(crs, source.grid.west_m, source.grid.north_m)

    # Patches are reused after a crash only if everything that shaped them is the same.
    geometry = [placement.values.tobytes(), source.grid, area and area.wkb]
    geometry += [source.terrain.values.tobytes()] if isinstance(source, Flight) else []
    key = short_digest(survey.name, *arrival.contents, crs, setting.models.name, *geometry)
    imagery = rectify(
        source, placement, area, store.imagery_folder(survey.name, key), crs, pool, survey.name
    )
    scratch = store.survey_folder(key).with_suffix(".partial")
    ridges, boxes = detect_survey(imagery, setting.models, scratch, pool, survey.name)

    stations = assemble(
        ridges, boxes, imagery.grid.patch(0, 0), setting.models.tracer.card.threshold
    )
    footprint = imagery.footprint if area is None else imagery.footprint & area
    if area is not None:
        stations = subset(stations, shapely.contains_xy(area, *xy(stations).T))
        boxes = boxes[boxes.intersects(area)]
    points_m = xy(stations)
    if site.dem:
        stations["z"] = terrain.from_dem(site.dem, crs, footprint)(points_m)[:, 0]
    elif isinstance(source, Flight):
        stations["z"] = source.terrain(points_m + placement(points_m))[:, 0]
    else:
        stations["z"] = np.nan
    write_tables(store.survey_folder(key), {"stations": stations, "boxes": boxes})
    shutil.rmtree(scratch)

    notes = []
    if left_out:
        listed = ", ".join(left_out[:10]) + (", ..." if len(left_out) > 10 else "")
        notes.append(
            f"{len(left_out)} of {len(survey.files)} photos could not be placed: {listed}."
        )
    loose = error_m is not None and error_m > WARN_ALIGNMENT_PX * gsd_m
    if loose:
        notes.append("It fits the other surveys loosely. Fly with more overlap, or give a DEM.")
    warn = loose or len(left_out) > WARN_LEFT_OUT_SHARE * len(survey.files)
    return SurveyRecord(
        name=survey.name,
        date=arrival.date,
        files=arrival.files,
        key=key,
        quality="warn" if warn else "pass",
        reason=" ".join(notes) or None,
        model=setting.models.name,
        grid=imagery.grid,
        footprint_wkb=footprint.wkb_hex,
        alignment_error_m=error_m,
    )
