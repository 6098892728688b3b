"""Whether a placed survey passes, or deserves a warning, and why."""

from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from crackgeo.catalog.surveys import Survey
from crackgeo.core.pictures import sharpness
from crackgeo.patches.imagery import Imagery
from crackgeo.photogrammetry.solving import Solved
from crackgeo.pipeline.records import SurveyRecord

WARN_ALIGNMENT_PX = 3.0
WARN_CONTROL_PX = 10.0
WARN_LEFT_OUT_SHARE = 0.1
WARN_COVERAGE = 0.8
WARN_COARSER_TIMES = 2.0
WARN_SHARPNESS = 0.45  # a sharp picture has about 1, and this after a blur of 1.7 px
SAMPLES, SAMPLE_PX = 24, 128
COMPARED_PX = 100
SAME_LIGHT = 0.02  # the difference in log brightness below which two pictures are one


class Remark(NamedTuple):
    """A sentence for a survey's `quality_reason`."""

    is_warning: bool
    text: str


def assess_flight(survey: Survey, solved: Solved) -> list[Remark]:
    """Remark on how well a flight's photos were solved."""
    remarks = [Remark(True, text) for text in solved.remarks]
    if names := solved.left_out:
        listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
        text = f"{len(names)} of {len(survey.files)} photos were left out: {listed}."
        remarks.append(Remark(len(names) > WARN_LEFT_OUT_SHARE * len(survey.files), text))
    if (error_m := solved.control_error_m) is not None:
        loose = error_m > WARN_CONTROL_PX * solved.flight.grid.gsd_m
        remarks.append(Remark(loose, f"It fits its ground control to {1000 * error_m:.0f} mm."))
    return remarks


def is_blurred(imagery: Imagery) -> bool:
    """Say whether even the sharper parts of a survey are too soft to show fine cracks."""
    spots_m = gpd.GeoSeries([imagery.footprint]).sample_points(SAMPLES, rng=0).get_coordinates()
    tiles = (imagery.grid.patch(0, 0).snapped(xy_m, SAMPLE_PX) for xy_m in spots_m.to_numpy())
    scores = [sharpness(one.log_grey) for one in map(imagery.read, tiles) if one.valid.all()]
    return bool(scores and np.percentile(scores, 75) < WARN_SHARPNESS)


def find_repeat(imagery: Imagery, others: dict[str, Imagery]) -> list[Remark]:
    """Warn if this is another survey exported again: no two flights have the same light."""
    tile = imagery.whole(COMPARED_PX)
    ours = imagery.read_resampled(tile)
    for name, other in others.items():
        if np.isclose(imagery.footprint.area, other.footprint.area, rtol=0.01):
            theirs = other.read_resampled(tile)
            gaps = np.abs(ours.log_grey - theirs.log_grey)[ours.valid & theirs.valid]
            if gaps.size and np.percentile(gaps, 99.9) < SAME_LIGHT:
                text = (
                    f"It shows the same picture as {name}. If it is that flight again, exclude it."
                )
                return [Remark(True, text)]
    return []


def assess_imagery(
    imagery: Imagery,
    error_m: float | None,
    area: shapely.Geometry | None,
    reference: SurveyRecord | None,
) -> list[Remark]:
    """Warn of a survey that is partial, coarse, blurred or loosely aligned."""
    gsd_m = imagery.grid.gsd_m
    site = area or (reference and reference.footprint)
    covered = (imagery.footprint & site).area / site.area if site else 1
    coarser = gsd_m / reference.grid.gsd_m if reference else 1
    checks = [
        (covered < WARN_COVERAGE, f"It covers {covered:.0%} of the site."),
        (coarser > WARN_COARSER_TIMES, f"Its pixels are {coarser:.1f} times the reference's."),
        (is_blurred(imagery), "It is blurred or enlarged, so fine cracks will be missed."),
        (
            (error_m or 0) > WARN_ALIGNMENT_PX * gsd_m,
            "It fits the other surveys too loosely to measure movement. Fly with more overlap.",
        ),
    ]
    return [Remark(True, text) for applies, text in checks if applies]
