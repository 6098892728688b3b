from pathlib import Path

import numpy as np
import PIL.Image
import pycolmap
import shapely
from pyproj import Transformer

from crackgeo.catalog.photo_tags import Tags
from crackgeo.core.fields import GroundField
from crackgeo.core.tiles import Grid, Tile
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.odm import read_shots
from crackgeo.photogrammetry.shots import Shot


def test_ground_behind_a_wall_comes_from_the_photo_that_sees_it(tmp_path):
    lens = pycolmap.Camera(model="SIMPLE_PINHOLE", width=800, height=800, params=[300, 400, 400])
    shots = []
    for colour, east_m in ("red", -3.0), ("blue", 8.0):
        PIL.Image.new("RGB", (800, 800), colour).save(path := tmp_path / f"{colour}.png")
        shots.append(Shot(path, lens, np.diag([1.0, -1, -1]), np.array([east_m, 0, 10])))
    wall = GroundField(
        np.array([-10.0, 0]), 0.1, 4.0 * (np.abs(np.arange(200) - 95) < 5)[None, :, None]
    )
    flight = Flight(shots, np.ones((2, 3)), wall, Grid(0, 0, 0.02), shapely.box(-9, -9, 9, 9))
    (picture,) = flight.draw([Tile(-2, 1, 0.02, 256, 64)], GroundField.no_shift())
    assert picture.rgb[32, 10].tolist() == [255, 0, 0]
    assert picture.rgb[32, 140].tolist() == [0, 0, 255]  # nearer the red one, but hidden from it


def test_opendronemap_poses_are_carried_into_the_sites_crs():
    lon, lat, site = 113.9, 28.0, "EPSG:32650"  # the project is in the zone next door
    shot = {"camera": "c", "rotation": [np.pi, 0, 0], "translation": [-10, 20, 50]}
    model = {
        "reference_lla": {"longitude": lon, "latitude": lat, "altitude": 0},
        "cameras": {"c": {"projection_type": "perspective", "focal": 0.5, "k1": 0, "k2": 0}},
        "shots": {"a.JPG": shot},
    }
    tags = Tags(Path("a.JPG"), "", (400, 300), None, None, None, None, None)
    (solved,) = read_shots(model, [tags], site)
    east, north = Transformer.from_crs("EPSG:4326", "EPSG:32649", always_xy=True).transform(
        lon, lat
    )
    ground = Transformer.from_crs("EPSG:32649", site, always_xy=True).transform(
        east + 35, north + 20
    )
    assert np.abs(solved.project(np.array([*ground, 0])) - (299.5, 149.5)).max() < 0.2
