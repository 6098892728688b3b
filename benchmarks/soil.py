"""Centre-line F1 of the tracer on simulated cracks over real soil photos.

python benchmarks/soil.py PHOTO...
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize

from crackgeo.detect.photos import crack_mask
from crackgeo.detect.runtime import Models
from crackgeo.simulate import fractures, textures
from crackgeo.training.sources import soil_tiles

TOLERANCE_PX = 4


def near(line, other):
    return (distance_transform_edt(~other)[line] <= TOLERANCE_PX).sum() if other.any() else 0


def main():
    models, rng = replace(Models.find("slope"), threads=0), np.random.default_rng(1)
    counts = np.zeros(4)
    for tile in soil_tiles([Path(name) for name in sys.argv[1:]], per_photo=4):
        ground = tile.image() / np.float32(255)
        shape = ground.shape[:2]
        strokes = fractures.crack(rng, shape, rng.uniform(1.5, 8), rng.choice(fractures.FORMS))
        cover = fractures.opening(strokes, shape)
        image = fractures.weathered(ground, cover, rng, rng.uniform(0.2, 0.7), rng.uniform(0, 6.3))
        found = skeletonize(crack_mask(models, textures.as_bytes(textures.blur(image, 0.6))))
        planted = fractures.centre_lines(strokes, shape) > 0
        counts += near(found, planted), found.sum(), near(planted, found), planted.sum()
    precision, recall = counts[0] / counts[1], counts[2] / counts[3]
    print(
        f"precision {precision:.3f}  recall {recall:.3f}  F1 {2 / (1 / precision + 1 / recall):.3f}"
    )


if __name__ == "__main__":
    main()
