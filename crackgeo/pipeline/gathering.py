"""Gather a site's chapters into the tables that are published."""

import pandas as pd
import shapely

from crackgeo.catalog.drawings import LINES, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.change.history import Tables
from crackgeo.core.files import short_digest
from crackgeo.core.workers import Pool, batched
from crackgeo.export import layers, quantities, reviews
from crackgeo.export.pictures import Pair, write_pairs
from crackgeo.export.schema import CHANGES, LAYERS
from crackgeo.export.styles import BLUE, RED
from crackgeo.export.verdict import format_count
from crackgeo.patches.imagery import MOSAIC
from crackgeo.pipeline import epochs
from crackgeo.pipeline.records import SiteRecord, SurveyRecord
from crackgeo.pipeline.store import Store, read_table

IN_EPOCHS = [n for n in LAYERS if n not in ("cracks", "sections", "surveys", "unmatched_reviews")]
PAIRS_PER_TASK = 20


def survey_rows(
    store: Store, record: SiteRecord, surveys: list[SurveyRecord], coverage: pd.DataFrame
) -> pd.DataFrame:
    """A survey whose files have since gone bad keeps its results, with a warning."""
    rows: dict[str, dict[str, object]] = {}
    flown = shapely.Polygon()
    for survey in surveys:
        mosaic = store.imagery_folder(survey.name, survey.imagery_key) / MOSAIC
        seen = coverage["geometry"][
            (coverage["survey"] == survey.name) & (coverage["state"] == "seen")
        ]
        files = format_count(len(survey.files), "file")
        rows[survey.name] = {
            "survey_date": survey.date,
            "gsd_mm": 1000 * survey.grid.gsd_m,
            "alignment_error_mm": survey.alignment_error_m and 1000 * survey.alignment_error_m,
            "compared_share": (shapely.union_all(seen) & flown).area / flown.area
            if flown
            else None,
            "quality": survey.quality,
            "quality_reason": survey.reason,
            "imagery": mosaic.relative_to(store.folder).as_posix(),
            "model": survey.model,
            "inputs": f"{files}, {short_digest(*survey.contents)}",
            "settings": survey.settings,
            "geometry": shapely.from_wkb(survey.footprint_wkb),
        }
        flown |= shapely.from_wkb(survey.footprint_wkb)
    for name, failure in sorted(record.failures.items()):
        if name in rows:
            rows[name] |= {
                "quality": "warn",
                "quality_reason": f"{failure.reason} Its earlier results are kept.",
            }
        else:
            date = failure.arrival and failure.arrival.date
            rows[name] = {"survey_date": date, "quality": "fail", "quality_reason": failure.reason}
    table = pd.DataFrame([{"survey": name, **row} for name, row in rows.items()])
    table = table.reindex(columns=[*LAYERS["surveys"].fields, "geometry"])
    return table.astype(dict.fromkeys(("gsd_mm", "alignment_error_mm", "compared_share"), float))


def history_rows(site: Site, store: Store, surveys: list[SurveyRecord], crs: str) -> Tables:
    empty = {
        name: pd.DataFrame(columns=[*layer.fields, "geometry"]) for name, layer in LAYERS.items()
    }
    log = reviews.read_log(store.review_log)
    if not surveys:
        return empty
    folders = [store.epoch_folder(key) for key in epochs.keys(surveys)]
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
        for name in IN_EPOCHS
    }
    known = read_table(folders[-1], "known")
    tables["cracks"] = layers.last_known(known, tables["observations"], tables["lineage"])
    tables = empty | reviews.with_reviews(layers.with_ids(tables), log)
    tables["cracks"] = quantities.with_severity(tables["cracks"], site.severity_scheme)
    if site.centreline:
        centreline = read_drawing(site.centreline, LINES, crs)
        tables["cracks"] = quantities.along_road(tables["cracks"], centreline)
        tables["sections"] = quantities.sections(tables["cracks"], centreline, site.section_m)
    return tables


def add_pictures(
    tables: Tables, store: Store, surveys: list[SurveyRecord], crs: str, pool: Pool
) -> None:
    """A picture is named by what it shows, so it is drawn once and never changes."""
    imagery, missing = {survey.name: store.imagery(survey, crs) for survey in surveys}, []
    for layer, rgb in zip(CHANGES, (BLUE, RED), strict=True):
        names = []
        for change in tables[layer].itertuples():
            place = list(imagery).index(change.survey)
            absent = [s for s in surveys[:place] if pd.Timestamp(s.date) == change.last_absent_date]
            before, after = (absent or surveys[:place])[-1], surveys[place]
            key = short_digest(
                change.geometry.wkb_hex, rgb, *((s.imagery_key, s.date) for s in (before, after))
            )
            names.append(f"pictures/{key}.jpg")
            if not (path := store.folder / names[-1]).exists():
                dated = {
                    f"{word}: {s.date}": imagery[s.name]
                    for word, s in (("Before", before), ("After", after))
                }
                missing.append(Pair(path, change.geometry, rgb, dated))
        tables[layer]["picture"] = names
    if missing:
        lots = batched(missing, PAIRS_PER_TASK)
        pool.map(write_pairs, lots, f"{surveys[-1].name}: drawing changes", False)


def gather(
    site: Site, store: Store, record: SiteRecord, surveys: list[SurveyRecord], crs: str, pool: Pool
) -> Tables:
    tables = history_rows(site, store, surveys, crs)
    add_pictures(tables, store, surveys, crs, pool)
    return tables | {"surveys": survey_rows(store, record, surveys, tables["coverage"])}
