"""Step 5 for one survey. A chapter depends on the surveys up to its own, and on nothing later."""

from itertools import accumulate

import geopandas as gpd

from crackgeo.compare.history import Visit, next_chapter, nothing_known
from crackgeo.compare.look_back import look_back
from crackgeo.compare.registry import Registry
from crackgeo.files import short_digest
from crackgeo.site.process import WARN_ALIGNMENT_PX, Setting
from crackgeo.site.records import SurveyRecord
from crackgeo.site.store import read_table, write_tables

LEAST_MOVEMENT_PX = 2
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
    return max(LEAST_MOVEMENT_PX * gsd_m, MOVEMENT_IN_ERRORS * error_m)


def write(surveys: list[SurveyRecord], setting: Setting) -> None:
    """The chapter of the last of `surveys`. The others must have theirs."""
    store, (*earlier, survey) = setting.store, surveys
    *before_keys, key = keys(surveys)
    before = nothing_known()
    if earlier:
        before = {name: read_table(store.chapter_folder(before_keys[-1]), name) for name in before}
    stations, boxes = (
        read_table(store.survey_folder(survey.key), n) for n in ("stations", "boxes")
    )
    *pictures, today = (store.imagery(one, setting.crs) for one in surveys)
    visit = Visit(
        stations,
        gpd.GeoDataFrame(boxes),
        today.footprint,
        survey.grid.gsd_m,
        movement_limit_m(surveys[-2:]) if setting.site.may_move else None,
        [one.date for one in earlier],
        [one.grid.gsd_m for one in earlier],
    )
    look = look_back(today, stations, pictures, setting.models, setting.pool, survey.name)
    registries = (Registry(store.state / f"{kind}-ids.parquet") for kind in ("crack", "area"))
    write_tables(store.chapter_folder(key), next_chapter(before, visit, look, *registries))
