"""Work on a site from Python: process its surveys, redo them, and read its results."""

import datetime as dt
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import xarray as xr

from crackgeo.api.site_imagery import open_cube
from crackgeo.catalog.sites import Site, Surface, load_catalog
from crackgeo.core.errors import InputError, explain_disk_errors
from crackgeo.core.workers import Device, InProcess, Pool, Workers
from crackgeo.export.schema import LAYERS
from crackgeo.export.verdict import Verdict
from crackgeo.pipeline import summary
from crackgeo.pipeline.backfill import Backfill, Redo, RequestError
from crackgeo.pipeline.checks import Finding, check_site, require_model, with_remembered_surface
from crackgeo.pipeline.differences import describe_differences, find_differences, reported_changes
from crackgeo.pipeline.publication import output_folder, publish, published_verdict
from crackgeo.pipeline.records import FORMAT
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.steps import Step, StepRunner, run_directly
from crackgeo.pipeline.store import Store
from crackgeo.pipeline.summary import Notice, SurveyOutcome

__all__ = [
    "Device",
    "Finding",
    "InputError",
    "MonitoredSite",
    "Notice",
    "Redo",
    "RequestError",
    "RunResult",
    "Step",
    "StepRunner",
    "Surface",
    "SurveyOutcome",
    "Workers",
    "open_site",
    "open_sites",
]

PathLike = str | os.PathLike[str]
Day = dt.date | str | None


@dataclass(frozen=True)
class RunResult:
    """What `update` or `backfill` did.

    Attributes:
        message: What the command line prints, which is also `str(result)`.
        geopackage: The file that was written, or None if nothing was published.
        surveys: Each survey's quality, and its numbers of cracks and changes.
        failures: For `update`, each failed survey's name and the reason.
        verdict: The site's state as last published.
        differences: For `backfill`, a row per change before or after it: `change_id`,
            `difference` (`added`, `removed`, `altered` or `same`), `kind_before`, `kind_after`,
            `length_before_m`, `length_after_m` and `review`.
    """

    message: str
    geopackage: Path | None = None
    surveys: list[SurveyOutcome] = field(default_factory=list, repr=False)
    failures: dict[str, str] = field(default_factory=dict)
    verdict: Verdict | None = field(default=None, repr=False)
    differences: pd.DataFrame | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class MonitoredSite:
    """One site's surveys and results. Get one from `open_site`.

    Attributes:
        name: The site's name, which is also that of its output folder.
        settings: Its entry in the catalog.
        output: The folder that holds every site's output folder.
    """

    name: str
    settings: Site = field(repr=False)
    output: Path

    @property
    def folder(self) -> Path:
        """The folder of this site's results."""
        return self._store.folder

    @property
    def surface(self) -> Surface:
        """The surface that the site names, or else the one that it was last run with."""
        with suppress(InputError):  # `check` says what is wrong with the working state
            return with_remembered_surface(self.settings, self._store.load()).surface
        return self.settings.surface

    def check(self) -> list[Finding]:
        """Validate the settings, the surveys' headers and the stored files, and write nothing."""
        return list(check_site(self.settings, self._store))

    def plan(
        self,
        redo: Redo | None = None,
        start: Day = None,
        end: Day = None,
        *,
        model: PathLike | None = None,
        settle_minutes: float = 0,
    ) -> list[Step]:
        """List the steps that `update` would take or, given `redo`, those of that backfill."""
        request = Backfill(redo, as_date(start), as_date(end)) if redo else None
        with self._opened(InProcess("cpu"), model, settle_minutes) as run:
            return [*request.plan(run), Step("publish", self.name)] if request else run.plan()

    def preview(
        self,
        redo: Redo = "detection",
        start: Day = None,
        end: Day = None,
        *,
        model: PathLike | None = None,
        settle_minutes: float = 0,
    ) -> str:
        """Say in words what a backfill would do, with the dates that it covers."""
        request = Backfill(redo, as_date(start), as_date(end))
        with self._opened(InProcess("cpu"), model, settle_minutes) as run:
            steps = [f"  {step}" for step in request.plan(run)]
            return "\n".join([f"A backfill would redo {request.describe(run)}:", *steps])

    def update(
        self,
        *,
        workers: Pool | None = None,
        settle_minutes: float = 0,
        run_step: StepRunner = run_directly,
        notify: Callable[[Notice], None] | None = None,
    ) -> RunResult:
        """Process the surveys that are new or changed, compare them, and publish the results.

        A survey that fails stops no other, and is named in the result's `failures`.

        Args:
            workers: Where the patches are worked on. The default is this process, on one core.
                For a Dask cluster, pass the `workers` of `with Workers() as workers:`.
            settle_minutes: Leave a survey alone if a file of it arrived within this time.
            run_step: Is given each step and the function that takes it. Flows make tasks with it.
            notify: Is called once ever for each finding that needs attention.

        Raises:
            InputError: The site as a whole cannot be run. The message gives the cause and the fix.
        """
        with self._opened(workers or InProcess(), None, settle_minutes) as run:
            written = run.bring_up_to_date(run_step)
            rows = announce(run, notify)
            message = "\n".join(summary.describe_run(run, written, rows))
            failures = {name: failure.reason for name, failure in run.record.failures.items()}
            return RunResult(message, written, rows, failures, published_verdict(run.record))

    def backfill(
        self,
        redo: Redo = "detection",
        start: Day = None,
        end: Day = None,
        *,
        model: PathLike | None = None,
        trial: bool = False,
        workers: Pool | None = None,
        settle_minutes: float = 0,
        run_step: StepRunner = run_directly,
        notify: Callable[[Notice], None] | None = None,
    ) -> RunResult:
        """Redo surveys that were processed before, and say which changes differ as a result.

        It takes the steps that `plan` lists, and takes effect whole or not at all. Crack ids and
        reviews are kept. The last four arguments are as for `update`.

        Args:
            redo: From which step on: "comparison", "detection", "everything", or "frame", which
                also moves the site to the reference survey's present georeferencing.
            start: The first survey date to redo. Later surveys are always compared again.
            end: The last survey date to redo.
            model: Weights to use in place of the site's own.
            trial: Only say what would differ, and publish nothing.

        Raises:
            InputError: The request is wrong or a step failed, and nothing has changed.
        """
        request = Backfill(redo, as_date(start), as_date(end))
        with self._opened(workers or InProcess(), model, settle_minutes) as run:
            steps, scope, before = request.plan(run), request.describe(run), reported_changes(run)
            output = output_folder(run)
            output.collect_edits()  # this saves the record, so it must come before any step
            request.carry_out(run, steps, run_step)
            differences = find_differences(before, reported_changes(run), output.read_log())
            lines = [f"  {step}" for step in steps if step.note] + describe_differences(differences)
            if trial:
                message = "\n".join([f"A trial redid {scope}. Nothing was published.", *lines])
                return RunResult(message, differences=differences)
            written = run_step(Step("publish", self.name), partial(publish, run))
            rows = announce(run, notify)
            lines = [f"Redid {scope}.", *lines, summary.describe_results(run, written)]
            return RunResult(
                "\n".join(lines), written, rows, {}, published_verdict(run.record), differences
            )

    def layer(self, name: str) -> gpd.GeoDataFrame:
        """Read one published layer, such as "new_cracks". `lineage` has no geometry."""
        if name not in LAYERS:
            raise InputError(f"There is no layer '{name}'. Choose from: {', '.join(LAYERS)}.")
        store = self._store
        path = store.geopackage.with_name(store.load().output.results or store.geopackage.name)
        if not path.exists():
            raise InputError(f"{path} does not exist yet. Update the site first.")
        return gpd.GeoDataFrame(pyogrio.read_dataframe(path, name))

    def imagery(self, gsd_m: float | None = None) -> xr.DataArray:
        """Open the aligned imagery of every survey as a lazy cube of (time, band, y, x), in uint8.

        The bands are `red`, `green`, `blue` and `alpha`, which is 0 where a survey shows nothing.
        `x` and `y` are pixel centres in the site's CRS, `cube.rio.crs`, and `survey` names each
        time. No pixel is read until it is asked for.

        Args:
            gsd_m: The size of a pixel. The default is that of the finest survey.
        """
        store = self._store
        record = store.load()
        included = (s for s in record.surveys.values() if s.name not in self.settings.exclude)
        surveys = sorted(included, key=lambda survey: (survey.date, survey.name))
        if not surveys or not record.crs:
            raise InputError(f"{self.name} has no imagery yet. Update the site first.")
        for survey in surveys if record.format == FORMAT else ():
            if damaged := store.artifacts.damaged_files(survey.artifacts["imagery"], refresh=False):
                raise InputError(f"{damaged[0]} is missing or damaged. Update the site first.")
        imagery = [store.imagery(survey, record.crs) for survey in surveys]
        return open_cube(imagery, [s.name for s in surveys], [s.date for s in surveys], gsd_m)

    @property
    def _store(self) -> Store:
        return Store(self.output, self.name)

    @contextmanager
    def _opened(
        self, pool: Pool, model: PathLike | None, settle_minutes: float
    ) -> Iterator[SiteRun]:
        store, settings = self._store, self.settings
        with explain_disk_errors(), store.lock():
            if model:
                settings = with_model(with_remembered_surface(settings, store.load()), Path(model))
            yield SiteRun(settings, store, pool, 60 * settle_minutes)


def with_model(settings: Site, model: Path) -> Site:
    """The catalog's trust is in its own model, and does not pass to whatever a form names."""
    model = model.resolve()
    trusted = settings.trust_model and model == settings.model
    settings = settings.model_copy(update={"model": model, "trust_model": trusted})
    try:
        require_model(settings)
    except InputError as error:
        raise RequestError(str(error)) from error
    return settings


def as_date(day: Day) -> dt.date | None:
    try:
        day = dt.date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise RequestError(f"Write '{day}' as year-month-day, like 2026-06-20.") from None
    return day.date() if isinstance(day, dt.datetime) else day


def announce(run: SiteRun, notify: Callable[[Notice], None] | None) -> list[SurveyOutcome]:
    """Pass on the notices that are new, and return each survey's outcome."""
    rows = summary.survey_outcomes(run)
    if notify:
        for notice in summary.new_notices(run, rows, dt.date.today()):
            notify(notice)
            run.record.announced.append(notice.key)
        run.store.save(run.record)
    return rows


def open_sites(
    source: PathLike,
    names: Iterable[str] = (),
    *,
    output: PathLike | None = None,
    surface: Surface | None = None,
) -> dict[str, MonitoredSite]:
    """Open the named sites of a catalog, or all of them. The arguments are as for `open_site`."""
    catalog = load_catalog(Path(source), surface)
    folder = Path(output or catalog.output).resolve()
    sites = catalog.chosen(list(names))
    if surface is None and Path(source).is_dir():  # so that the remembered surface applies
        sites = {
            name: Site.model_validate({"surveys": site.surveys}) for name, site in sites.items()
        }
    return {name: MonitoredSite(name, site, folder) for name, site in sites.items()}


def open_site(
    source: PathLike,
    name: str | None = None,
    *,
    output: PathLike | None = None,
    surface: Surface | None = None,
) -> MonitoredSite:
    """Open one site. Nothing is processed or written until you ask for it.

    Args:
        source: A catalog file, or one site's folder of surveys.
        name: The site's name in the catalog. It can be left out if there is only one.
        output: Where results go. The default is the catalog's `output`, or else `./output`.
        surface: "pavement" or "slope", for a folder. The default is the surface that the folder
            was last run with, or else "pavement".

    Raises:
        InputError: The catalog is faulty, or has no such site.
    """
    sites = open_sites(source, [name] if name else [], output=output, surface=surface)
    if len(sites) > 1:
        raise InputError(f"{source} has several sites. Name one of: {', '.join(sites)}.")
    (site,) = sites.values()
    return site
