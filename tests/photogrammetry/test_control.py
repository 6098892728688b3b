"""Ground control on a model whose poses are known, so that no photo has to be solved."""

from pathlib import Path

import numpy as np
import pycolmap
import pytest
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.positions import find_control
from crackgeo.photogrammetry.poses import Block

CRS, FEET_CRS, FOOT_M = "EPSG:32611", "EPSG:2229", 1200 / 3937
ORIGIN_M = np.array([385_000.0, 3_770_000, 0])
NADIR = Rotation.from_euler("x", 180, degrees=True)


def on_slope(xy_m):
    """A slope of 30 degrees, which is a little uneven."""
    return np.column_stack([xy_m, 100 + 0.577 * xy_m[:, 1] + np.sin(xy_m[:, 0] / 4)])


CONTROL_M = on_slope(np.array([(2.0, 2), (18, 3), (10, 10), (3, 17), (17, 18)]))
CENTRES_M = np.array([(east, north, 150.0) for east in (0, 10, 20) for north in (0, 10, 20)])


def solved_block():
    """Return the block, in an arbitrary frame, and the pixels of the control in each photo."""
    rng, model = np.random.default_rng(0), pycolmap.Reconstruction()
    lens = pycolmap.Camera(
        model="SIMPLE_PINHOLE", width=4000, height=3000, params=[2000, 2000, 1500], camera_id=1
    )
    model.add_camera_with_trivial_rig(lens)
    points_m = on_slope(rng.uniform(0, 20, (60, 2)))
    to_degrees = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform
    tags_of, marks_px = {}, {}
    for image_id, centre_m in enumerate(CENTRES_M, start=1):
        name = f"{image_id}.jpg"
        pixels = lens.img_from_cam(NADIR.apply(points_m - centre_m))
        marks_px[name] = lens.img_from_cam(NADIR.apply(CONTROL_M - centre_m))
        pose = pycolmap.Rigid3d(pycolmap.Rotation3d(NADIR.as_matrix()), -NADIR.apply(centre_m))
        image = pycolmap.Image(name=name, keypoints=pixels, camera_id=1, image_id=image_id)
        model.add_image_with_trivial_frame(image, pose)
        east, north, up = ORIGIN_M + centre_m + rng.normal(0, 0.2, 3)
        tags_of[name] = Tags(
            Path(name), "", (4000, 3000), 2000, to_degrees(east, north), up, -90, None
        )
    for number, point_m in enumerate(points_m):
        track = pycolmap.Track(
            [pycolmap.TrackElement(image_id, number) for image_id in range(1, 10)]
        )
        model.add_point3D(point_m, track)
    turn = pycolmap.Rotation3d(Rotation.random(rng=rng).as_matrix())
    model.transform(pycolmap.Sim3d(0.2, turn, np.ones(3)))
    return Block(model, tags_of, CRS, ORIGIN_M), marks_px


@pytest.mark.parametrize(
    ("crs", "heights"),
    [
        pytest.param(CRS, CONTROL_M[:, 2], id="metres"),
        pytest.param(CRS, np.zeros(5), id="all zero"),
        pytest.param(CRS, np.full(5, np.nan), id="all NaN"),
        pytest.param(CRS, CONTROL_M[:, 2] * (1, 0, 1, np.nan, 1), id="some unknown"),
        pytest.param(FEET_CRS, CONTROL_M[:, 2] / FOOT_M, id="feet in a CRS in feet"),
        pytest.param(FEET_CRS, CONTROL_M[:, 2], id="metres in a CRS in feet"),
    ],
)
def test_a_slope_keeps_its_gradient_however_the_control_gives_heights(tmp_path, crs, heights):
    block, marks_px = solved_block()
    to_listed = Transformer.from_crs(CRS, crs, always_xy=True).transform
    listed = np.column_stack([*to_listed(*(ORIGIN_M + CONTROL_M)[:, :2].T), heights])
    rows = [
        " ".join([*(f"{value:.4f}" for value in (*xyz, *mark)), name])
        for name, marks in marks_px.items()
        for xyz, mark in zip(listed, marks, strict=True)
    ]
    (tmp_path / "gcp_list.txt").write_text("\n".join([crs, *rows]))

    solution = block.solve(find_control(block.tagged, tmp_path / "gcp_list.txt"))
    centres_m = np.array([shot.centre_m for shot in solution.shots]) - ORIGIN_M
    assert centres_m == pytest.approx(CENTRES_M, abs=0.2)
    assert solution.control_error_m < 0.01
    assert solution.remarks == ()
