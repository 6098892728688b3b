"""Labelled crops for the tracer and LCFNet: real masks, and simulated cracks on any ground."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackgeo.core.arrays import Array, Image, Mask
from crackgeo.ml.datasets.examples import CRACK, MISTAKE, UNKNOWN, Example, decode
from crackgeo.ml.simulation import fractures, lookalikes, textures

UNDER_CRACKS = (
    (lookalikes.paint, 0.2),
    (lookalikes.tyre_tracks, 0.12),
    (lookalikes.stain, 0.15),
    (lookalikes.seam, 0.12),
)
OVER_CRACKS = ((lookalikes.wire_or_joint, 0.08), (lookalikes.shadow, 0.25))
HIDING_CRACKS = (
    (lookalikes.boulders, 0.12),
    (lookalikes.vegetation, 0.09),
    (lookalikes.blank, 0.04),
    (lookalikes.objects, 0.05),
)
LINE_PX = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Scene:
    """A piece of ground and its labels, before a camera sees it."""

    image: Array  # float32 RGB
    crack: Mask
    known: Mask  # false where nobody has said whether there is a crack


def box_mask(
    example: Example, shape: tuple[int, int], labels: tuple[str, ...], grow_px: int
) -> Mask:
    """Mark the pixels within `grow_px` of an example's boxes that have one of `labels`."""
    inside = np.zeros(shape, bool)
    for box in example.boxes or []:
        (left, top), (right, bottom) = (box.bounds_px + [[-grow_px], [grow_px]]).clip(0)
        if box.label in labels:
            inside[int(top) : int(bottom), int(left) : int(right)] = True
    return inside


def open_ground(image: Array) -> Mask:
    """Mark where the colour is the picture's usual one: not vehicles, plants or deep shade."""
    colour = np.log(cv2.blur(image.astype(np.float32), (5, 5)) + 0.04 * image.max() + 1e-3)
    colour -= np.median(colour[::8, ::8], axis=(0, 1))
    usual = (np.abs(colour[..., 1]) < 0.3) & (np.abs(colour - colour[..., 1:2]).max(axis=2) < 0.09)
    return np.asarray(cv2.blur(usual.astype(np.float32), (25, 25)) > 0.7)


def real_crop(example: Example, rng: np.random.Generator, side_px: int, zoom: float) -> Scene:
    """Cut a random square from a photo, most often at a crack or at a past mistake.

    If the photo has no mask, the ground in its boxes is unknown.
    """
    image = example.image()
    shape = image.shape[:2]
    if example.mask_png:
        mask = example.mask()
    else:
        mask = UNKNOWN * box_mask(example, shape, ("D00", "D10", "D20", "D40"), 12).astype(np.uint8)
    zoom = max(zoom, side_px / min(shape))
    reach = side_px / zoom / 2
    centre = rng.uniform(0, 1, 2) * shape[::-1]
    if example.kind == "ground":  # the top of a vehicle's photo is mostly roadside
        centre[1] = shape[0] * rng.uniform(0.4, 1)
    sought = cv2.findNonZero((mask == (MISTAKE if rng.random() < 0.25 else CRACK)).view(np.uint8))
    if sought is not None and rng.random() < 0.85:
        centre = sought.reshape(-1, 2)[rng.integers(len(sought))] + rng.normal(0, reach / 2, 2)
    centre = np.minimum(np.maximum(centre, reach), np.subtract(shape[::-1], reach))
    degrees = rng.uniform(0, 360) if rng.random() < 0.4 else 0.0
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
    matrix[:, 2] += side_px / 2 - centre
    size = (side_px, side_px)
    image = cv2.warpAffine(
        image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    crack, unknown = (
        cv2.warpAffine(layer.astype(np.float32), matrix, size, borderMode=cv2.BORDER_REFLECT) > 0.35
        for layer in (mask == CRACK, mask == UNKNOWN)
    )
    return Scene(image / np.float32(255), crack, crack | ~unknown)


def bare_scene(image: Array) -> Scene:
    """Make a scene of ground that is known to have no crack."""
    return Scene(image, np.zeros(image.shape[:2], bool), np.ones(image.shape[:2], bool))


def draw_cracks(
    rng: np.random.Generator, shape: tuple[int, int], width_px: float, network_share: float
) -> list[fractures.Stroke]:
    """Draw up to two random cracks or, with probability `network_share`, a network of them."""
    if rng.random() < network_share:
        return fractures.network(rng, shape, width_px, rng.uniform(22, 80) + 10 * width_px)
    return [
        stroke
        for form in rng.choice(fractures.FORMS, rng.choice([0, 1, 2], p=[0.18, 0.57, 0.25]))
        for stroke in fractures.crack(rng, shape, width_px, form)
    ]


def add_cracks(
    scene: Scene, strokes: list[fractures.Stroke], rng: np.random.Generator, sun: float
) -> Scene:
    """Add cracks that are faint, but never so faint against this ground that they are a guess."""
    image, shape = scene.image, scene.crack.shape
    grey = image[..., 1]
    clutter = float(
        np.abs(textures.blur(grey, 0.8) - textures.blur(grey, 4)).mean() / (grey.mean() + 0.01)
    )
    for change, odds in UNDER_CRACKS:
        if rng.random() < odds and not (scene.crack.any() or not scene.known.all()):
            image = change(image, rng)
    crack = scene.crack
    if strokes:
        cover = fractures.opening(strokes, shape)
        width_px = float(np.median([np.median(stroke.widths_px) for stroke in strokes]))
        least = (0.06 + 1.9 * clutter) / min(width_px / 1.6, 1) + 0.012 * min(width_px, 12)
        depth = min(least * np.exp(1.7 * rng.random() ** 2), 0.9)
        if rng.random() < 0.15:  # fresh, and open to the bottom
            image = textures.blend(image, 0.0, cover * max(depth, rng.uniform(0.3, 0.85)))
        else:
            image = fractures.cut_cracks(image, cover, rng, depth, sun)
        crack = (
            crack
            | (cover > 0.5)
            | (cv2.dilate(fractures.centre_lines(strokes, shape), LINE_PX) > 0)
        )
    return Scene(image, crack, scene.known | crack)


def photograph_scene(scene: Scene, rng: np.random.Generator) -> tuple[Image, Scene]:
    """Add shadows, cover and a camera's faults. Cracks that become hidden lose their labels."""
    image = scene.image
    for change, odds in OVER_CRACKS:
        if rng.random() < odds:
            image = change(image, rng)
    for hide, odds in HIDING_CRACKS:
        if rng.random() < odds:
            before, image = image, hide(image, rng)
            hidden = (before != image).any(axis=2)
            scene = replace(scene, crack=scene.crack & ~hidden, known=scene.known | hidden)
    image = textures.blur(
        image, rng.uniform(0.3, 0.8) if rng.random() < 0.8 else rng.uniform(0.8, 1.3)
    )
    if rng.random() < 0.4:  # cameras sharpen
        image = image + rng.uniform(0.3, 1.5) * (image - textures.blur(image, rng.uniform(1, 2.5)))
    image = image + textures.noise(rng, scene.crack.shape, 1)[..., None] * rng.uniform(0, 0.015)
    photo = textures.as_bytes(image)
    if rng.random() < 0.6:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
        photo = decode(cv2.imencode(".jpg", photo, quality)[1].tobytes(), cv2.IMREAD_COLOR)
    return photo, scene
