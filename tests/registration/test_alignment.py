"""Planted shifts are recovered under another sun, and ground of another place is refused."""

import cv2
import numpy as np
import pytest
import rasterio

from crackgeo.core.errors import PlacementError
from crackgeo.core.fields import GroundField
from crackgeo.core.orthomosaic import Orthomosaic
from crackgeo.core.tiles import Tile
from crackgeo.core.workers import InProcess
from crackgeo.ml.simulation import textures
from crackgeo.patches.rectify import rectify
from crackgeo.registration.alignment import align
from crackgeo.registration.chips import CORRELATION, SHIFT, cross_correlate, find_chips
from crackgeo.registration.correspondence import MARGIN_PX, correspond
from crackgeo.registration.locating import match_features, plan_probes

CRS, GSD_M, SHAPE = "EPSG:32649", 0.01, (768, 1024)
POOL = InProcess("cpu")


def tussocks(seed, sun_deg, markings=False):
    """Ground whose look is mostly the shading of its relief, with faint colours of its own."""
    rng = np.random.default_rng(seed)
    relief = 3 * textures.clouds(rng, SHAPE, 9)
    colour = 1 + 0.1 * textures.clouds(rng, SHAPE, 9)
    grey = 0.45 * colour * textures.relief_shading(relief, np.radians(sun_deg), 0.6)
    if markings:
        grey[100:112] = grey[650:662] = 0.95
        grey[380:392, np.arange(SHAPE[1]) % 300 < 150] = 0.95
    return textures.as_bytes(grey)


def survey(path, grey, error_m=(0, 0)):
    tile = Tile(650_000 + error_m[0], 3_120_000 + error_m[1], GSD_M, *SHAPE[::-1])
    with rasterio.open(
        path, "w", "GTiff", tile.cols, tile.rows, 1, CRS, tile.transform, "uint8"
    ) as raster:
        raster.write(grey, 1)
    return Orthomosaic.open(path, CRS)


def placed(source, placement=None):
    placement = placement or GroundField.no_shift()
    return rectify(source, placement, None, source.path.with_suffix(""), CRS, POOL, "survey")


def test_ground_too_changed_by_the_sun_for_features_is_aligned_and_matched(tmp_path):
    morning = placed(survey(tmp_path / "morning.tif", tussocks(0, sun_deg=0)))
    noon = survey(tmp_path / "noon.tif", tussocks(0, sun_deg=90), error_m=(2.3, -1.6))
    (probe,) = plan_probes(noon.footprint | morning.footprint, GSD_M)
    assert len(match_features(noon, morning, probe)) == 0

    placement = align(noon, [morning], None, True, POOL, "noon").placement
    tile = morning.grid.patch(0, 0)
    spots_m = tile.to_world(np.random.default_rng(0).uniform(50, 700, (100, 2)))
    # Each tussock, 9 px wide, is lit on another side, which pulls the match by a share of that.
    assert np.linalg.norm(placement(spots_m) - (2.3, -1.6), axis=1).mean() < 3 * GSD_M

    tile = tile.grown(MARGIN_PX)
    blocks = correspond(placed(noon, placement).read_resampled(tile), morning.read(tile))
    assert blocks.matched.sum() > 0.8 * blocks.shared.sum()


@pytest.mark.parametrize("markings", [False, True])
def test_another_place_is_refused_even_with_the_same_road_markings(tmp_path, markings):
    here = placed(survey(tmp_path / "here.tif", tussocks(0, 0, markings)))
    elsewhere = survey(tmp_path / "elsewhere.tif", tussocks(1, 0, markings))
    with pytest.raises(PlacementError, match="cannot be aligned"):
        align(elsewhere, [here], None, False, POOL, "elsewhere")


def smooth_noise(seed, side):
    noise = np.random.default_rng(seed).standard_normal((side, side), np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 1.5)


@pytest.mark.parametrize(("side", "reach"), [(64, 8), (48, 32), (21, 5)])
def test_the_correlator_agrees_with_opencv(side, reach):
    window = smooth_noise(0, side + 2 * reach)
    chip = window[3 : 3 + side, 7 : 7 + side] + smooth_noise(1, side)
    (ours,) = cross_correlate(chip[None], window[None])
    theirs = cv2.matchTemplate(window, chip, cv2.TM_CCORR)
    assert ours / ours.max() == pytest.approx(theirs / theirs.max(), abs=0.03)
    assert ours.argmax() == theirs.argmax()


def test_a_chip_is_found_to_a_tenth_of_a_pixel_with_opencvs_correlation():
    now = smooth_noise(0, 200)
    moved = cv2.warpAffine(now, np.array([(1, 0, 3.25), (0, 1, -5.0)]), None, flags=cv2.INTER_CUBIC)
    then = moved + 0.3 * smooth_noise(1, 200)
    (found,) = find_chips(now, then, np.array([(100, 90)]), 64, np.zeros(2), reach=8)
    expected = cv2.matchTemplate(then, now[58:122, 68:132], cv2.TM_CCORR_NORMED).max()
    assert found[SHIFT] == pytest.approx((3.25, -5), abs=0.1)
    assert found[CORRELATION] == pytest.approx(expected, abs=1e-4)
