"""A site's state during one run, and the three things that can be done to a survey in it.

These change the site record in memory only. A run saves it after each step and a backfill once at
the end, which is what makes a backfill take effect whole or not at all.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError, PlacementError
from crackgeo.core.pictures import Source
from crackgeo.core.workers import Pool
from crackgeo.pipeline import epochs, intake
from crackgeo.pipeline.artifacts import Artifact
from crackgeo.pipeline.checks import check_settings, with_remembered_surface
from crackgeo.pipeline.context import RunContext
from crackgeo.pipeline.placement import (
    Placement,
    align_to,
    on_same_surface,
    place_among,
    preceding,
    shift_between_frames,
)
from crackgeo.pipeline.process import find_cracks, open_survey, write_imagery
from crackgeo.pipeline.records import Delivery, SurveyRecord
from crackgeo.pipeline.store import Store

NO_FRAME = "EPSG:4326"  # for the empty layers of a site whose every survey has failed


class SiteState:
    """Make and use it while holding `store.lock()`."""

    def __init__(self, site: Site, store: Store, pool: Pool, settle_s: float = 0) -> None:
        """A survey with a file newer than `settle_s` may still be copying, and is left alone."""
        self.store, self.pool = store, pool
        self.record = store.load_for_writing()
        self.site = with_remembered_surface(site, self.record)
        found = {s.name: s for s in check_settings(self.site, store, self.record)}
        self.copying = [name for name, s in found.items() if settle_s and s.quiet_s() < settle_s]
        self.present = {name: s for name, s in found.items() if name not in self.copying}
        for name in site.overrides.keys() & self.record.surveys.keys():
            self.amend(name, date=site.overrides[name].date)
        self._deliveries: dict[str, Delivery] = {}
        self._intact: set[str] = set()
        self._contexts: dict[tuple[str, int], RunContext] = {}

    @property
    def crs(self) -> str:
        return self.record.crs or NO_FRAME

    def context(self, crs: str | None = None) -> RunContext:
        """Contexts are kept, since each reads the model's files and the site's drawings."""
        key = crs or self.crs, self.record.revision
        return self._contexts.setdefault(key, RunContext(self.site, self.store, self.pool, *key))

    @property
    def surveys(self) -> list[SurveyRecord]:
        """The history, in order. A survey whose files are gone stays in it until it is excluded."""
        left_out = [name for name, failure in self.record.failures.items() if failure.left_out]
        names = self.record.surveys.keys() - {*self.site.exclude, *left_out}
        return sorted((self.record.surveys[n] for n in names), key=lambda s: (s.date, s.name))

    def amend(self, name: str, **changes: object) -> None:
        self.record.surveys[name] = self.record.surveys[name].model_copy(update=changes)

    def delivery(self, name: str) -> Delivery:
        """Read a present survey's date and files, once in a run."""
        if name not in self._deliveries:
            failure = self.record.failures.get(name)
            remembered = (failure and failure.delivery) or self.record.surveys.get(name)
            self._deliveries[name] = intake.read_delivery(self.present[name], self.site, remembered)
        return self._deliveries[name]

    def file_state(self, survey: SurveyRecord) -> intake.FileState | None:
        """Compare a placed survey's files with those that are there now, if any can be read."""
        if survey.name in self.present:
            with suppress(InputError):
                return intake.compare_files(self.delivery(survey.name), survey)
        return None

    def damaged_files(self, artifact: Artifact) -> list[Path]:
        if artifact.key in self._intact:
            return []
        damaged = self.store.artifacts.damaged_files(artifact)
        if not damaged:
            self._intact.add(artifact.key)
        return damaged

    def imagery_fault(self, survey: SurveyRecord) -> str | None:
        """Say why a survey's stored imagery cannot be used, if it cannot."""
        if damaged := self.damaged_files(survey.artifacts["imagery"]):
            return f"{damaged[0]} is missing or damaged"
        if survey.frame != self.record.frame:
            return "its imagery is in a frame that the site has left"
        return None

    def require_usable(self, surveys: Iterable[SurveyRecord]) -> None:
        """Refuse to go on without the id registries or the imagery of `surveys`."""
        if self.record.ids and (damaged := self.damaged_files(self.record.ids)):
            raise InputError(
                f"{damaged[0]} is missing or damaged, and says which id is which crack. Restore "
                f"{self.store.state} from a backup."
            )
        for survey in surveys:
            if fault := self.imagery_fault(survey):
                raise InputError(
                    f"The survey {survey.name} cannot be used: {fault}. Restore it from a backup, "
                    f"put the survey's own files back in {self.site.surveys} to have it remade, or "
                    "add the survey to 'exclude' in the catalog."
                )

    def uncompared(self) -> list[SurveyRecord]:
        """List the first survey whose epoch is missing or out of date, and all those after it."""
        surveys = self.surveys
        for count, survey in enumerate(surveys, start=1):
            epoch = survey.artifacts.get("epoch")
            inputs = epochs.epoch_inputs(surveys[:count], self.site)
            if not epoch or epoch.inputs != inputs or self.damaged_files(epoch):
                return surveys[count - 1 :]
        return []

    def process(self, name: str, as_reference: bool = False) -> None:
        """Place a survey from its own files, and find its cracks.

        With `as_reference`, its georeferencing becomes the site's frame, and the other surveys must
        be processed again. The site's only survey is always the reference.
        """
        survey, delivery, record = self.present[name], self.delivery(name), self.record
        others = [other for other in self.surveys if other.name != name]
        for twin in (other for other in others if other.contents == delivery.contents):
            raise InputError(
                f"{survey.path} is a copy of the survey {twin.name}. Remove it or, if it was "
                f"renamed, add {twin.name} to 'exclude' in the catalog."
            )
        if not others and self.site.reference not in (None, name, *record.surveys):
            raise InputError(f"It waits for the 'reference' survey, {self.site.reference}.")
        own_crs = intake.own_crs(survey)
        free_to_move = as_reference or record.surveys.keys() <= {name}
        context = self.context((self.site.crs or own_crs) if free_to_move else record.crs)

        source, raised, remarks = open_survey(survey, context)
        if as_reference or (not others and name in record.surveys):
            placement = self.correct_frame(source, delivery, context)
        else:
            placement = self.find_placement(source, survey, delivery, others, context)
        placed = find_cracks(
            write_imagery(source, raised, delivery, placement, remarks, context), context
        )

        if placement.starts_frame:
            if record.ids:
                shift = placement.from_old_frame
                record.ids = epochs.move_ids(record.ids, shift, self.store.artifacts)
            record.crs, record.reference, record.frame = context.crs, name, record.frame + 1
        former = record.surveys.get(name)
        artifacts = (former.artifacts if former else {}) | placed.artifacts
        record.surveys[name] = placed
        self.amend(name, artifacts=artifacts, frame=record.frame)

    def find_placement(
        self,
        source: Source,
        survey: Survey,
        delivery: Delivery,
        others: list[SurveyRecord],
        context: RunContext,
    ) -> Placement:
        reference, former = self.record.reference, self.record.surveys.get(delivery.name)
        if not others:
            # Excluded surveys may come back, so their frame is kept if this survey fits them.
            if excluded := [s for s in self.record.surveys.values() if not self.imagery_fault(s)]:
                with suppress(PlacementError):
                    return align_to(source, delivery.name, excluded, context)
            return Placement(starts_frame=True)
        usable = [other for other in others if not self.imagery_fault(other)]
        leads = not preceding(delivery, on_same_surface(self.site, delivery, others), reference)
        # The same raster lies where it lay. A flight that is solved again may not quite.
        if leads and self.lay_unaligned(former) and (survey.kind == "orthomosaic" or not usable):
            return Placement()
        if not usable:
            raise InputError("It waits for another survey's imagery, to be aligned to.")
        return place_among(source, delivery, usable, reference, context)

    def lay_unaligned(self, survey: SurveyRecord | None) -> bool:
        """Say whether the same files were placed in this frame by their own georeferencing."""
        if survey is None or survey.frame != self.record.frame:
            return False
        return survey.alignment_error_m is None and self.file_state(survey) == "unchanged"

    def correct_frame(self, source: Source, delivery: Delivery, context: RunContext) -> Placement:
        """Take the frame from a survey that was placed before, if it still shows that ground."""
        former = self.record.surveys[delivery.name]
        if (
            self.lay_unaligned(former)
            and context.crs == self.record.crs
            and source.grid == former.grid
        ):
            return Placement()
        if self.imagery_fault(former):
            if source.footprint.intersects(former.footprint):
                return Placement(starts_frame=True)
        else:
            old = self.store.imagery(former, self.crs)
            if shift := shift_between_frames(source, delivery.name, old, context):
                return Placement(starts_frame=True, from_old_frame=shift)
        if set(former.contents) & set(delivery.contents):  # the same photos, once solved badly
            return Placement(starts_frame=True)
        raise PlacementError(
            f"{delivery.name} shows other ground than the survey of that name in "
            f"{self.store.folder}. If it is another site, choose another --output. If it is this "
            f"one, give it a new name and add {delivery.name} to 'exclude' in the catalog."
        )

    def detect(self, name: str) -> None:
        self.record.surveys[name] = find_cracks(self.record.surveys[name], self.context())

    def compare(self, name: str) -> None:
        """Make a survey's epoch. The surveys before it must have theirs."""
        names = [survey.name for survey in self.surveys]
        history = self.surveys[: names.index(name) + 1]
        compared, ids = epochs.compare(history, self.record.ids, self.context())
        self.record.surveys[name], self.record.ids = compared, ids
