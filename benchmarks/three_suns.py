"""Compare real grassland under different suns, first unchanged and then with cracks drawn in.

    python -m benchmarks.three_suns ORTHOMOSAICS WORK

ORTHOMOSAICS is a folder of GeoTIFFs of one place at different hours. Every ordered pair of them
is run as a slope with two surveys.
"""

import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely
import typer

import crackgeo
from crackgeo.ml.simulation import fractures, textures

DATES = ("2026-03-01", "2026-05-01")
CRACKS, LENGTH_PX, WIDTH_PX, DEPTH = 5, 150, 3, 0.6
TOLERANCE_PX = 8


def draw_cracks(path: Path, rng: np.random.Generator) -> list[shapely.LineString]:
    """Draw cracks side by side into a raster, in sun or shade as they fall. Return their lines."""
    with rasterio.open(path, "r+") as raster:
        pixels, strokes = raster.read(), []
        for number in range(CRACKS):
            start_px = (number + 0.5) / CRACKS * raster.width, rng.uniform(0.1, 0.6) * raster.height
            line_px = fractures.random_path(
                rng, np.array(start_px), rng.uniform(1.1, 2), LENGTH_PX, 0.3
            )
            strokes.append(fractures.Stroke(line_px, np.full(len(line_px), float(WIDTH_PX))))
        cover = textures.blur(fractures.opening(strokes, raster.shape), 0.7)
        pixels[:3] = pixels[:3] * (1 - DEPTH * cover)
        raster.write(pixels)
        places_m = (raster.xy(*stroke.points_px.T[::-1]) for stroke in strokes)
        return [shapely.LineString(np.transpose(xy_m)) for xy_m in places_m]


def score_pair(pair: tuple[Path, Path], work: Path, rng: np.random.Generator | None) -> dict:
    """Run one pair. With `rng`, cracks are drawn into its later picture."""
    (work / "grass").mkdir(parents=True)
    for source, date in zip(pair, DATES, strict=True):
        later = shutil.copyfile(source, work / "grass" / f"{date}.tif")
    drawn = draw_cracks(later, rng) if rng else []
    site = crackgeo.open_site(work / "grass", output=work / "output", surface="slope")
    site.update()
    survey = site.layer("surveys").iloc[-1]
    rows = pd.concat([site.layer("new_cracks"), site.layer("extended_cracks")]).geometry.to_numpy()
    if not drawn:
        return {"quality": survey.quality, "compared": survey.compared_share, "rows": len(rows)}
    reach_m = TOLERANCE_PX * survey.gsd_mm / 1000
    reported = shapely.union_all(rows).buffer(reach_m)
    return {"reported": sum((line & reported).length > line.length / 2 for line in drawn)}


def main(orthomosaics: Path, work: Path, seed: int = 0) -> None:
    scores, rng = {}, np.random.default_rng(seed)
    for pair in permutations(sorted(orthomosaics.glob("*.tif")), 2):
        name = "-".join(path.stem for path in pair)
        unchanged = score_pair(pair, work / name / "unchanged", None)
        scores[name] = unchanged | score_pair(pair, work / name / "cracked", rng)
    table = pd.DataFrame.from_dict(scores, orient="index")
    print(table.round(2).to_string())
    print(
        f"{table.rows.sum()} false rows; {table.reported.sum()} of {CRACKS * len(table)} drawn "
        "cracks reported"
    )


if __name__ == "__main__":
    typer.run(main)
