"""Objects planted on rough ground are outlined, and the ground itself is not."""

import json

import cv2
import numpy as np
import PIL.Image
import pycolmap
import pytest
import rasterio
import shapely

from crackgeo.catalog.surveys import ODM_DSM, ODM_POSES, as_survey
from crackgeo.core.fields import GroundField
from crackgeo.core.files import write_text
from crackgeo.core.tiles import Grid, Tile
from crackgeo.core.workers import InProcess
from crackgeo.ml.simulation import textures
from crackgeo.photogrammetry import terrain
from crackgeo.photogrammetry.dense_matching import match_densely, refine_terrain
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.raised import find_objects, outline_raised
from crackgeo.photogrammetry.shots import Shot
from crackgeo.photogrammetry.solving import solve_flight

GSD_M, SIDE_PX, FOCAL_PX = 0.02, 800, 1000
EAST_M, NORTH_M = np.meshgrid(*[np.arange(1100, dtype=np.float32) * GSD_M] * 2)
VAN, SHRUB = shapely.box(6.5, 7, 8.5, 11), shapely.Point(13.5, 8).buffer(1.3)
PLAIN_SLAB = shapely.box(8, 12.2, 15, 15)
CRACK = shapely.LineString([(8, 13), (11, 14), (15, 13.2)]).buffer(0.03)


def covered_by(shape):
    return shapely.contains_xy(shape, EAST_M, NORTH_M)


def photograph(heights_m, grey, centre_m):
    """Look straight down, and lower each pixel's ray until it meets the surface."""
    cols, rows = np.meshgrid(*[np.arange(SIDE_PX, dtype=np.float32) + 0.5 - SIDE_PX / 2] * 2)
    rays = np.dstack([cols, -rows]) / FOCAL_PX / GSD_M
    nadir = np.float32(centre_m[:2] / GSD_M)
    depths_m = np.full(cols.shape, centre_m[2] - heights_m.max(), np.float32)
    for _ in range(60):
        hits = nadir + rays * depths_m[..., None]
        below_m = cv2.remap(heights_m, hits, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        depths_m += (np.float32(centre_m[2]) - depths_m - below_m).clip(0, 0.15)
    return cv2.remap(grey, hits, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Return the heights of a bumpy slope with a kerb and a cracked slab, and four shots of it."""
    folder = tmp_path_factory.mktemp("flight")
    rng = np.random.default_rng(0)
    ground_m = 0.3 * NORTH_M + 0.15 * np.sin(2 * EAST_M) * np.sin(2 * NORTH_M)
    ground_m += 0.15 * (EAST_M > 11)  # the kerb
    leaves_m = 1.2 + 0.5 * textures.noise(rng, EAST_M.shape, 5).clip(-2, 2)
    heights_m = np.float32(ground_m + 1.6 * covered_by(VAN) + leaves_m * covered_by(SHRUB))
    grey = 0.5 + 0.08 * textures.clouds(rng, EAST_M.shape, 9) * ~covered_by(PLAIN_SLAB)
    grey[covered_by(CRACK)] *= 0.4
    lens = pycolmap.Camera(
        model="SIMPLE_PINHOLE", width=SIDE_PX, height=SIDE_PX, params=[FOCAL_PX, 400, 400]
    )
    shots = []
    for centre_m in np.array([(8, 8, 23.0), (14, 8, 23), (8, 14, 23), (14, 14, 23)]):
        photo = photograph(heights_m, np.float32(grey), centre_m)
        photo += rng.normal(0, 0.006, photo.shape)
        path = folder / f"{len(shots)}.jpg"
        PIL.Image.fromarray(textures.as_bytes(photo)).save(path, quality=95)
        shots.append(Shot(path, lens, np.diag([1.0, -1, -1]), centre_m))
    return heights_m, shots


def assert_only_the_van_and_the_shrub(raised):
    for planted in (VAN, SHRUB):
        assert (raised & planted).area > 0.9 * planted.area
    assert (raised - (VAN | SHRUB).buffer(1.2)).area < 1


@pytest.mark.slow
def test_a_van_and_a_shrub_are_raised_but_not_the_ground_around_them(scene):
    heights_m, shots = scene
    footprint = shapely.box(5, 5, 17, 17)
    points_m = np.dstack([EAST_M, NORTH_M, heights_m])[::25, ::25].reshape(-1, 3).astype(float)
    points_m = points_m[shapely.contains_xy(footprint, *points_m[:, :2].T)]
    rough = terrain.from_points(points_m, footprint, GSD_M)
    flight = Flight(shots, np.ones((4, 3)), rough, Grid(5, 17, GSD_M), footprint)

    matches = match_densely(flight, InProcess("cpu"), "flight")
    flight = Flight(shots, flight.gains, refine_terrain(flight, matches), flight.grid, footprint)
    assert_only_the_van_and_the_shrub(outline_raised(flight, matches))


@pytest.mark.slow
def test_they_are_raised_in_an_opendronemap_project_whose_surface_holds_them(scene):
    heights_m, shots = scene
    folder, crs, origin_m = shots[0].path.parent, "EPSG:32631", np.array([500_000, 0])
    poses = {
        shot.path.name: {
            "camera": "lens",
            "rotation": [np.pi, 0, 0],
            "translation": list(-shot.rotation @ shot.centre_m),
        }
        for shot in shots
    }
    model = {
        "reference_lla": {"longitude": 3, "latitude": 0, "altitude": 0},  # at `origin_m`
        "cameras": {"lens": {"projection_type": "perspective", "focal": FOCAL_PX / SIDE_PX}},
        "shots": poses,
    }
    write_text(folder / ODM_POSES, json.dumps([model]))
    rows = ["{} {} {}".format(shot.path.name, *origin_m + shot.centre_m[:2]) for shot in shots]
    write_text(folder / "geo.txt", "\n".join([crs, *rows]))
    (folder / ODM_DSM).parent.mkdir()
    transform = Tile(origin_m[0], 22, GSD_M, 1100, 1100).transform
    with rasterio.open(
        folder / ODM_DSM, "w", "GTiff", 1100, 1100, 1, crs, transform, "float32"
    ) as dsm:
        dsm.write(heights_m[::-1], 1)

    solved = solve_flight(as_survey(folder), crs, None, InProcess("cpu"))
    assert_only_the_van_and_the_shrub(shapely.transform(solved.raised, lambda xy: xy - origin_m))


LANDFORMS = {
    "slope of 50 degrees": lambda east, north: 1.2 * north,
    "embankment": lambda east, north: (3 - 0.8 * (np.abs(east - 15) - 0.5).clip(0)).clip(0),
    "spoil heap": lambda east, north: (2 - 0.7 * np.hypot(east - 15, north - 15)).clip(0),
    "jagged scarp": lambda east, north: 3.0 * (east > 15 + 2 * np.sin(2 * north)),
    "traffic island": lambda east, north: 0.2 * (np.hypot(east - 15, north - 15) < 1),
    "gully": lambda east, north: -2.0 * (np.abs(east - 15) < 1),
}


@pytest.mark.parametrize("landform", LANDFORMS)
def test_a_container_stands_out_of_a_landform_that_is_itself_ground(landform):
    east, north = np.moveaxis(
        GroundField(np.zeros(2), 0.25, np.zeros((120, 120, 1))).nodes_m(), 2, 0
    )
    container = (np.abs(east - 5) < 3) & (np.abs(north - 5) < 1.2)
    ground_m = LANDFORMS[landform](east, north)
    heights_m = np.where(container, ground_m[container].max() + 2.4, ground_m)
    assert np.array_equal(find_objects(np.float32(heights_m), 0.25), container)
