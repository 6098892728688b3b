"""From a drawn probability to stations, with no network: the tables are as they are declared."""

from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest

from crackgeo.core.pictures import Picture
from crackgeo.core.tiles import Tile
from crackgeo.vectorize.assemble import assemble_cracks
from crackgeo.vectorize.ridges import ridge_pixels
from crackgeo.vectorize.tables import RIDGE_COLUMNS, STATION_COLUMNS


def kinds(dtypes):
    return {name: np.dtype(dtype).kind for name, dtype in dtypes.items()}


@pytest.mark.parametrize("length_px", [0, 100])
def test_ridges_and_stations_have_their_declared_columns_and_units(length_px):
    line = np.zeros((80, 160), bool)
    line[38:43, 30 : 30 + length_px] = True
    rgb = np.dstack([np.where(line, 100, 200).astype(np.uint8)] * 3)
    ridges = ridge_pixels(Picture(rgb, np.ones(line.shape, np.uint8)), np.float32(line), 0.5, 8)
    boxes = gpd.GeoDataFrame({"label": [], "score": []}, geometry=[])
    tracing = SimpleNamespace(surface="pavement", crack_threshold=0.5)
    stations = assemble_cracks(ridges, boxes, Tile(0, 0, 0.004, 160, 80), tracing)

    for table, columns in (ridges, RIDGE_COLUMNS), (stations, STATION_COLUMNS):
        assert kinds(table.dtypes) == kinds({name: one.dtype for name, one in columns.items()})
    assert stations["step_m"].sum() == pytest.approx(0.004 * length_px, rel=0.06)
    if length_px:
        assert stations["y"].median() == pytest.approx(-0.004 * 40.5, abs=0.0004)
        assert stations["width_mm"].median() == pytest.approx(20, abs=1)
        assert stations["darkness_mm"].median() == pytest.approx(10, abs=0.5)
