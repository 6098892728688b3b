"""Count the false rows that one family of simulated look-alikes causes on unchanged ground.

    python -m benchmarks.lookalikes EARLIER.tif LATER.tif WORK FAMILY [--model MODEL]

It shows how a change network fares on a kind of look-alike that it was trained `--without`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import rasterio
import typer
from rasterio.windows import Window, subdivide

import crackgeo
from crackgeo.ml.simulation.pairs.camera import photograph
from crackgeo.ml.simulation.pairs.day import Day
from crackgeo.ml.simulation.pairs.differences import FAMILIES

SQUARE_PX = 320


def scatter(path: Path, family: str) -> int:
    """Draw one of the family into each square of a raster. Return how many were drawn."""
    rng, kinds = np.random.default_rng(0), list(FAMILIES[family])
    with rasterio.open(path, "r+") as raster:
        whole = Window(0, 0, *(side // SQUARE_PX * SQUARE_PX for side in raster.shape[::-1]))
        squares = subdivide(whole, SQUARE_PX, SQUARE_PX)
        for square in squares:
            image = np.dstack(raster.read([1, 2, 3], window=square)) / np.float32(255)
            nowhere = np.zeros(image.shape[:2], bool)
            kinds[rng.integers(len(kinds))](day := Day(image, nowhere, nowhere.copy(), 1.0), rng)
            raster.write(photograph(day.image, rng).transpose(2, 0, 1), [1, 2, 3], window=square)
    return len(squares)


def main(earlier: Path, later: Path, work: Path, family: str, model: Path | None = None) -> None:
    (work / "road").mkdir(parents=True)
    shutil.copyfile(earlier, work / "road/2026-03-01.tif")
    count = scatter(shutil.copyfile(later, work / "road/2026-05-01.tif"), family)
    settings = {"surveys": "road"} | ({"model": str(model.resolve())} if model else {})
    (work / "catalog.yaml").write_text(json.dumps({"sites": {"road": settings}}))
    site = crackgeo.open_site(work / "catalog.yaml", "road")
    site.update()
    rows = len(site.layer("new_cracks")) + len(site.layer("extended_cracks"))
    print(f"{rows} false rows from {count} of the family '{family}'")


if __name__ == "__main__":
    typer.run(main)
