import subprocess
import sys

import numpy as np
import pytest
import rasterio
import xarray as xr

from crackgeo.api.site import InputError, open_site

JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


def test_a_catalog_s_site_is_opened_by_name(finished_tiny, tmp_path):
    catalog, folder = tmp_path / "catalog.yaml", finished_tiny.surveys.parent
    catalog.write_text(
        f"output: {folder / 'output'}\nsites:\n  road: {{surveys: '{folder / 'road'}'}}\n"
        "  yard: {surveys: yard}\n"
    )
    site = open_site(str(catalog), "road")
    assert site.layer("extended_cracks").growth.tolist() == ["longer"]
    assert site.layer("cracks").crs.to_epsg() == 32649
    assert site.layer("lineage").empty
    with pytest.raises(InputError, match="Choose from: new_cracks"):
        site.layer("news")
    with pytest.raises(InputError, match="Name one of: road, yard"):
        open_site(catalog)
    with pytest.raises(InputError, match="Update the site first"):
        open_site(catalog, "yard").layer("cracks")


def test_an_update_takes_the_planned_steps_and_notifies_once(small, tiny):
    site = open_site(small.fly(tiny, 2).surveys, output=small.store.folder.parent)
    plan, taken, heard = site.plan(), [], []
    assert [step.title for step in plan] == [f"process {MARCH}", f"compare {MARCH}", "publish road"]
    result = site.update(
        run_step=lambda step, work: taken.append(step) or work(), notify=heard.append
    )
    assert taken == plan
    assert [survey.new for survey in result.surveys] == [0, 0, 1]
    assert str(site.update(notify=heard.append)) == "Nothing new."
    assert [notice.survey for notice in heard] == [FEBRUARY, MARCH]


def test_the_imagery_is_a_lazy_georeferenced_cube(finished_tiny, tiny):
    cube = finished_tiny.site().imagery()
    assert (cube.dims, cube.dtype, cube.rio.crs.to_epsg()) == (
        ("time", "band", "y", "x"),
        "uint8",
        32649,
    )
    assert cube.chunks is not None
    with rasterio.open(finished_tiny.surveys / f"{JANUARY}.tif") as raster:
        first = cube.sel(time=JANUARY, band=["red", "green", "blue"]).rio.clip_box(*raster.bounds)
        assert np.array_equal(first, raster.read())

    x_m, y_m = np.asarray(tiny.cracks[1].change(1)[1].coords)[20:-20].T
    on_growth = cube.sel(band="green").sel(
        x=xr.DataArray(x_m), y=xr.DataArray(y_m), method="nearest"
    )
    before, after = on_growth.mean("dim_0").to_numpy()
    assert after < 0.65 * before
    assert finished_tiny.site().imagery(gsd_m=0.02).rio.resolution() == pytest.approx((0.02, -0.02))


@pytest.mark.slow
def test_it_needs_no_prefect():
    program = "import sys, crackgeo.api.site; sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
