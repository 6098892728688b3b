"""Find the ground control points in a solved model, and hold the model to them."""

from dataclasses import dataclass

import numpy as np
import pycolmap

from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.sidecars import ControlPoint
from crackgeo.core.arrays import FloatArray

MISS_SHARE = 0.005  # of a photo's width: a mark that is farther out is on something else
MARK_WEIGHT = 5  # in features


@dataclass(frozen=True)
class TriangulatedPoint:
    """A control point with its position in the model, and the marks that agree on that."""

    point: ControlPoint
    in_model: FloatArray
    marks_px: dict[int, tuple[float, float]]  # by image id


def triangulate_control(
    model: pycolmap.Reconstruction, tags_of: dict[str, Tags], control: list[ControlPoint]
) -> tuple[list[TriangulatedPoint], list[str]]:
    """Return the points that two photos agree on, and a remark for each mark that is left out.

    `tags_of` holds each photo's tags under its name in the model.
    """
    images = [model.image(image_id) for image_id in model.reg_image_ids()]
    paths = [tags_of[image.name].path for image in images]
    options = pycolmap.EstimateTriangulationOptions(residual_type="REPROJECTION_ERROR")
    options.ransac.max_error = MISS_SHARE * model.camera(images[0].camera_id).width
    options.ransac.random_seed = 0
    triangulated, remarks = [], []
    for point in control:
        marks = [
            (image, point.marks_px[str(path)])
            for image, path in zip(images, paths, strict=True)
            if str(path) in point.marks_px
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
        triangulated.append(TriangulatedPoint(point, found["xyz"], agreed))
    return triangulated, remarks


def add_to_model(
    model: pycolmap.Reconstruction, point: TriangulatedPoint, xyz: FloatArray
) -> list[int]:
    """Add a control point at `xyz`, several times over to give it weight. Return the new ids."""
    ids = []
    for _ in range(MARK_WEIGHT):
        track = pycolmap.Track()
        for image_id, mark_px in point.marks_px.items():
            marks = model.image(image_id).points2D
            marks.append(pycolmap.Point2D(np.array(mark_px)))
            track.add_element(image_id, len(marks) - 1)
        ids.append(model.add_point3D(xyz, track))
    return ids
