"""What happens to a real site over the years: corrected frames, resurfacing and false starts."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio

from crackgeo.ml.simulation.plot import CRS, Crack
from crackgeo.pipeline.backfill import RequestError

JANUARY, FEBRUARY, MARCH, APRIL = "2026-01-01", "2026-02-01", "2026-03-01", "2026-04-01"


def move_georeferencing(bench, east_m):
    for path in bench.surveys.iterdir():
        with rasterio.open(path, "r+") as raster:
            raster.transform = rasterio.Affine.translation(east_m, 0) @ raster.transform


def assert_moved_with_ids_and_reviews(before, after, east_m):
    columns = ["crack_id", "review"]
    assert after[columns].equals(before[columns])
    assert after.hausdorff_distance(before.translate(east_m, 0)).max() < 0.02


@pytest.mark.slow
def test_a_corrected_frame_is_pointed_out_and_can_be_adopted(small):
    before = small.review("cracks", "C2", "confirmed").run()["cracks"]
    move_georeferencing(small, 2)
    assert "georeferenced 2.00 m from the site's frame" in small.run().said
    assert small.said.endswith("--redo frame")
    assert_moved_with_ids_and_reviews(before, small["cracks"], 0)
    assert set(small.backfill("frame").differences.difference) <= {"same", "altered"}
    assert_moved_with_ids_and_reviews(before, small["cracks"], 2)
    assert small.run().said == "Nothing new."


def test_a_frame_does_not_move_without_an_archived_survey(small):
    (small.surveys / f"{FEBRUARY}.tif").unlink()
    with pytest.raises(RequestError, match=f"cannot move without {FEBRUARY}"):
        small.backfill("frame")


@pytest.mark.slow
def test_the_only_survey_takes_its_ids_along_however_far_it_is_corrected(bench, tiny):
    before = bench.fly(tiny, 0).run().review("cracks", "C2", "confirmed").run()["cracks"]
    move_georeferencing(bench, 200)
    assert_moved_with_ids_and_reviews(before, bench.run()["cracks"], 200)


@pytest.mark.slow
def test_resurfacing_starts_a_new_baseline_in_the_same_history(small, tiny):
    """The old surface's first crack comes through the new one, and then grows."""
    old_ids = small.review("cracks", "C1", "rejected").run()["cracks"].crack_id.tolist()
    reflected = Crack(tiny.cracks[1].line, (0, 0, 0.4, 1), (18,) * 4)
    small.fly(replace(tiny, seed=11, cracks=(reflected,)), 2, 3, error_m=(0, 0))
    assert f"add 'resurfaced: [{MARCH}]'" in small.run().failures[MARCH]

    assert not small.run(resurfaced=["2026-02-15"]).failures
    assert f"{MARCH}: baseline of 1 crack" in small.said
    assert small.changes() == [(FEBRUARY, "longer"), (APRIL, "longer")]
    cracks = small["cracks"].set_index("crack_id")
    assert cracks.status[old_ids].tolist() == ["repaired", "repaired"]
    assert cracks.drop(old_ids).status.tolist() == ["extended"]
    assert cracks.review.dropna().to_dict() == {"C1": "rejected"}
    march = small["observations"].query("survey == @MARCH")
    assert sorted(march.status) == ["baseline", "repaired", "repaired"]


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [((3, 20, 20), "uint8", "too small"), ((1, 400, 480), "float32", "elevation model")],
)
def test_a_useless_first_survey_is_the_one_that_fails(bench, tiny, shape, dtype, cause):
    count, rows, cols = shape
    place = {"crs": CRS, "transform": tiny.tile.transform, "dtype": dtype}
    with rasterio.open(
        bench.surveys / f"{JANUARY}.tif", "w", "GTiff", cols, rows, count, **place
    ) as raster:
        raster.write(np.random.default_rng(0).uniform(99, 103, shape).astype(dtype))
    assert cause in bench.fly(tiny, 1).run().failures.pop(JANUARY)
    assert (bench.failures, bench.store.load().reference) == ({}, FEBRUARY)


@pytest.mark.slow
def test_a_first_survey_of_other_ground_can_be_excluded_and_passes_on_no_review(bench, tiny):
    bench.fly(replace(tiny, seed=11), 0).run().review("cracks", "C1", "rejected")
    reason = bench.fly(tiny, 1, error_m=(0, 0)).run().failures[FEBRUARY]
    assert f"If {JANUARY} is the one at fault, add it to 'exclude'" in reason
    assert not bench.run(exclude=[JANUARY]).failures
    assert bench["cracks"].review.isna().tolist() == [True, True]
    assert bench["unmatched_reviews"].id.tolist() == ["C1"]
