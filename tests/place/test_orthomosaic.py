import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT

from crackgeo.simulate.plot import CRS, Crack, Plot
from crackgeo.simulate.surveys import write_orthomosaic

PLOT = Plot((3, 3), (Crack.planted((0.7, 0.9), 55, 1.8, (1,), (20,)),), seed=1)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "ortho.tif"
    write_orthomosaic(PLOT, 0, path)
    return path


def assert_found_in_place(bench):
    cracks = bench.run()["cracks"].to_crs(CRS)
    longest, planted = cracks.loc[cracks.length_m.idxmax()], PLOT.cracks[0].line
    assert longest.length_m == pytest.approx(planted.length, rel=0.04)
    assert longest.width_mm == pytest.approx(20, abs=2.5)
    assert longest.geometry.intersection(planted.buffer(0.005)).length > 0.95 * planted.length
    assert cracks.length_m.sum() < 1.2 * planted.length


def save(path, pixels, colours=None, **profile):
    count, rows, cols = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", cols, rows, count, dtype=pixels.dtype, **profile
    ) as raster:
        if colours:
            raster.colorinterp = [ColorInterp[name] for name in colours]
        raster.write(pixels)


@pytest.mark.parametrize(
    "crs",
    [
        "EPSG:4326",
        "EPSG:3857",
        "EPSG:32650",
        "+proj=utm +zone=49 +datum=WGS84 +units=us-ft",
        "EPSG:32649+5773",
    ],
)
def test_the_same_ground_gives_the_same_metres_in_any_crs(bench, clean, crs):
    with (
        rasterio.open(clean) as raster,
        WarpedVRT(raster, crs=crs, resampling=Resampling.cubic, add_alpha=True) as warped,
    ):
        save(
            bench.surveys / "2026-01-01.tif",
            warped.read(),
            ["red", "green", "blue", "alpha"],
            crs=crs,
            transform=warped.transform,
        )
    assert_found_in_place(bench)


@pytest.mark.parametrize("form", ["12-bit", "float", "grey", "turned"])
def test_the_same_ground_gives_the_same_crack_in_any_raster(bench, clean, form):
    with rasterio.open(clean) as raster:
        pixels, transform = raster.read(), raster.transform
    if form == "turned":
        transform @= rasterio.Affine(0, 1, 0, 1, 0, 0)
    pixels = {
        "12-bit": pixels.astype(np.uint16) * 16,
        "float": pixels / np.float32(255),
        "grey": pixels[1:2],
        "turned": pixels.transpose(0, 2, 1),
    }[form]
    save(bench.surveys / "2026-01-01.tif", pixels, crs=CRS, transform=transform)
    assert_found_in_place(bench)


@pytest.mark.parametrize(
    ("crs", "gsd_m", "cause"), [(None, 0.005, "no coordinate system"), (CRS, 0.5, "500 mm pixels")]
)
def test_a_raster_that_cannot_show_cracks_is_refused(bench, crs, gsd_m, cause):
    transform = rasterio.Affine(gsd_m, 0, 650_000, 0, -gsd_m, 3_120_000)
    save(
        bench.surveys / "2026-01-01.tif",
        np.ones((3, 64, 64), np.uint8),
        crs=crs,
        transform=transform,
    )
    assert cause in bench.run().failures["2026-01-01"]


def test_a_site_cannot_be_measured_in_web_mercator(bench):
    assert (
        "every length would be wrong"
        in bench.fly(PLOT, 0).run(crs="EPSG:3857").failures["2026-01-01"]
    )
