"""The accuracy benchmark's scorer, and a floor under the whole pipeline's change F1."""

import geopandas as gpd
import numpy as np
import PIL.Image
import pytest
import shapely

import crackgeo
from benchmarks.accuracy.changes import score_changes, score_live
from benchmarks.accuracy.sites import CRS, DATES, GSD_M, PHOTO_H, PHOTO_W, Recipe, make_site
from crackgeo.ml.simulation import fractures, textures


def lines_table(rows):
    """Each row is a kind, a survey's number, a northing, and the eastings of a line's two ends."""
    lines = [shapely.LineString([(west, y), (east, y)]) for _, _, y, west, east in rows]
    columns = {"kind": [row[0] for row in rows], "survey_date": [DATES[row[1]] for row in rows]}
    return gpd.GeoDataFrame(columns | {"length_m": shapely.length(lines)}, geometry=lines, crs=CRS)


def test_the_scorer_counts_a_wrong_date_as_false_and_pieces_as_one(tmp_path):
    events = [("new", 1, 0, 0, 1), ("new", 1, 1, 0, 1), ("new", 2, 2, 0, 1), ("new", 2, 3, 0, 1)]
    truth = lines_table(events).assign(scored=[True, True, True, False])
    truth.to_file(tmp_path / "truth.gpkg", layer="events")
    halves = [("new", 1, 0, 0, 0.5), ("new", 1, 0, 0.5, 1)]
    wrong_kind, wrong_date = ("extended", 1, 1, 0, 1), ("new", 1, 2, 0, 1)
    rows = lines_table([*halves, wrong_kind, wrong_date, events[3]])
    scores = score_changes(tmp_path / "truth.gpkg", rows)
    assert (scores["events"], scores["false_rows"], scores["f1"]) == (3, 1, 0.667)
    assert (scores["kind_accuracy"], scores["rows_per_event"], scores["cea"]) == (0.5, 1.5, 1)


def write_labelled_photo(folder, seed):
    """Simulate three separate cracks in asphalt, filed as UAV-CrackX files a photo and its mask."""
    rng, shape = np.random.default_rng(seed), (PHOTO_H, PHOTO_W)
    strokes = []
    for row in (70, 190, 310):
        start = np.array([rng.uniform(60, 250), row])
        points = fractures.random_path(rng, start, 0, rng.uniform(1.2, 1.7) / GSD_M, 0.15)
        strokes.append(fractures.Stroke(points, np.full(len(points), rng.uniform(2, 4))))
    cover = fractures.opening(strokes, shape)
    photo = textures.asphalt(rng, shape, 2.2, 0.35, 2.2) * (1 - 0.55 * cover)[..., None]
    for name, pixels in ("leftImg8bit", photo), ("gtFine", cover > 0.3):
        (folder / name).mkdir(exist_ok=True)
        PIL.Image.fromarray(textures.as_bytes(pixels)).save(folder / name / f"{seed}.png")
    return folder / "leftImg8bit" / f"{seed}.png"


@pytest.mark.slow
def test_changes_on_a_small_simulated_site_reach_the_floor(tmp_path):
    photos = [write_labelled_photo(tmp_path, seed) for seed in range(6)]
    make_site(tmp_path / "road", photos, Recipe(seed=1, rows=3, cols=2))
    scores = score_live(
        tmp_path / "road",
        tmp_path / "live",
        lambda surveys, output: crackgeo.open_site(surveys, output=output).update(),
    )
    assert scores["events"] >= 8
    assert scores["f1"] >= 0.85
    assert scores["cea"] >= 0.8
    assert scores["wrong_lengths"] == 0
