"""What differs between two days is no change, and what grows is reported all the same."""

import cv2
import numpy as np
import pytest
import rasterio
import shapely

import crackgeo
from crackgeo.detect.networks import change_probability
from crackgeo.detect.runtime import Models
from crackgeo.ml.datasets.examples import CRACK, MISTAKE
from crackgeo.ml.datasets.reviewed_changes import read_reviewed_changes
from crackgeo.ml.simulation import fractures, textures
from crackgeo.ml.simulation.pairs import light, litter, weather
from crackgeo.ml.simulation.pairs.day import Day
from crackgeo.ml.simulation.plot import CRS, GSD_M, Crack, Plot

FEBRUARY, MARCH = "2026-02-01", "2026-03-01"
OLD = Crack.planted((0.25, 0.45), 90, 1.2, (1, 1, 1), (14,) * 3)
FLEETING = Crack.planted((0.3, 1.4), 85, 1.0, (0, 1, 0), (16,) * 3)
LASTING = Crack.planted((1.9, 0.4), 5, 1.1, (0, 1, 1), (16,) * 3)
PLOT = Plot((2.4, 2.0), (OLD, FLEETING, LASTING), seed=3)


def repaint(bench, survey, alter):
    """Call `alter` on a survey's picture, as a `Day` that knows where the old crack is."""
    with rasterio.open(bench.surveys / f"{bench.name(survey)}.tif", "r+") as raster:
        image = np.dstack(raster.read([1, 2, 3])) / np.float32(255)
        line = PLOT.tile.to_pixels(OLD.points_m(0)).astype(np.int32)
        crack = cv2.polylines(np.zeros(raster.shape, np.uint8), [line], False, 1, 3) > 0
        alter(day := Day(image, crack, np.zeros_like(crack), 1.0))
        raster.write(textures.as_bytes(day.image).transpose(2, 0, 1), [1, 2, 3])


def test_damp_shadows_and_twigs_hide_no_growth_and_add_none(bench):
    def another_day(day):
        rng = np.random.default_rng(0)
        for alter in weather.damp_margins, litter.twigs, light.bare_tree_shadow, light.wire_shadows:
            alter(day, rng)

    repaint(bench.fly(Plot(PLOT.size_m, (OLD, LASTING), seed=3), 0, 1), 1, another_day)
    assert bench.run().changes() == [(FEBRUARY, "new")]
    assert bench["new_cracks"].geometry[0].hausdorff_distance(LASTING.line) < 0.1


def test_a_crack_that_is_wide_in_fine_pixels_is_not_sealant(bench):
    crack = Crack.planted((0.15, 1.25), 90, 0.6, (0, 1), (24, 24))
    bench.fly(Plot((1.0, 2.0), (crack,), seed=3), 0, 1, gsd_m=0.0015, error_m=(0, 0))
    assert bench.run().changes() == [(FEBRUARY, "new")]


@pytest.mark.slow
def test_a_container_left_standing_is_no_repair(bench):
    def park(day):
        day.image[150:, 20:330] = (0.2, 0.3, 0.5)

    plot = Plot((3.6, 2.0), (OLD,), seed=3)
    bench.fly(plot, 0, 1, 2, error_m=(0, 0))
    for survey in (1, 2):
        repaint(bench, survey, park)
    assert bench.run()["observations"].status.tolist() == ["baseline", *["not_observed"] * 2]


@pytest.fixture(scope="module")
def three_dates(workbench, tmp_path_factory):
    return workbench(tmp_path_factory.mktemp("dates")).fly(PLOT, 0, 1, 2, error_m=(0, 0)).run()


def test_a_change_is_seen_again_or_withdrawn_and_leaves_the_totals(three_dates):
    (lasting,), (gone,) = (three_dates[n].itertuples() for n in ("new_cracks", "withdrawn_changes"))
    assert str(lasting.seen_again_date.date()) == str(gone.withdrawn_date.date()) == MARCH
    assert gone.geometry.hausdorff_distance(FLEETING.line) < 0.1
    assert (gone.growth, gone.survey) == ("new", FEBRUARY)
    assert MARCH in gone.reason
    assert (three_dates.store.folder / gone.picture).exists()
    for layer in ("cracks", "observations"):
        assert gone.crack_id not in set(three_dates[layer].crack_id)


def test_an_analyst_can_uphold_a_withdrawn_change(three_dates, tmp_path):
    bench = three_dates.copy_to(tmp_path / "site")
    (gone,) = bench["withdrawn_changes"].itertuples()
    bench.review("withdrawn_changes", gone.change_id, "confirmed", "Seen on foot").run()
    assert bench["withdrawn_changes"].empty
    assert bench["new_cracks"].set_index("change_id").note[gone.change_id] == "Seen on foot"
    assert bench["cracks"].set_index("crack_id").length_m[gone.crack_id] == pytest.approx(
        1, abs=0.1
    )


def test_redoing_the_comparison_reads_no_imagery(three_dates, tmp_path, monkeypatch):
    bench = three_dates.copy_to(tmp_path / "site")
    monkeypatch.setattr("crackgeo.pipeline.epochs.gather_evidence", None)
    bench.backfill("comparison", {"ltccd": {"zeta_px": 2}})
    assert bench["surveys"].settings.str.contains("zeta_px 2").all()
    assert bench.changes() == three_dates.changes()


@pytest.mark.slow
def test_reviewed_changes_teach_the_change_network(three_dates, tmp_path):
    bench = three_dates.copy_to(tmp_path / "site")
    bench.review("new_cracks", bench["new_cracks"].change_id[0], "rejected")
    (example,) = read_reviewed_changes(bench.store.geopackage)
    assert (example.mask() == MISTAKE).any()
    assert not (example.mask() == CRACK).any()
    crackgeo.train(bench.store.geopackage, tmp_path / "model", epochs=120, device="cpu")

    def added(model):
        pair = np.dstack(np.hsplit(example.image(), 2))
        (found,) = change_probability(Models.find("pavement", model), [pair])
        return found[..., 0][example.mask()[::2, ::2] == MISTAKE].mean()

    assert added(tmp_path / "model") < 0.8 * added(None)


@pytest.mark.slow
def test_a_crack_that_advances_as_a_hairline_through_rough_stone_keeps_one_id(bench):
    rng, shape = np.random.default_rng(4), (384, 896)
    ground = textures.asphalt(rng, shape, grain_px=4, roughness=0.7, sun_rad=1.0)
    line_px = fractures.random_path(rng, np.array([40.0, 190.0]), 0.0, 820, 0.3)
    transform = rasterio.Affine(GSD_M, 0, 650_000, 0, -GSD_M, 3_120_000)
    profile = {"count": 3, "dtype": "uint8", "crs": CRS, "transform": transform}
    for survey in range(5):
        # Each fifth of the line begins half a pixel wide, and opens by a pixel and a half a survey.
        age = survey + 1 - np.arange(len(line_px)) * 5 // len(line_px)
        widths_px = np.minimum(0.5 + 1.5 * age, 3.5)[age >= 0]
        cover = fractures.opening([fractures.Stroke(line_px[age >= 0], widths_px)], shape)
        image = textures.blur(ground * (1 - 0.6 * cover)[..., None], 0.6) * rng.uniform(0.9, 1.1)
        image += rng.normal(0, 0.008, (*shape, 1))
        path = bench.surveys / f"{bench.name(survey)}.tif"
        with rasterio.open(path, "w", "GTiff", *shape[::-1], **profile) as raster:
            raster.write(textures.as_bytes(image).transpose(2, 0, 1))

    advance = shapely.LineString(
        [transform @ tuple(at + 0.5) for at in line_px[len(line_px) // 5 :]]
    )
    rows = bench.run()["extended_cracks"]
    assert bench["new_cracks"].empty
    assert rows.crack_id.nunique() == 1
    assert (advance & rows.buffer(4 * GSD_M).union_all()).length > 0.8 * advance.length
