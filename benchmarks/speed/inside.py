"""Time the steps that no command runs alone. The seconds returned leave out start-up."""

import datetime as dt
import tempfile
import time
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crackgeo.catalog.sites import Ltccd
from crackgeo.catalog.surveys import as_survey
from crackgeo.change.history import next_epoch, nothing_known
from crackgeo.change.registry import Registry
from crackgeo.change.schema import BLOCKS, MARKS, EpochInputs, Evidence, empty_table
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic, natural_crs
from crackgeo.core.tiles import batch_cells
from crackgeo.core.workers import Workers
from crackgeo.detect.patches import HALO_PX, find_patch_boxes, trim_patches
from crackgeo.detect.runtime import Models
from crackgeo.ml.simulation.plot import GSD_M, SOUTH_WEST_M
from crackgeo.patches.rectify import rectify
from crackgeo.photogrammetry.solving import solve_flight
from crackgeo.pipeline.intake import own_crs


def detect_boxes(source, models, cells):
    cores = trim_patches(source, cells)
    pictures = source.draw([core.grown(HALO_PX) for core in cores], GroundField.no_shift())
    return find_patch_boxes(source, models, cores, list(pictures))


def time_boxes(path):
    """Time the way from an orthomosaic to boxes in world coordinates."""
    with Workers("cpu") as pool:
        source = Orthomosaic.open(path, natural_crs(path))
        task = partial(detect_boxes, source, Models.find("pavement"))
        pool.map(task, [[(0, 0)]] * 8, "warming up", model=True)
        start = time.perf_counter()
        batches = batch_cells(source.grid.patches_over(source.footprint))
        pd.concat(pool.map(task, batches, "boxes", model=True))
        return time.perf_counter() - start


def time_rectifying(photos):
    """Return the seconds to solve a flight's poses and terrain, and those to write its patches."""
    survey = as_survey(photos)
    with Workers("cpu") as pool, tempfile.TemporaryDirectory() as folder:
        pool.map(own_crs, [survey] * 4, "warming up")
        start, crs = time.perf_counter(), own_crs(survey)
        flight = solve_flight(survey, crs, None, pool).flight
        solved = time.perf_counter()
        rectify(flight, GroundField.no_shift(), None, Path(folder), crs, pool, survey.name)
        return solved - start, time.perf_counter() - solved


def make_straight_cracks(count, stations, survey):
    """Return the stations of a grid of cracks, and a mask of those that are new in this survey.

    In the second survey, one crack in a hundred is twice as long. Positions are worked out as
    complex numbers, with east as the real part.
    """
    crack, rng = np.arange(count), np.random.default_rng(0)
    lengths = stations * (1 + survey * (crack % 100 == 0))
    starts = np.divmod(crack, round(count**0.5)) * np.array(5 * 2 * stations * GSD_M)
    ways, path = np.exp(1j * rng.uniform(0, 6.3, count)), np.repeat(crack, lengths)
    order = np.arange(len(path)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    at = (SOUTH_WEST_M + starts.T)[path] @ (1, 1j) + 2 * GSD_M * order * ways[path]
    at += np.random.default_rng(survey).normal(0, GSD_M / 5, (len(at), 2)) @ (1, 1j)
    alike = {"step_m": 2 * GSD_M, "score": 1.0, "width_mm": 20.0, "darkness_mm": 9.0, "z": np.nan}
    alike |= {"box_score": 0.0, "sealed": False, "clear": True}
    table = pd.DataFrame({"x": at.real, "y": at.imag, "path": path, "crack": path, **alike})
    return table, order >= stations


def time_history(count, stations=25):
    """Time the comparison of a second survey's cracks, with the imagery's evidence given."""
    dates, tables = [dt.date(2026, 3, 1), dt.date(2026, 5, 1)], nothing_known()
    with tempfile.TemporaryDirectory() as folder:
        registries = [Registry(Path(folder, kind)) for kind in ("cracks", "areas")]
        for survey, date in enumerate(dates):
            today, grown = make_straight_cracks(count, stations, survey)
            ground = shapely.box(today.x.min(), today.y.min(), today.x.max(), today.y.max())
            none = gpd.GeoDataFrame({"label": pd.Series(dtype="str"), "score": []}, geometry=[])
            today = today.assign(from_pair=grown, opening_px=np.nan, shear_px=np.nan)
            looks = pd.DataFrame({"station": today.index, "epoch": 0, "added": 0.95 * grown})
            looks = looks.assign(old=0.95 * ~grown, opened=0.0, sealed=0.0)[: survey * len(today)]
            evidence = Evidence(today, looks, empty_table(MARKS), empty_table(BLOCKS))
            earlier = dates[:survey], [GSD_M] * survey
            inputs = EpochInputs(
                none, ground, shapely.Polygon(), date, GSD_M, 0, None, *earlier, "pavement", Ltccd()
            )
            start = time.perf_counter()
            tables = next_epoch(tables, inputs, evidence, *registries)
    assert len(tables["extended_cracks"]) == count // 100
    return time.perf_counter() - start
