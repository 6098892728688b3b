"""Split a real flight into two surveys. First nothing has changed; then cracks are drawn in.

python benchmarks/repeat_flight.py PHOTOS WORK_FOLDER [--surface slope]
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import geopandas as gpd
import numpy as np
import PIL.Image
import shapely

from crackgeo.catalog.surveys import as_survey
from crackgeo.core.workers import Workers
from crackgeo.ml.simulation import fractures, textures
from crackgeo.photogrammetry.solving import solve_flight

CRACKS, LENGTH_PX, WIDTH_PX, DEPTH = 30, 120, 3, 0.5
TOLERANCE_PX = 30  # the flight is solved anew once its photos are drawn on


def run(folder, surface):
    site = {"surveys": "surveys", "surface": surface, "reference": "second"}
    (folder / "catalog.yaml").write_text(json.dumps({"sites": {"site": site}}))
    subprocess.run(["crackgeo", "run", folder / "catalog.yaml"], check=True)
    names = ("new_cracks", "extended_cracks", "coverage", "surveys", "movement")
    return {name: gpd.read_file(folder / "output/site/site.gpkg", layer=name) for name in names}


def draw_cracks(flight, lines_m):
    for shot in flight.shots:
        strokes = []
        for line_m in lines_m:
            points = shot.project(np.hstack([line_m, flight.terrain(line_m)]))
            if np.isfinite(points).all():
                strokes.append(fractures.Stroke(points, np.full(len(points), float(WIDTH_PX))))
        with PIL.Image.open(shot.path) as photo:
            pixels, tags = (
                np.asarray(photo),
                {k: photo.info[k] for k in ("exif", "xmp") if k in photo.info},
            )
        cover = textures.blur(fractures.opening(strokes, pixels.shape[:2]), 0.7)
        drawn = (pixels * (1 - DEPTH * cover)[..., None]).astype(np.uint8)
        PIL.Image.fromarray(drawn).save(shot.path, quality=95, **tags)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--surface", default="pavement")
    options = parser.parse_args()
    plain, cracked = options.work / "plain", options.work / "cracked"
    for number, photo in enumerate(sorted(options.photos.iterdir())):
        for site in (plain, cracked):
            survey = site / "surveys" / ("first", "second")[number % 2]
            survey.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, survey / photo.name)

    layers = run(plain, options.surface)
    surveys, shared = layers["surveys"], layers["surveys"].intersection_all()
    compared = (
        layers["coverage"].query("survey == 'second' and state == 'seen'").union_all() & shared
    )
    print(
        f"unchanged: {len(layers['new_cracks']) + len(layers['extended_cracks'])} false changes, "
        f"{len(layers['movement'])} false vectors, {compared.area / shared.area:.0%} of the shared "
        f"ground compared, aligned to {(surveys.alignment_error_mm / surveys.gsd_mm).max():.1f} px"
    )

    second, rng = cracked / "surveys" / "second", np.random.default_rng(0)
    with Workers() as pool:
        flight = solve_flight(as_survey(second), surveys.crs.to_string(), None, pool).flight
    gsd_m, room, lines_m = flight.grid.gsd_m, compared, []
    while len(lines_m) < CRACKS:
        start_m = rng.uniform(room.bounds[:2], room.bounds[2:])
        line_m = start_m + gsd_m * fractures.wander(
            rng, np.zeros(2), rng.uniform(0, 6.3), LENGTH_PX, 0.3
        )
        if room.contains(line := shapely.LineString(line_m)):
            lines_m.append(line_m)
            room -= line.buffer(3 * TOLERANCE_PX * gsd_m)
    draw_cracks(flight, lines_m)

    layers, planted = run(cracked, options.surface), gpd.GeoSeries(map(shapely.LineString, lines_m))
    rows = np.concatenate([layers["new_cracks"].geometry, layers["extended_cracks"].geometry])
    lengths = np.array(
        [shapely.length(rows & around) for around in planted.buffer(TOLERANCE_PX * gsd_m)]
    )
    found = (lengths.sum(axis=1) > planted.length / 2).sum()
    print(
        f"cracked: {found} of {CRACKS} reported, {(lengths.sum(axis=0) == 0).sum()} false changes"
    )


if __name__ == "__main__":
    main()
