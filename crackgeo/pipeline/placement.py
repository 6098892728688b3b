"""Decide where a survey lies: aligned to the site's other surveys, or as the start of a frame."""

import datetime as dt
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import shapely
from shapely.affinity import translate

from crackgeo.catalog.sites import Site
from crackgeo.core.arrays import Points
from crackgeo.core.errors import PlacementError
from crackgeo.core.fields import GroundField
from crackgeo.core.pictures import Picture, Source
from crackgeo.core.tiles import Grid, Tile
from crackgeo.patches.imagery import Imagery
from crackgeo.pipeline.context import RunContext
from crackgeo.pipeline.quality import Remark
from crackgeo.pipeline.records import Delivery, SurveyRecord
from crackgeo.registration.alignment import align


@dataclass(frozen=True)
class Placement:
    """The default leaves a survey where its own georeferencing puts it."""

    shift: GroundField = field(default_factory=GroundField.no_shift)  # site's frame to survey's
    error_m: float | None = None
    anchors: list[SurveyRecord] = field(default_factory=list)  # most trusted first
    remarks: list[Remark] = field(default_factory=list)
    starts_frame: bool = False  # the survey's own georeferencing becomes the site's frame
    from_old_frame: GroundField | None = None  # the shift that carries ids into it, if known


def surface_number(site: Site, date: dt.date) -> int:
    """Count the times that the site had been resurfaced by `date`."""
    return sum(day <= date for day in site.resurfaced)


def on_same_surface(site: Site, survey: Delivery, others: list[SurveyRecord]) -> list[SurveyRecord]:
    own = surface_number(site, survey.date)
    return [other for other in others if surface_number(site, other.date) == own]


def preceding(
    survey: Delivery, others: list[SurveyRecord], reference: str | None
) -> list[SurveyRecord]:
    """Choose the reference and the earlier surveys.

    A survey is aligned to these if it can be, so the order of arrival does not change the results.
    """
    if survey.name == reference:
        return []
    own = survey.date, survey.name
    return [one for one in others if one.name == reference or (one.date, one.name) < own]


def align_to(
    source: Source, name: str, anchors: list[SurveyRecord], context: RunContext
) -> Placement:
    site, imagery = context.site, [context.imagery(anchor) for anchor in anchors]
    stable = context.polygon(site.stable_ground)
    alignment = align(source, [*imagery], stable, site.may_move, context.pool, name)
    return Placement(alignment.placement, alignment.error_m, anchors)


def place_among(
    source: Source,
    survey: Delivery,
    others: list[SurveyRecord],
    reference: str | None,
    context: RunContext,
) -> Placement:
    """Align a survey to `others`, of which there is at least one."""
    others = sorted(others, key=lambda one: (one.name != reference, abs(one.date - survey.date)))
    alike = on_same_surface(context.site, survey, others)
    first_choice = preceding(survey, alike, reference)
    if 0 < len(first_choice) < len(alike):
        with suppress(PlacementError):
            return align_to(source, survey.name, first_choice, context)
    try:
        return align_to(source, survey.name, alike or others, context)
    except PlacementError as error:
        if not any(source.footprint.intersects(other.footprint) for other in others):
            raise
        if alike:
            raise PlacementError(f"{error} {advice(survey, others)}") from error
    text = "Nothing on the new surface matches the old, so it lies where it is georeferenced."
    return Placement(remarks=[Remark(False, text)])


def advice(survey: Delivery, others: list[SurveyRecord]) -> str:
    """Name the causes of a failed alignment that are not the survey's own fault."""
    text = f"If the site was resurfaced, add 'resurfaced: [{survey.date}]' to its catalog entry."
    if len(others) == 1:
        text += f" If {others[0].name} is the one at fault, add it to 'exclude'."
    return text


@dataclass(frozen=True)
class Translated:
    """A source as if its georeferencing were less by `offset_m`, east and north."""

    source: Source
    offset_m: Points

    @property
    def grid(self) -> Grid:
        return self.source.grid

    @property
    def footprint(self) -> shapely.Geometry:
        return translate(self.source.footprint, *-self.offset_m)

    def to_source(self, shift: GroundField) -> GroundField:
        return replace(shift, values=shift.values + self.offset_m)

    def draw(self, tiles: Iterable[Tile], placement: GroundField) -> Iterator[Picture]:
        return self.source.draw(tiles, self.to_source(placement))


def shift_between_frames(
    source: Source, name: str, old: Imagery, context: RunContext
) -> GroundField | None:
    """Match a corrected survey with its old imagery, however far the correction has moved it.

    Returns the shift from the old frame to the corrected one, or None if it shows other ground.
    """
    centres = shapely.get_coordinates(shapely.centroid([old.footprint, source.footprint]))
    offsets_m = [centres[1] - centres[0]]
    if source.footprint.intersects(old.footprint):
        offsets_m.append(0 * offsets_m[0])  # the correction may be to its extent
    for offset_m in offsets_m:
        moved = Translated(source, offset_m)
        with suppress(PlacementError):
            return moved.to_source(align(moved, [old], None, False, context.pool, name).placement)
    return None
