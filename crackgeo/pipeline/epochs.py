"""Step 5 for one survey. A chapter depends on the surveys up to its own, and on nothing later."""

from functools import partial
from itertools import accumulate

import geopandas as gpd

from crackgeo.change.history import next_epoch, nothing_known
from crackgeo.change.linking import on_traced_line
from crackgeo.change.look_back import Archive
from crackgeo.change.registry import Registry
from crackgeo.change.visit import EpochInputs
from crackgeo.core.files import short_digest
from crackgeo.pipeline.process import RunContext
from crackgeo.pipeline.quality import WARN_ALIGNMENT_PX
from crackgeo.pipeline.records import SurveyRecord
from crackgeo.pipeline.store import read_table, write_tables

MIN_MOVEMENT_PX = 2
MOVEMENT_IN_ERRORS = 15  # of the median: errors of terrain, at trees and margins, have a long tail


def keys(surveys: list[SurveyRecord]) -> list[str]:
    chain = accumulate(
        surveys, lambda key, s: short_digest(key, s.key, s.date, s.revision), initial=""
    )
    return list(chain)[1:]


def movement_limit_m(pair: list[SurveyRecord]) -> float | None:
    """None if either fits loosely: its terrain is then wrong by enough to look like movement."""
    gsd_m = max(one.grid.gsd_m for one in pair)
    error_m = max(one.alignment_error_m or 0 for one in pair)
    if error_m > WARN_ALIGNMENT_PX * gsd_m:
        return None
    looseness = max(error_m / gsd_m, 1) ** 2  # past a pixel, the tail outgrows the median
    return max(MIN_MOVEMENT_PX * gsd_m, MOVEMENT_IN_ERRORS * looseness * error_m)


def write(surveys: list[SurveyRecord], setting: RunContext) -> None:
    """The chapter of the last of `surveys`. The others must have theirs."""
    store, (*earlier, survey) = setting.store, surveys
    *before_keys, key = keys(surveys)
    before = nothing_known()
    if earlier:
        before = {name: read_table(store.epoch_folder(before_keys[-1]), name) for name in before}
    stations, boxes = (
        read_table(store.survey_folder(survey.key), n) for n in ("stations", "boxes")
    )
    *pictures, today = (store.imagery(one, setting.crs) for one in surveys)
    site, stations["traced_at"] = setting.site, -1
    if earlier:
        last = read_table(store.survey_folder(earlier[-1].key), "stations")
        stations.loc[on_traced_line(stations, last, survey.grid.gsd_m), "traced_at"] = (
            len(earlier) - 1
        )
    visit = EpochInputs(
        stations=stations,
        boxes=gpd.GeoDataFrame(boxes),
        footprint=today.footprint,
        date=survey.date,
        gsd_m=survey.grid.gsd_m,
        alignment_error_m=max(one.alignment_error_m or 0 for one in surveys[-2:]),
        movement_limit_m=movement_limit_m(surveys[-2:]) if site.may_move else None,
        earlier_dates=[one.date for one in earlier],
        earlier_gsds_m=[one.grid.gsd_m for one in earlier],
        surface=site.surface,
        rules=site.ltccd,
    )
    archive = Archive(survey.name, today, pictures, setting.models, site.may_move)
    look = partial(archive.look, setting.pool)
    registries = (Registry(store.state / f"{kind}-ids.parquet") for kind in ("crack", "area"))
    write_tables(store.epoch_folder(key), next_epoch(before, visit, look, *registries))
