"""Find the ground control points in a solved model, and hold the model to them."""

from dataclasses import dataclass

import numpy as np
import pycolmap

from crackgeo.catalog.sidecars import ControlPoint
from crackgeo.core.arrays import Array

MISS_SHARE = 0.005  # of a photo's width: a mark that is farther out is on something else
MARK_WEIGHT = 5  # in features


@dataclass(frozen=True)
class Target:
    point: ControlPoint
    in_model: Array
    marks_px: dict[int, tuple[float, float]]  # by image id


def located(
    model: pycolmap.Reconstruction, control: list[ControlPoint]
) -> tuple[list[Target], list[str]]:
    """The points that two photos agree on, and a remark for each mark that is left out."""
    images = list(map(model.image, model.reg_image_ids()))
    options = pycolmap.EstimateTriangulationOptions(residual_type="REPROJECTION_ERROR")
    options.ransac.max_error = MISS_SHARE * model.camera(images[0].camera_id).width
    options.ransac.random_seed = 0
    targets, remarks = [], []
    for point in control:
        marks = [
            (image, point.sightings_px[name])
            for image in images
            if (name := image.name.split("/")[-1].lower()) in point.sightings_px
        ]
        found = len(marks) > 1 and pycolmap.estimate_triangulation(
            np.array([mark for _, mark in marks]),
            [image.cam_from_world() for image, _ in marks],
            [model.camera(image.camera_id) for image, _ in marks],
            options,
        )
        if not found:
            remarks.append(
                f"Control point {point.name} is unused: no two solved photos agree on it."
            )
            continue
        agreed = {}
        for (image, mark), fits in zip(marks, found["inliers"], strict=True):
            if fits:
                agreed[image.image_id] = mark
            else:
                remarks.append(f"Control point {point.name} is marked wrongly in {image.name}.")
        targets.append(Target(point, found["xyz"], agreed))
    return targets, remarks


def pinned(model: pycolmap.Reconstruction, target: Target, at: Array) -> list[int]:
    """Add a target to the model as several points, which the adjustment is to hold still."""
    ids = []
    for _ in range(MARK_WEIGHT):
        track = pycolmap.Track()
        for image_id, mark_px in target.marks_px.items():
            marks = model.image(image_id).points2D
            marks.append(pycolmap.Point2D(np.array(mark_px)))
            track.add_element(image_id, len(marks) - 1)
        ids.append(model.add_point3D(at, track))
    return ids
