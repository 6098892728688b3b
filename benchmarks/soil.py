"""Draw simulated cracks on real soil photos, as a mask folder for `crackgeo evaluate`.

python benchmarks/soil.py FOLDER PHOTO...
"""

import sys
from pathlib import Path

import numpy as np
import PIL.Image

from crackgeo.ml.simulation import fractures, textures
from crackgeo.ml.training.sources import soil_tiles


def main():
    folder, *photos = map(Path, sys.argv[1:])
    rng = np.random.default_rng(1)
    for tile in soil_tiles(photos, per_photo=4):
        ground = tile.image() / np.float32(255)
        shape = ground.shape[:2]
        strokes = fractures.crack(rng, shape, rng.uniform(1.5, 8), rng.choice(fractures.FORMS))
        cover = fractures.opening(strokes, shape)
        image = fractures.cut_cracks(ground, cover, rng, rng.uniform(0.2, 0.7), rng.uniform(0, 6.3))
        mask = (cover > 0.5) | (fractures.centre_lines(strokes, shape) > 0)
        for name, pixels in ("images", textures.blur(image, 0.6)), ("masks", mask):
            (folder / name).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(textures.as_bytes(pixels)).save(folder / name / f"{tile.name}.png")


if __name__ == "__main__":
    main()
