import tracemalloc
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import rasterio
import shapely
from affine import dumpsw
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from crackgeo.ml.simulation.plot import CRS, Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic

PLOT = Plot((3, 3), (Crack.planted((0.7, 0.9), 55, 1.8, (1,), (20,)),), seed=1)
CROSSING = ((0.8, 0.8), 45), ((0.8, 2.2), 135)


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


@pytest.mark.parametrize("border", ["alpha", "mask", "black", "white"])
def test_a_ragged_border_makes_no_crack_and_marks_the_one_that_it_cuts(bench, clean, border):
    with rasterio.open(clean) as raster:
        pixels, place = raster.read(), {"crs": CRS, "transform": raster.transform}
    edge = 340 + np.cumsum(np.random.default_rng(0).normal(0, 1.5, 600))
    valid = np.arange(600) < edge[:, None]
    pixels = np.where(valid, pixels, np.uint8(255 if border == "white" else 0))
    path = bench.surveys / "2026-01-01.tif"
    if border == "alpha":
        bands = np.stack([*pixels[::-1], valid * np.uint8(255)])
        save(path, bands, ["blue", "green", "red", "alpha"], **place)
    else:
        save(path, pixels, **place)
    with rasterio.open(path, "r+") as raster:
        if border == "mask":
            raster.write_mask(valid)
    cracks = bench.run()["cracks"]
    assert cracks.within(PLOT.cracks[0].line.buffer(0.02)).all()
    assert cracks.cut.tolist() == [True]
    assert bench["surveys"].area[0] == pytest.approx(valid.sum() * 0.005**2, rel=0.06)


def test_a_mosaic_in_tiles_with_its_dem_gives_one_crack(bench, clean):
    (folder := bench.surveys / "2026-01-01").mkdir()
    with rasterio.open(clean) as raster:
        save(
            folder / "dsm.tif", np.ones((1, 9, 9), np.float32), crs=CRS, transform=raster.transform
        )
        for left, top in (0, 0), (300, 0), (0, 300), (300, 300):
            window = Window(left, top, 300, 300)
            place = {"crs": CRS, "transform": raster.window_transform(window)}
            save(folder / f"{left} {top}.tif", raster.read(window=window), **place)
    assert_found_in_place(bench)


def test_a_jpeg_with_a_world_file_and_a_prj_is_a_survey(bench, clean):
    with rasterio.open(clean) as raster:
        PIL.Image.fromarray(np.dstack(raster.read())).save(
            bench.surveys / "20260101.jpg", quality=95
        )
        (bench.surveys / "20260101.jgw").write_text(dumpsw(raster.transform))
        (bench.surveys / "20260101.prj").write_text(raster.crs.to_wkt(version="WKT1_ESRI"))
    assert_found_in_place(bench)


def test_a_thin_strip_shows_a_crack_in_its_last_pixels_and_close_parallels_stay_two(bench):
    shape = Crack.planted((9, 0.18), 90, 0.9, (1,), (15,))
    cracks = (shape, replace(shape, line=shapely.affinity.translate(shape.line, 0, 0.12)))
    found = bench.fly(Plot((10, 0.5), cracks, "slope"), 0).run()["cracks"]
    assert found.length_m.tolist() == pytest.approx([shape.line.length] * 2, rel=0.05)


@pytest.mark.parametrize("gsd_m", [0.002, 0.012])
@pytest.mark.slow
def test_another_pixel_size_gives_the_same_metres(bench, gsd_m):
    cracks = bench.fly(PLOT, 0, gsd_m=gsd_m).run()["cracks"]
    assert cracks.length_m.max() == pytest.approx(PLOT.cracks[0].line.length, rel=0.04)


@pytest.mark.slow
def test_a_crack_twenty_pixels_wide_at_one_millimetre_is_one_crack(bench):
    cracks, planted = bench.fly(PLOT, 0, gsd_m=0.001).run()["cracks"], PLOT.cracks[0].line
    found = cracks.loc[cracks.length_m.idxmax()]
    assert found.width_mm == pytest.approx(20, abs=1)
    # The simulated grain is enlarged five times, and a few stubs run off into it.
    inside_m = found.geometry.intersection(planted.buffer(0.008)).length
    assert inside_m == pytest.approx(planted.length, rel=0.04)
    assert found.length_m < 1.1 * planted.length


def test_a_huge_sparse_raster_is_read_only_where_it_has_data(bench, clean):
    with rasterio.open(clean) as small, rasterio.open(
        bench.surveys / "2026-01-01.tif", "w", "GTiff", 100_000, 100_000, 3, CRS, small.transform,
        "uint8", nodata=0, tiled=True, sparse_ok=True, blockxsize=1024, blockysize=1024,
    ) as huge:  # fmt: skip
        huge.write(small.read(), window=Window(0, 0, 600, 600))
    assert_found_in_place(bench)


def test_two_cracks_that_cross_are_counted_once(bench):
    cracks = [Crack.planted(start, azimuth, 2.0, (1,), (18,)) for start, azimuth in CROSSING]
    (found,) = bench.fly(Plot((3, 3), tuple(cracks), "slope"), 0).run()["cracks"].itertuples()
    assert cracks[0].line.crosses(cracks[1].line)
    assert found.length_m == pytest.approx(sum(crack.line.length for crack in cracks), rel=0.03)


@pytest.mark.slow
def test_a_striped_raster_takes_no_more_memory_for_being_longer(workbench, tmp_path):
    def peak_bytes(length_m):
        bench = workbench(tmp_path / str(length_m)).fly(Plot((3, length_m), ()), 0, 1)
        for path in bench.surveys.iterdir():
            with rasterio.open(path) as raster:
                pixels, place = raster.read(), {"crs": CRS, "transform": raster.transform}
            save(path, pixels, compress="deflate", blockysize=1, **place)
        tracemalloc.start()
        bench.run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert bench["surveys"].alignment_error_mm[1] < 2
        assert bench.changes() == []
        return peak

    assert peak_bytes(64) < 1.3 * peak_bytes(21)
