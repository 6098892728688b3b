"""Step 6 for a site: publish its history, if that or the reviews have changed."""

import datetime as dt
import shutil
from contextlib import suppress
from pathlib import Path

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.core.errors import InputError
from crackgeo.core.files import atomically, short_digest, write_text
from crackgeo.core.workers import Pool
from crackgeo.export import reviews
from crackgeo.export.changes import as_csv, change_list
from crackgeo.export.geopackage import is_being_edited, write_geopackage
from crackgeo.export.project import project_file
from crackgeo.export.report import report_page
from crackgeo.export.verdict import index_page, verdict_of
from crackgeo.pipeline import epochs
from crackgeo.pipeline.gathering import gather
from crackgeo.pipeline.output_writer import OutputWriter
from crackgeo.pipeline.records import SiteRecord, SurveyRecord
from crackgeo.pipeline.store import Store

NO_FRAME = "EPSG:4326"  # for the empty layers of a site whose every survey has failed


def issue(store: Store, surveys: list[SurveyRecord], geopackage: Path, report: str) -> None:
    """Keep what was first said on each state of the history."""
    folder = store.folder / "issued" / f"{surveys[-1].name}-{epochs.keys(surveys)[-1]}"
    if not folder.exists():
        with atomically(folder) as draft:
            write_text(draft / "report.html", report)
            shutil.copyfile(geopackage, draft / store.geopackage.name)


def publish(
    site: Site, store: Store, record: SiteRecord, surveys: list[SurveyRecord], pool: Pool
) -> Path | None:
    """Returns the GeoPackage that was written, if any."""
    shelf, crs = OutputWriter(store, record), record.crs or NO_FRAME
    shelf.collect_edits()
    held = len(reviews.read_log(store.review_log))
    failures = sorted((name, failure.reason) for name, failure in record.failures.items())
    centreline = site.centreline and read_drawing(site.centreline, LINES, crs).wkb
    settings = centreline, site.section_m, site.severity_scheme, site.overdue_days
    key = short_digest(*epochs.keys(surveys), *failures, *settings, held)
    whole = all((store.folder / name).exists() for name in (store.geopackage.name, *record.shelved))
    if (
        whole
        and key == record.published_key
        and (not record.diverted or is_being_edited(store.geopackage))
    ):
        return None

    tables = gather(site, store, record, surveys, crs, pool)
    changes = change_list(tables)
    verdict = verdict_of(
        tables["surveys"], changes, set(tables["movement"]["survey"]), site.overdue_days
    )
    imagery = store.imagery(surveys[-1], crs) if surveys else None
    report = report_page(store.name, store.folder, tables, changes, verdict, imagery)
    for leftover in store.state.glob("draft.gpkg*"):
        leftover.unlink()
    write_geopackage(draft := store.state / "draft.gpkg", tables, crs)
    if surveys:
        issue(store, surveys, draft, report)
    written = shelf.put_geopackage(draft, held)
    shelf.put(f"{store.name}.qgz", project_file(store.name, tables["surveys"], crs))
    shelf.put("report.html", report.encode())
    shelf.put("changes.csv", as_csv(changes))
    record.published_key, record.diverted, record.verdict = (
        key,
        written != store.geopackage,
        verdict,
    )
    return written


def write_index(output: Path) -> None:
    verdicts = {}
    for state in output.glob("*/.state"):
        with suppress(InputError):  # that site's own run says what is wrong with it
            if verdict := Store(output, state.parent.name).load().verdict:
                verdicts[state.parent.name] = verdict
    write_text(output / "index.html", index_page(verdicts, dt.date.today()))
