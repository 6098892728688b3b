"""Batches for LCFNet: oriented boxes fitted to real masks, and to simulated cracks on soil."""

import cv2
import numpy as np

from crackgeo.arrays import Array, Image, Mask
from crackgeo.simulate import textures
from crackgeo.training import scenes
from crackgeo.training.pavement_boxes import box_batch, recolour
from crackgeo.training.shards import Example

SLOPE_CLASSES = ("crack",)
LEAST_BOX_PX = 24


def oriented_boxes(crack: Mask) -> Array:
    """A row per crack: class, centre and size in 0..1, and the long side's angle in radians."""
    joined = cv2.dilate(crack.astype(np.uint8), np.ones((11, 11), np.uint8))
    rows = []
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        centre, (long, short), degrees = cv2.minAreaRect(outline)
        if short > long:
            long, short, degrees = short, long, degrees + 90
        if long >= LEAST_BOX_PX:
            angle = np.radians((degrees + 45) % 180 - 45)  # the range that Ultralytics' head spans
            rows.append((0, *(np.array([*centre, long, short]) / len(crack)), angle))
    return np.array(rows).reshape(-1, 6)


class SlopeBoxes:
    def __init__(self, examples: list[Example], batch_size: int, side_px: int) -> None:
        self.soil = [example for example in examples if example.kind == "soil"]
        self.masked = [example for example in examples if example.kind == "masked"]
        self.batch_size, self.side_px = batch_size, side_px

    def one(self, rng: np.random.Generator) -> tuple[Image, Array]:
        shape, sun, draw = (self.side_px, self.side_px), rng.uniform(0, 2 * np.pi), rng.random()
        if draw < 0.15:
            scene = scenes.bare(textures.soil(rng, shape, sun))
        else:
            pool = self.masked if draw < 0.3 else self.soil
            example = pool[rng.integers(len(pool))]
            scene = scenes.real_crop(example, rng, self.side_px, rng.uniform(0.5, 1))
        width_px = float(np.exp(rng.uniform(0, np.log(6))))
        strokes = [] if scene.crack.any() else scenes.draw_cracks(rng, shape, width_px, 0.05)
        photo, scene = scenes.photographed(scenes.cracked(scene, strokes, rng, sun), rng)
        return recolour(photo, rng), oriented_boxes(scene.crack)

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        return box_batch([self.one(rng) for _ in range(self.batch_size)])
