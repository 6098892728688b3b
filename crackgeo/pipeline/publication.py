"""Publish a site's history, if that or the reviews have changed."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.core.errors import InputError, explain_disk_errors
from crackgeo.core.files import atomically, short_digest, write_text
from crackgeo.export import history
from crackgeo.export.changes import as_csv, list_changes
from crackgeo.export.geopackage import with_row_ids, write_geopackage
from crackgeo.export.history import ComparedSurvey, FailedSurvey, Tables
from crackgeo.export.output_folder import OutputFolder
from crackgeo.export.project import build_project
from crackgeo.export.report import render_report
from crackgeo.export.verdict import Verdict, format_count, judge_site, render_index
from crackgeo.pipeline import epochs
from crackgeo.pipeline.context import describe_models, describe_settings
from crackgeo.pipeline.records import SiteRecord
from crackgeo.pipeline.state import SiteState
from crackgeo.pipeline.store import Store


def output_folder(state: SiteState) -> OutputFolder:
    store, record = state.store, state.record
    return OutputFolder(
        store.geopackage, store.review_log, record.output, partial(store.save, record)
    )


def publish(state: SiteState) -> Path | None:
    """Save the site record and publish it. Returns the GeoPackage that was written, if any."""
    store, record, written = state.store, state.record, None
    if not record.surveys and not record.failures:
        return None
    with explain_disk_errors():
        store.save(record)
        output = output_folder(state)
        output.collect_edits()
        key = publication_key(state, len(output.read_log()))
        if key != record.published_key or not output.is_current():
            record.published_key = None  # until every file is written
            written = write_results(state, output)
            record.published_key = key
            store.save(record)
        write_index(store.folder.parent)
        store.remove_unused(record)
    return written


def publication_key(state: SiteState, review_count: int) -> str:
    """Digest everything that the published files are made from."""
    site = state.site
    epoch_keys = (survey.artifacts["epoch"].key for survey in state.surveys)
    failures = sorted((name, failure.reason) for name, failure in state.record.failures.items())
    centreline = site.centreline and read_drawing(site.centreline, LINES, state.crs).wkb
    settings = centreline, site.section_m, site.severity_scheme, site.overdue_days
    return short_digest(*epoch_keys, *failures, *settings, review_count, version("crackgeo"))


def compared_surveys(state: SiteState) -> list[ComparedSurvey]:
    surveys, compared = state.surveys, []
    for count, survey in enumerate(surveys, start=1):
        error_m, files = survey.alignment_error_m, format_count(len(survey.files), "file")
        attributes: dict[str, object] = {
            "alignment_error_mm": None if error_m is None else 1000 * error_m,
            "quality": survey.quality,
            "quality_reason": survey.reason,
            "model": describe_models(survey),
            "inputs": f"{files}, {short_digest(*survey.contents)}",
            "settings": describe_settings(survey),
        }
        compared.append(
            ComparedSurvey(
                name=survey.name,
                date=survey.date,
                ground=survey.ground,
                is_baseline=epochs.is_baseline(surveys[:count], state.site),
                imagery=state.store.imagery(survey, state.crs),
                read_tables=partial(state.store.artifacts.read_tables, survey.artifacts["epoch"]),
                attributes=attributes,
            )
        )
    return compared


def write_results(state: SiteState, output: OutputFolder) -> Path:
    site, store, record, crs = state.site, state.store, state.record, state.crs
    surveys, log = compared_surveys(state), output.read_log()
    failed = [
        FailedSurvey(name, failure.delivery.date if failure.delivery else None, failure.reason)
        for name, failure in sorted(record.failures.items())
    ]
    tables = history.history_rows(site, surveys, log, crs)
    history.add_pictures(tables, store.folder, surveys, state.pool)
    tables["surveys"] = history.survey_rows(store.folder, surveys, failed, tables["coverage"])
    changes = list_changes(tables)
    moved = set(tables["movement"]["survey"])
    verdict = judge_site(tables["surveys"], changes, moved, site.overdue_days)
    imagery = surveys[-1].imagery if surveys else None
    report = partial(render_report, store.name, store.folder, tables, changes, verdict, imagery)

    for leftover in store.state.glob("draft.gpkg*"):
        leftover.unlink()
    numbered = with_row_ids(tables, record.output.row_ids)
    write_geopackage(draft := store.state / "draft.gpkg", numbered, crs, len(log))
    issue(state, numbered, report, len(log))
    written = output.put_geopackage(draft, len(log))
    output.put(f"{store.name}.qgz", build_project(store.name, tables["surveys"], crs))
    output.put("report.html", report().encode())
    output.put("changes.csv", as_csv(changes))
    record.verdict = verdict.model_dump(mode="json")
    return written


def issue(state: SiteState, tables: Tables, report: Callable[..., str], review_count: int) -> None:
    """Keep what was first said of each state of the history.

    The GeoPackage leaves out the surveys' rows that an earlier issue holds. Otherwise the folder
    would grow with the square of the number of surveys.
    """
    store, record = state.store, state.record
    keys = {survey.name: survey.artifacts["epoch"].key for survey in state.surveys}
    if unissued := [name for name, key in keys.items() if key not in record.issued]:
        folder = store.folder / "issued" / f"{unissued[-1]}-{keys[unissued[-1]]}"
        if not folder.exists():
            with atomically(folder) as draft:
                write_text(draft / "report.html", report(issued_on=dt.date.today()))
                rows = history.only_surveys(tables, unissued)
                write_geopackage(draft / store.geopackage.name, rows, state.crs, review_count)
        record.issued += [keys[name] for name in unissued]


def published_verdict(record: SiteRecord) -> Verdict | None:
    return Verdict.model_validate(record.verdict) if record.verdict else None


def write_index(output: Path) -> None:
    """Write the page of all the sites in an output folder."""
    verdicts = {}
    for state in output.glob("*/.state"):
        with suppress(InputError):  # that site's own run says what is wrong with it
            if verdict := published_verdict(Store(output, state.parent.name).load()):
                verdicts[state.parent.name] = verdict
    write_text(output / "index.html", render_index(verdicts, dt.date.today()))
