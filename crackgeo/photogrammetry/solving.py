"""Everything between a folder of photos and a flight that can be drawn."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgeo.catalog.surveys import Survey
from crackgeo.core.arrays import Array
from crackgeo.core.errors import InputError
from crackgeo.core.fields import GroundField
from crackgeo.core.tiles import Grid, Tile
from crackgeo.core.workers import Pool, batched
from crackgeo.photogrammetry import dense_matching, terrain
from crackgeo.photogrammetry.flight import Flight
from crackgeo.photogrammetry.odm import solved_before
from crackgeo.photogrammetry.photos import MIN_PHOTOS, THUMBNAIL_PX, Photos, glance
from crackgeo.photogrammetry.poses import solve
from crackgeo.photogrammetry.shots import Solution

BLURRED_SHARE = 0.55  # of the flight's usual crispness
FARTHEST = 3  # times the usual range. Nearer than its inverse, a photo is a take-off shot
PHOTOS_PER_TASK = 8


@dataclass(frozen=True)
class Solved:
    flight: Flight
    left_out: list[str]
    control_error_m: float | None
    remarks: tuple[str, ...]


def exposure_gains(solution: Solution, thumbnails: list[Array]) -> Array:
    """Per photo and colour, the gain that makes the points they share equally bright."""
    levels = []
    for shot, seen, small in zip(solution.shots, solution.sightings, thumbnails, strict=True):
        share = np.nan_to_num(shot.project(solution.points_m[seen])) / shot.size_px
        cols, rows = (share * THUMBNAIL_PX).astype(int).clip(0, THUMBNAIL_PX - 1).T
        levels.append(np.log(small[rows, cols] + 1.0))
    points = np.concatenate(solution.sightings)
    counts = np.bincount(points).clip(1)
    offsets = np.zeros((len(levels), 3))
    for _ in range(30):
        evened = np.concatenate([lv - offset for lv, offset in zip(levels, offsets, strict=True)])
        ground = np.column_stack([np.bincount(points, colour) / counts for colour in evened.T])
        pairs = zip(levels, solution.sightings, strict=True)
        offsets = np.array([np.median(level - ground[seen], axis=0) for level, seen in pairs])
    gains = np.exp(np.median(offsets, axis=0) - offsets)
    # Dim them all if need be, or pale concrete would clip to white and lose its cracks.
    white = np.percentile(np.array(thumbnails)[:, ::4, ::4] * gains[:, None, None], 99.7)
    return np.asarray(gains * 255 / max(white, 255))


def ground_of(solution: Solution, range_m: float) -> tuple[Array, shapely.Geometry]:
    """The solved points in range, and their outline. Beyond it, terrain and lengths are a guess."""
    near = np.concatenate(solution.depths_m()) < FARTHEST * range_m
    points_m = solution.points_m[np.unique(np.concatenate(solution.sightings)[near])]
    cloud = shapely.multipoints(np.unique(np.round(points_m[:, :2] / range_m, 2), axis=0) * range_m)
    return points_m, shapely.concave_hull(cloud, 0.7).buffer(0.05 * range_m, quad_segs=2)


def merged(solutions: list[Solution], range_m: float) -> tuple[Solution, Array, shapely.Geometry]:
    """Groups that show different ground. Two of the same would not meet, and would double it."""
    shots, sightings, nearby_m, footprint = [], [], [], shapely.Polygon()
    points_m: list[Array] = []
    for solution in solutions:
        near_m, ground = ground_of(solution, range_m)
        if ground.is_empty or ground.intersects(footprint):
            continue
        for shot, seen, depths_m in zip(
            solution.shots, solution.sightings, solution.depths_m(), strict=True
        ):
            if len(seen) and np.median(depths_m) > range_m / FARTHEST:
                shots.append(shot)
                sightings.append(seen + sum(map(len, points_m)))
        points_m.append(solution.points_m)
        nearby_m.append(near_m)
        footprint |= ground
    whole = replace(
        solutions[0], shots=shots, sightings=sightings, points_m=np.concatenate(points_m)
    )
    return whole, np.concatenate(nearby_m), footprint


def supplied_tiles(flight: Flight) -> dict[int, Tile]:
    """Around the ground that each shot is the nearest view of."""
    side_m = np.sqrt(flight.footprint.area / len(flight.shots)) / 8
    xy_m = Tile.around(flight.footprint.bounds, side_m / 16).lattice().reshape(-1, 2)
    xy_m = xy_m[shapely.contains_xy(flight.footprint, *xy_m.T)]
    xyz_m, tree = np.hstack([xy_m, flight.terrain(xy_m)]), KDTree(xy_m)
    least, best = np.full(len(xy_m), np.inf), np.full(len(xy_m), -1)
    for number, shot in enumerate(flight.shots):
        reach_m = FARTHEST * flight.grid.gsd_m * shot.size_px.max()
        near = np.array(tree.query_ball_point(shot.centre_m[:2], reach_m), int)
        cost = np.where(shot.shows(shot.project(xyz_m[near])), shot.pixel_m(xyz_m[near]), np.inf)
        best[near[cost < least[near]]] = number
        least[near] = np.minimum(least[near], cost)
    gsd_m = dense_matching.SHRINK * flight.grid.gsd_m
    return {
        number: Tile.around(
            shapely.MultiPoint(xy_m[best == number]).envelope.buffer(side_m).bounds, gsd_m
        ).grown(32)
        for number in np.unique(best[best >= 0]).tolist()
    }


def solve_flight(survey: Survey, crs: str, dem: Path | None, pool: Pool) -> Solved:
    photos = Photos.of(survey)
    batches = batched([tags.path for tags in photos.tagged], PHOTOS_PER_TASK)
    glances = pool.map(glance, batches, f"{survey.name}: reading photos", False)
    seen = {path: one for batch in glances for path, one in batch.items()}
    if len(seen) < MIN_PHOTOS:
        raise InputError(f"The photos in {survey.path} are damaged or cut short. Copy them again.")
    least = BLURRED_SHARE * np.median([crispness for _, crispness in seen.values()])
    sharp = [tags for tags in photos.tagged if tags.path in seen and seen[tags.path][1] >= least]

    heights: GroundField | None = None
    if before := solved_before(survey.path, sharp, crs):
        solutions, heights = [before[0]], before[1]
    else:
        solutions = solve(replace(photos, tagged=sharp), crs, pool, survey.name)
    range_m = float(np.median(np.concatenate(solutions[0].depths_m())))
    solution, points_m, footprint = merged(solutions, range_m)
    focal_px = np.median([shot.lens.mean_focal_length() for shot in solution.shots])
    gsd_m, (west, _, _, north) = float(f"{range_m / focal_px:.3g}"), footprint.bounds
    if dem and not heights:
        heights = terrain.tied_to_points(
            terrain.from_dem(dem, crs, footprint), points_m, footprint, gsd_m
        )
    flight = Flight(
        solution.shots,
        exposure_gains(solution, [seen[shot.path][0] for shot in solution.shots]),
        heights or terrain.from_points(points_m, footprint, gsd_m),
        Grid(round(west, 2), round(north, 2), gsd_m),
        footprint,
    )
    if not before:
        tiles = supplied_tiles(flight)
        fine = dense_matching.refined(
            flight.shots, tiles, flight.terrain, footprint, gsd_m, pool, survey.name
        )
        flight = replace(flight, terrain=fine)
    left_out = sorted(path.name for path in set(survey.files) - {s.path for s in flight.shots})
    return Solved(flight, left_out, solution.control_error_m, solution.remarks)
