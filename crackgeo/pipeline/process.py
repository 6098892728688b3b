"""The steps that one survey takes alone: write its aligned patches, and find its cracks."""

import hashlib
import shutil

import numpy as np
import shapely

from crackgeo.catalog.surveys import Survey
from crackgeo.core.fields import GroundField, to_site_frame
from crackgeo.core.files import short_digest
from crackgeo.core.frames import require_true_scale
from crackgeo.core.pictures import Source
from crackgeo.detect.patches import detect_survey
from crackgeo.patches.imagery import Imagery
from crackgeo.patches.rectify import rectify
from crackgeo.patches.tiled import open_rasters
from crackgeo.photogrammetry import terrain
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.solving import solve_flight
from crackgeo.pipeline import quality
from crackgeo.pipeline.artifacts import write_parquet
from crackgeo.pipeline.context import RunContext
from crackgeo.pipeline.intake import require_fine_enough
from crackgeo.pipeline.placement import Placement
from crackgeo.pipeline.quality import Remark
from crackgeo.pipeline.records import Delivery, SurveyRecord
from crackgeo.vectorize.assemble import assemble_cracks
from crackgeo.vectorize.stations import select_stations, xy

TERRAIN = "terrain.npz"


def open_survey(
    survey: Survey, context: RunContext
) -> tuple[Source, shapely.Geometry, list[Remark]]:
    """Open an orthomosaic, or solve a flight, so that any tile of its ground can be drawn.

    It comes with the outline of what stands above the ground, which only a flight can show.
    """
    source: Source
    if survey.kind == "orthomosaic":
        source, raised, remarks = open_rasters(survey, context.crs), shapely.Polygon(), []
    else:
        solved = solve_flight(survey, context.crs, context.site.dem, context.pool)
        source, raised, remarks = (
            solved.flight,
            solved.raised,
            quality.assess_flight(survey, solved),
        )
    require_fine_enough(survey, source.grid.gsd_m)
    return source, raised, remarks


def field_digest(field: GroundField | None) -> str:
    return hashlib.sha256(field.values.tobytes()).hexdigest()[:12] if field else ""


def write_imagery(
    source: Source,
    raised: shapely.Geometry,
    delivery: Delivery,
    placement: Placement,
    remarks: list[Remark],
    context: RunContext,
) -> SurveyRecord:
    """Write a survey's patches in the site's frame, and judge their quality."""
    require_true_scale(context.crs, source.grid.west_m, source.grid.north_m)
    name, shift, area = delivery.name, placement.shift, context.polygon(context.site.area)
    heights = source.terrain.seen_through(shift) if isinstance(source, Flight) else None
    inputs = {
        "files": short_digest(name, *delivery.contents),
        "grid": short_digest(context.crs, source.grid),
        "placement": field_digest(shift),
        "terrain": field_digest(heights),
    }
    artifact = context.recipe("imagery", inputs).artifact(f"imagery/{name}-")
    with context.store.artifacts.making(artifact) as folder:
        imagery = rectify(source, shift, area, folder, context.crs, context.pool, name)
        if heights:
            heights.save(folder / TERRAIN)

    anchors = placement.anchors
    remarks = [
        *remarks,
        *placement.remarks,
        *quality.assess_imagery(imagery, placement.error_m, area, anchors[0] if anchors else None),
        *quality.find_repeat(imagery, {one.name: context.imagery(one) for one in anchors}),
    ]
    centre_m = shapely.get_coordinates(imagery.footprint.centroid)
    return SurveyRecord(
        name=name,
        date=delivery.date,
        files=delivery.files,
        artifacts={"imagery": artifact},
        quality="warn" if any(remark.is_warning for remark in remarks) else "pass",
        reason=" ".join(remark.text for remark in remarks) or None,
        grid=imagery.grid,
        footprint_wkb=(imagery.footprint if area is None else imagery.footprint & area).wkb_hex,
        alignment_error_m=placement.error_m,
        raised_wkb=to_site_frame(raised, shift).wkb_hex if raised else None,
        offset_m=float(np.linalg.norm(shift(centre_m))),
        anchors=[one.name for one in anchors],
    )


def read_heights(imagery: Imagery, context: RunContext) -> GroundField | None:
    """The terrain under a survey: its flight's own, or else the site's DEM if there is one."""
    if (imagery.folder / TERRAIN).exists():
        return GroundField.load(imagery.folder / TERRAIN)
    dem = context.site.dem
    return terrain.from_dem(dem, context.crs, imagery.footprint) if dem else None


def find_cracks(survey: SurveyRecord, context: RunContext) -> SurveyRecord:
    """Add the detection artifact, with its tables `stations` and `boxes`.

    It needs only the patches, so it can be redone after the photos have been archived.
    """
    models, artifacts, imagery = context.models, context.store.artifacts, context.imagery(survey)
    heights = read_heights(imagery, context)
    inputs = {"imagery": survey.artifacts["imagery"].key, "terrain": field_digest(heights)}
    device = "cuda" if models.cuda else "cpu"
    artifact = context.recipe("detection", inputs, device=device).artifact()
    if not artifacts.is_intact(artifact):
        with artifacts.making(artifact) as folder:
            batches = folder / ".batches"  # finished ones are kept here, in case of a kill
            ridges, boxes = detect_survey(imagery, models, batches, context.pool, survey.name)
            stations = assemble_cracks(ridges, boxes, imagery.grid.patch(0, 0), models)
            inside = shapely.contains_xy(survey.ground, *xy(stations).T)
            stations = select_stations(stations, inside)
            stations["z"] = heights(xy(stations))[:, 0] if heights else np.nan
            boxes = boxes[boxes.centroid.within(survey.ground)]
            write_parquet(folder, {"stations": stations, "boxes": boxes})
            shutil.rmtree(batches)
    return survey.with_artifacts(artifact)
