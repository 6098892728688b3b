"""Split a real flight into two surveys. First nothing has changed; then cracks are drawn in.

    python -m benchmarks.repeat_flight PHOTOS WORK_FOLDER [--surface slope]

The odd and even photos are the two surveys, so any change in the first run is false. For the second
run, cracks are drawn into the later survey's photos, on ground that the first run could compare.
"""

import argparse
import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import PIL.Image
import shapely

from benchmarks.commands import run_crackgeo
from crackgeo.catalog.surveys import as_survey
from crackgeo.core.workers import Workers
from crackgeo.ml.simulation import fractures, textures
from crackgeo.photogrammetry.solving import solve_flight

CRACKS, LENGTH_PX, WIDTH_PX, DEPTH = 30, 120, 3, 0.5
TOLERANCE_PX = 30  # the flight is solved anew once its photos are drawn on


def run_site(folder, surface):
    """Run the surveys in `folder`, and return the published layers by name."""
    site = {"surveys": "surveys", "surface": surface, "reference": "second"}
    (folder / "catalog.yaml").write_text(json.dumps({"sites": {"site": site}}))
    run_crackgeo("run", folder / "catalog.yaml")
    names = ("new_cracks", "extended_cracks", "coverage", "surveys", "movement")
    return {name: gpd.read_file(folder / "output/site/site.gpkg", layer=name) for name in names}


def place_cracks(ground, gsd_m):
    """Return the points, in map coordinates, of random cracks that lie well apart on `ground`."""
    rng, lines_m = np.random.default_rng(0), []
    while len(lines_m) < CRACKS:
        start_m = rng.uniform(ground.bounds[:2], ground.bounds[2:])
        line_px = fractures.random_path(rng, np.zeros(2), rng.uniform(0, 6.3), LENGTH_PX, 0.3)
        line_m = start_m + gsd_m * line_px
        if ground.contains(line := shapely.LineString(line_m)):
            lines_m.append(line_m)
            ground -= line.buffer(3 * TOLERANCE_PX * gsd_m)
    return lines_m


def draw_cracks(flight, lines_m):
    """Darken the lines in every photo of the solved flight that shows them, and keep its tags."""
    for shot in flight.shots:
        strokes = []
        for line_m in lines_m:
            points = shot.project(np.hstack([line_m, flight.terrain(line_m)]))
            if np.isfinite(points).all():
                strokes.append(fractures.Stroke(points, np.full(len(points), float(WIDTH_PX))))
        with PIL.Image.open(shot.path) as photo:
            pixels = np.asarray(photo)
            tags = {kind: photo.info[kind] for kind in ("exif", "xmp") if kind in photo.info}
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

    layers = run_site(plain, options.surface)
    surveys, shared = layers["surveys"], layers["surveys"].intersection_all()
    compared = (
        layers["coverage"].query("survey == 'second' and state == 'seen'").union_all() & shared
    )
    print(
        f"unchanged: {len(layers['new_cracks']) + len(layers['extended_cracks'])} false changes, "
        f"{len(layers['movement'])} false vectors, {compared.area / shared.area:.0%} of the shared "
        f"ground compared, aligned to {(surveys.alignment_error_mm / surveys.gsd_mm).max():.1f} px"
    )

    second = cracked / "surveys" / "second"
    with Workers() as pool:
        flight = solve_flight(as_survey(second), surveys.crs.to_string(), None, pool).flight
    gsd_m = flight.grid.gsd_m
    lines_m = place_cracks(compared, gsd_m)
    draw_cracks(flight, lines_m)

    layers, planted = (
        run_site(cracked, options.surface),
        gpd.GeoSeries(map(shapely.LineString, lines_m)),
    )
    rows = np.concatenate([layers["new_cracks"].geometry, layers["extended_cracks"].geometry])
    overlaps_m = np.array(  # a row per drawn crack, and a column per reported change
        [shapely.length(rows & around) for around in planted.buffer(TOLERANCE_PX * gsd_m)]
    )
    found = (overlaps_m.sum(axis=1) > planted.length / 2).sum()
    false = (overlaps_m.sum(axis=0) == 0).sum()
    print(f"cracked: {found} of {CRACKS} reported, {false} false changes")


if __name__ == "__main__":
    main()
