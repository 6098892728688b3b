"""The public function, from two files to an aligned array."""

import numpy as np
import pytest
import rioxarray

from crackgeo.api.coregistration import coregister
from crackgeo.core.errors import InputError
from crackgeo.ml.simulation.plot import CRS, GSD_M, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic


def test_a_misplaced_raster_comes_back_on_the_references_pixels(tmp_path):
    plot = Plot((5.6, 2.6), (), "slope", seed=1)
    write_orthomosaic(plot, 0, tmp_path / "march.tif")
    write_orthomosaic(plot, 0, tmp_path / "may.tif", error_m=(0.733, -0.411))

    aligned = coregister(str(tmp_path / "may.tif"), tmp_path / "march.tif")
    assert aligned.error_m < 0.2 * GSD_M
    assert aligned.imagery.chunks is not None
    aligned.imagery.rio.to_raster(tmp_path / "aligned.tif")
    with (
        rioxarray.open_rasterio(tmp_path / "aligned.tif") as may,
        rioxarray.open_rasterio(tmp_path / "march.tif") as march,
    ):
        assert may.rio.crs == CRS
        assert may.rio.shape == march.rio.shape
        assert may.rio.bounds() == pytest.approx(march.rio.bounds(), abs=1e-6)
        shown = may.values[3] == 255
        assert shown.mean() > 0.98
        assert np.abs(may.values[:3].astype(int) - march.values)[:, shown].mean() < 1


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"may\.tif is not a file"):
        coregister(tmp_path / "may.tif", tmp_path / "march.tif")
