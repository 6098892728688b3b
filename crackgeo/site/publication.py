"""Step 6 for a site: gather its chapters and publish them, losing nothing that an analyst saved."""

import datetime as dt
import shutil
from pathlib import Path

import pandas as pd
import shapely

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.files import atomically, file_digest, short_digest
from crackgeo.patches.imagery import MOSAIC
from crackgeo.publish import layers, quantities, reviews
from crackgeo.publish.geopackage import is_being_edited, write_geopackage
from crackgeo.publish.schema import LAYERS
from crackgeo.site import chapters
from crackgeo.site.records import Publication, SiteRecord, SurveyRecord
from crackgeo.site.store import Store, read_table
from crackgeo.workers import console

IN_CHAPTERS = [name for name in LAYERS if name not in ("cracks", "sections", "surveys")]


def survey_rows(store: Store, record: SiteRecord, surveys: list[SurveyRecord]) -> pd.DataFrame:
    rows: dict[str, dict[str, object]] = {}
    for name, failure in sorted(record.failures.items()):
        date = failure.arrival and failure.arrival.date
        rows[name] = {"survey_date": date, "quality": "fail", "quality_reason": failure.reason}
    for survey in surveys:
        mosaic = store.imagery_folder(survey.name, survey.imagery_key) / MOSAIC
        rows[survey.name] = {
            "survey_date": survey.date,
            "gsd_mm": 1000 * survey.grid.gsd_m,
            "alignment_error_mm": survey.alignment_error_m and 1000 * survey.alignment_error_m,
            "quality": survey.quality,
            "quality_reason": survey.reason,
            "imagery": mosaic.relative_to(store.folder).as_posix(),
            "model": survey.model,
            "geometry": shapely.from_wkb(survey.footprint_wkb),
        }
    return pd.DataFrame([{"survey": name, **row} for name, row in rows.items()])


def history_rows(
    site: Site, store: Store, surveys: list[SurveyRecord], crs: str
) -> dict[str, pd.DataFrame]:
    if not surveys:
        return {name: pd.DataFrame() for name in LAYERS}
    folders = [store.chapter_folder(key) for key in chapters.keys(surveys)]
    tables = {
        name: pd.concat(
            [
                read_table(folder, name).assign(
                    survey=survey.name, survey_date=pd.Timestamp(survey.date)
                )
                for folder, survey in zip(folders, surveys, strict=True)
            ],
            ignore_index=True,
        )
        for name in IN_CHAPTERS
    }
    cracks = layers.last_known(
        read_table(folders[-1], "known"), tables["observations"], tables["lineage"]
    )
    named = layers.with_ids(tables | {"cracks": cracks, "sections": pd.DataFrame()})
    named = reviews.with_reviews(named, reviews.read_log(store.review_log))
    named["cracks"] = quantities.with_severity(named["cracks"], site.severity_scheme)
    if site.centreline:
        centreline = read_drawing(site.centreline, LINES, crs)
        named["cracks"] = quantities.along_road(named["cracks"], centreline)
        named["sections"] = quantities.sections(named["cracks"], centreline, site.section_m)
    return named


def dated(path: Path, word: str) -> Path:
    return path.with_stem(f"{path.stem}-{word}-{dt.datetime.now():%Y%m%d-%H%M%S}")


def keep_edits(store: Store, record: SiteRecord) -> None:
    """Log the reviews in every file of ours, and copy the main one if it is not as we left it."""
    unknown = {store.geopackage.name: Publication(digest="", reviews=0)}
    for name, published in (unknown | record.publications).items():
        path = store.folder / name
        if (
            not path.exists()
            or is_being_edited(path)
            or (digest := file_digest(path)) == published.digest
        ):
            continue
        reviews.read_back(path, published.reviews, store.review_log)
        if path == store.geopackage:
            with atomically(dated(path, "edited")) as draft:
                shutil.copyfile(path, draft)
            console.print(f"{path} had been edited. A copy of it is kept beside it.")
        record.publications[name] = published.model_copy(update={"digest": digest})


def publish(
    site: Site, store: Store, record: SiteRecord, surveys: list[SurveyRecord]
) -> Path | None:
    assert record.crs
    failures = sorted((name, failure.reason) for name, failure in record.failures.items())
    centreline = site.centreline and read_drawing(site.centreline, LINES, record.crs).wkb
    key = short_digest(
        *chapters.keys(surveys), *failures, centreline, site.section_m, site.severity_scheme
    )
    if key == record.published_key and store.geopackage.exists():
        return None

    keep_edits(store, record)
    tables = history_rows(site, store, surveys, record.crs) | {
        "surveys": survey_rows(store, record, surveys)
    }
    draft, target = store.state / "draft.gpkg", store.geopackage
    for leftover in store.state.glob("draft.gpkg*"):
        leftover.unlink()
    write_geopackage(draft, tables, record.crs)
    published = Publication(
        digest=file_digest(draft), reviews=len(reviews.read_log(store.review_log))
    )
    if replaced(target, draft, record):
        record.published_key = key
    else:
        target = draft.replace(dated(target, "results"))
        console.print(
            f"{store.geopackage} is in use, so the results are in {target.name} beside it."
        )
    record.publications[target.name] = published
    return target


def replaced(target: Path, draft: Path, record: SiteRecord) -> bool:
    """Move the draft into place, unless the target is open or has edits that were not kept."""
    kept = record.publications.get(target.name)
    if target.exists() and (
        is_being_edited(target) or not kept or file_digest(target) != kept.digest
    ):
        return False
    try:
        draft.replace(target)
    except PermissionError:  # Windows, while QGIS has the file loaded
        return False
    return True
