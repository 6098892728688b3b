"""Batches for the tracer."""

import cv2
import numpy as np

from crackgeo.core.arrays import Array
from crackgeo.ml.datasets.examples import Example
from crackgeo.ml.networks.weights import Card
from crackgeo.ml.simulation import textures
from crackgeo.ml.training import scenes
from crackgeo.ml.training.batches import Crops, Replay

SHARES = {
    "masked": 0.07,
    "drone": 0.27,
    "ground": 0.2,
    "soil": 0.12,
    "asphalt": 0.27,
    "earth": 0.07,
}
# Simulated ground stays in a user's mix, so that the tracer does not forget its look-alikes.
OWN_SHARES = {"own": 0.7, "asphalt": 0.2, "earth": 0.1}
ZOOMS = {
    "own": (0.75, 1.3),
    "masked": (0.45, 1.1),
    "drone": (0.7, 2.2),
    "ground": (0.8, 2.4),
    "soil": (0.45, 1.3),
}


class TracerCrops:
    """A `Sampler` of real and simulated crops, with masks of `crack` and of `known` labels."""

    def __init__(self, examples: list[Example], card: Card, crops: Crops) -> None:
        self.by_kind = {kind: [e for e in examples if e.kind == kind] for kind in ZOOMS}
        self.side_px, self.replay = crops.side_px, Replay(self.fresh, crops.per_batch)
        self.shares = OWN_SHARES if self.by_kind["own"] else SHARES

    def fresh(self, rng: np.random.Generator) -> Array:
        """Make a crop with five channels: RGB, the crack mask, and where the label is known."""
        kind = rng.choice(list(self.shares), p=list(self.shares.values()))
        shape, sun = (self.side_px, self.side_px), rng.uniform(0, 2 * np.pi)
        width_px = float(
            np.exp(rng.uniform(np.log(0.8), np.log(26 if rng.random() < 0.3 else 3.5)))
        )
        if kind == "asphalt":
            grain_px = float(np.exp(rng.uniform(np.log(1.3), np.log(9))))
            scene = scenes.bare_scene(
                textures.asphalt(rng, shape, grain_px, rng.uniform(0.1, 1), sun)
            )
            width_px = max(width_px, grain_px * rng.uniform(0.3, 0.8))
        elif kind == "earth":
            scene = scenes.bare_scene(textures.soil(rng, shape, sun))
        else:
            example = self.by_kind[kind][rng.integers(len(self.by_kind[kind]))]
            scene = scenes.real_crop(example, rng, self.side_px, rng.uniform(*ZOOMS[kind]))
        if scene.crack.any() or (kind in ZOOMS and scenes.open_ground(scene.image).mean() < 0.7):
            strokes = []
        else:
            strokes = scenes.draw_cracks(rng, shape, width_px, network_share=0.22)
        photo, scene = scenes.photograph_scene(scenes.add_cracks(scene, strokes, rng, sun), rng)
        # Nobody can place a crack's edge to the pixel, so the rim is not marked either way.
        rim = (cv2.dilate(scene.crack.astype(np.uint8), scenes.LINE_PX) > 0) & ~scene.crack
        return np.dstack([photo, scene.crack, scene.known & ~rim])

    def __call__(self, rng: np.random.Generator, done: float) -> dict[str, Array]:
        stack = self.replay(rng)
        return {
            "img": np.ascontiguousarray(stack[..., :3]),
            "crack": stack[..., 3].astype(np.float32),
            "known": stack[..., 4].astype(np.float32),
        }
