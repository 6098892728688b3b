"""Read the poses and the surface that OpenDroneMap has already solved."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pycolmap
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.surveys import ODM_DSM, ODM_POSES
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.frames import utm_zone
from crackgeo.core.orthomosaic import Orthomosaic
from crackgeo.photogrammetry import terrain
from crackgeo.photogrammetry.photos import positions_m, to_crs
from crackgeo.photogrammetry.shots import Shot, Solution

MAX_BYTES = 1e9
POINTS_EACH_WAY = 150


class Project(NamedTuple):
    """An OpenDroneMap project in the site's CRS. The solution's points are samples of its DSM."""

    solution: Solution
    surface: GroundField


def convert_lens(camera: dict[str, Any], size_px: tuple[int, int]) -> pycolmap.Camera:
    """Convert an OpenSfM camera, whose unit is the longer side and whose origin is the middle."""
    (width, height), side = size_px, max(size_px)
    fx, fy = (side * (camera.get(name) or camera["focal"]) for name in ("focal_x", "focal_y"))
    cx, cy = width / 2 + side * camera.get("c_x", 0), height / 2 + side * camera.get("c_y", 0)
    distortion = [camera.get(name, 0) for name in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")]
    return pycolmap.Camera(
        model="FULL_OPENCV", width=width, height=height, params=[fx, fy, cx, cy, *distortion]
    )


def read_shots(model: dict[str, Any], tagged: list[Tags], crs: str) -> list[Shot]:
    """Return the shots of the photos that an OpenSfM reconstruction has solved, in `crs`.

    An old project is in a local frame that only looks like UTM. It gives no shots, and is known by
    its cameras' fitting its own GPS positions better than the photos' positions in UTM.
    """
    lon, lat = model["reference_lla"]["longitude"], model["reference_lla"]["latitude"]
    utm = utm_zone(lon, lat)
    origin_m = to_crs(np.array([lon, lat, model["reference_lla"]["altitude"]]), utm)[0]
    to_site = Transformer.from_crs(utm, crs, always_xy=True).transform
    step_m = np.subtract(to_site(origin_m[0] + 100, origin_m[1]), to_site(*origin_m[:2]))
    turn = Rotation.from_euler("z", np.arctan2(step_m[1], step_m[0]))
    shots, gaps_m = [], []
    for tags, fix_m in zip(tagged, positions_m(tagged, utm), strict=True):
        if not (shot := model["shots"].get(tags.path.name) or model["shots"].get(tags.path.stem)):
            continue
        camera, rotation = model["cameras"][shot["camera"]], Rotation.from_rotvec(shot["rotation"])
        if camera["projection_type"] in ("brown", "perspective"):
            east, north, up = origin_m - rotation.inv().apply(shot["translation"])
            matrix = (rotation * turn.inv()).as_matrix()
            centre_m = np.array([*to_site(east, north), up])
            shots.append(Shot(tags.path, convert_lens(camera, tags.size_px), matrix, centre_m))
            fixes_m = np.array([fix_m, origin_m + shot.get("gps_position", np.nan)])
            gaps_m.append(np.hypot(*(fixes_m[:, :2] - (east, north)).T))
    if not shots:
        return []
    gap_in_utm_m, gap_in_project_m = np.median(gaps_m, axis=0)
    return [] if gap_in_utm_m > gap_in_project_m else shots


def read_project(project: Path, tagged: list[Tags], crs: str) -> Project | None:
    """Read the project in a flight's folder, or return None if there is none that can be used."""
    poses, dsm = project / ODM_POSES, project / ODM_DSM
    if not (poses.exists() and dsm.exists()) or poses.stat().st_size > MAX_BYTES:
        return None
    try:
        shots = read_shots(json.loads(poses.read_bytes())[0], tagged, crs)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{poses} is damaged. Copy it again, or remove it.") from error
    if not shots:
        return None
    ground = Orthomosaic.open(dsm, crs).footprint
    heights = terrain.from_dem(dsm, crs, ground, fill=False)
    step = max(heights.values.shape) // POINTS_EACH_WAY + 1
    points_m = np.dstack([heights.nodes_m(), heights.values])[::step, ::step].reshape(-1, 3)
    points_m = points_m[np.isfinite(points_m[:, 2])]
    observations = [np.flatnonzero(shot.shows(shot.project(points_m))) for shot in shots]
    seeing = [number for number, seen in enumerate(observations) if len(seen)]
    solution = Solution([shots[n] for n in seeing], points_m, [observations[n] for n in seeing])
    return Project(solution, heights.filled()) if seeing else None
