"""Batches for LCFNet: oriented boxes fitted to real masks, and to simulated cracks on soil."""

import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.datasets.examples import Example, boxes_around
from crackgeo.ml.networks.weights import Card
from crackgeo.ml.simulation import textures
from crackgeo.ml.training import scenes
from crackgeo.ml.training.batches import Crops, Replay, box_batch, oriented_row


class MaskBoxes:
    """A `Sampler` of crops whose oriented boxes are fitted to their crack masks."""

    def __init__(self, examples: list[Example], card: Card, crops: Crops) -> None:
        self.masked = [example for example in examples if example.kind in ("masked", "own")]
        self.soil = [example for example in examples if example.kind == "soil"] or self.masked
        self.side_px, self.zoom = crops.side_px, card.zoom
        self.replay = Replay(self.fresh, crops.per_batch)

    def fresh(self, rng: np.random.Generator) -> Array:
        """Make a crop with four channels: RGB and the crack mask."""
        side_px, sun, draw = self.side_px, rng.uniform(0, 2 * np.pi), rng.random()
        shape = (side_px, side_px)
        if draw < 0.15:
            scene = scenes.bare_scene(textures.soil(rng, shape, sun))
        else:
            pool = self.masked if draw < 0.3 else self.soil
            example = pool[rng.integers(len(pool))]
            scene = scenes.real_crop(example, rng, side_px, rng.uniform(0.5, 1))
        width_px = float(np.exp(rng.uniform(0, np.log(6))))
        strokes = [] if scene.crack.any() else scenes.draw_cracks(rng, shape, width_px, 0.05)
        photo, scene = scenes.photograph_scene(scenes.add_cracks(scene, strokes, rng, sun), rng)
        return np.dstack([photo, scene.crack])

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        drawn = []
        for crop in self.replay(rng):
            boxes = boxes_around(crop[..., 3] > 0, self.zoom)
            rows = [(0, *oriented_row(box.outline_px)) for box in boxes]
            drawn.append((crop[..., :3], np.reshape(rows, (-1, 6))))
        return box_batch(drawn)
