"""Run every step between a folder of photos and a flight that can be drawn."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from crackgeo.catalog.surveys import Survey
from crackgeo.core.arrays import FloatArray, Image
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.tiles import Grid
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry import terrain
from crackgeo.photogrammetry.dense_matching import match_densely, refine_terrain
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.odm import read_project
from crackgeo.photogrammetry.photos import MIN_PHOTOS, THUMBNAIL_PX, Photos, read_previews
from crackgeo.photogrammetry.poses import solve_poses
from crackgeo.photogrammetry.raised import outline_raised
from crackgeo.photogrammetry.shots import FARTHEST, Solution

BLURRED_SHARE = 0.55  # of the flight's usual sharpness
PHOTOS_PER_TASK = 8
GAIN_ROUNDS = 30


@dataclass(frozen=True)
class Solved:
    """A solved flight in its own frame, and what its user should know about it."""

    flight: Flight
    left_out: list[str]  # the names of the photos that are not used
    control_error_m: float | None  # the root mean square miss at the ground control, if any
    remarks: tuple[str, ...]  # warnings about the sidecars
    raised: shapely.Geometry  # polygons around trees, vehicles and whatever else is not ground


def exposure_gains(solution: Solution, thumbnails: list[Image]) -> FloatArray:
    """Return the gains (shot, colour) that make the points which photos share equally bright."""
    levels = []
    for shot, seen, small in zip(solution.shots, solution.observations, thumbnails, strict=True):
        share = np.nan_to_num(shot.project(solution.points_m[seen])) / shot.size_px
        cols, rows = (share * THUMBNAIL_PX).astype(int).clip(0, THUMBNAIL_PX - 1).T
        levels.append(np.log(small[rows, cols] + 1.0))
    points = np.concatenate(solution.observations)
    counts = np.bincount(points).clip(1)
    offsets = np.zeros((len(levels), 3))
    for _ in range(GAIN_ROUNDS):  # estimate the ground's colours and the photos' offsets in turn
        evened = np.concatenate([one - offset for one, offset in zip(levels, offsets, strict=True)])
        ground = np.column_stack([np.bincount(points, colour) / counts for colour in evened.T])
        pairs = zip(levels, solution.observations, strict=True)
        offsets = np.array([np.median(level - ground[seen], axis=0) for level, seen in pairs])
    gains = np.exp(np.median(offsets, axis=0) - offsets)
    # Dim them all if need be, or pale concrete would clip to white and lose its cracks.
    white = np.percentile(np.array(thumbnails)[:, ::4, ::4] * gains[:, None, None], 99.7)
    return np.asarray(gains * 255 / max(white, 255))


def find_ground(solution: Solution, range_m: float) -> tuple[FloatArray, shapely.Geometry]:
    """Return the solved points within range, and their outline. Beyond it, terrain is a guess.

    `range_m` is the usual distance from a camera to the ground.
    """
    near = np.concatenate(solution.depths_m()) < FARTHEST * range_m
    points_m = solution.points_m[np.unique(np.concatenate(solution.observations)[near])]
    thinned_m = np.unique(np.round(points_m[:, :2] / range_m, 2), axis=0) * range_m
    hull = shapely.concave_hull(shapely.multipoints(thinned_m), 0.7)
    return points_m, hull.buffer(0.05 * range_m, quad_segs=2)


def merge_solutions(
    solutions: list[Solution], range_m: float
) -> tuple[Solution, FloatArray, shapely.Geometry]:
    """Join the groups that show different ground. Return them, their near points and their outline.

    Two groups over the same ground would not meet exactly, so only the first of them is kept.
    """
    shots, observations, near_points_m, footprint = [], [], [], shapely.Polygon()
    points_m: list[FloatArray] = []
    for solution in solutions:
        near_m, ground = find_ground(solution, range_m)
        if ground.is_empty or ground.intersects(footprint):
            continue
        first_point = sum(map(len, points_m))
        for shot, seen, depths_m in zip(
            solution.shots, solution.observations, solution.depths_m(), strict=True
        ):
            if len(seen) and np.median(depths_m) > range_m / FARTHEST:
                shots.append(shot)
                observations.append(first_point + seen)
        points_m.append(solution.points_m)
        near_points_m.append(near_m)
        footprint |= ground
    whole = replace(
        solutions[0], shots=shots, observations=observations, points_m=np.concatenate(points_m)
    )
    return whole, np.concatenate(near_points_m), footprint


def keep_sharp(photos: Photos, survey: Survey, pool: Pool) -> tuple[Photos, dict[Path, Image]]:
    """Leave out the photos that are damaged or blurred. Also return a thumbnail of each."""
    batches = batched([tags.path for tags in photos.tagged], PHOTOS_PER_TASK)
    results = pool.map(read_previews, batches, f"{survey.name}: reading photos")
    previews = {path: preview for result in results for path, preview in result.items()}
    if len(previews) < MIN_PHOTOS:
        raise InputError(f"The photos in {survey.path} are damaged or cut short. Copy them again.")
    limit = BLURRED_SHARE * np.median([preview.sharpness for preview in previews.values()])
    thumbnails = {path: one.thumbnail for path, one in previews.items() if one.sharpness >= limit}
    sharp = [tags for tags in photos.tagged if tags.path in thumbnails]
    return replace(photos, tagged=sharp), thumbnails


def solve_flight(survey: Survey, crs: str, dem: Path | None, pool: Pool) -> Solved:
    """Solve a flight's poses and terrain in `crs`, or take those of its OpenDroneMap project.

    A `dem` adds its detail to the terrain. Photos that cannot be solved raise `PlacementError`.
    """
    photos, thumbnails = keep_sharp(Photos.of(survey), survey, pool)
    project = read_project(survey.path, photos.tagged, crs)
    solutions = [project.solution] if project else solve_poses(photos, crs, pool, survey.name)
    range_m = float(np.median(np.concatenate(solutions[0].depths_m())))
    solution, points_m, footprint = merge_solutions(solutions, range_m)
    focal_px = np.median([shot.lens.mean_focal_length() for shot in solution.shots])
    gsd_m = float(f"{range_m / focal_px:.3g}")

    heights: GroundField
    if project:
        heights = project.surface
    elif dem:
        heights = terrain.from_dem(dem, crs, footprint)
        heights = terrain.tie_to_points(heights, points_m, footprint, gsd_m)
    else:
        heights = terrain.from_points(points_m, footprint, gsd_m)
    gains = exposure_gains(solution, [thumbnails[shot.path] for shot in solution.shots])
    west, _, _, north = footprint.bounds
    grid = Grid(round(west, 2), round(north, 2), gsd_m)
    flight = Flight(solution.shots, gains, heights, grid, footprint)

    matches = match_densely(flight, pool, survey.name)
    if not project:
        flight = replace(flight, terrain=refine_terrain(flight, matches))
    unused = set(survey.files) - {shot.path for shot in flight.shots}
    return Solved(
        flight,
        left_out=sorted(path.name for path in unused),
        control_error_m=solution.control_error_m,
        remarks=photos.remarks + solution.remarks,
        raised=outline_raised(flight, matches),
    )
