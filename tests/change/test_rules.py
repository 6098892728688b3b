"""Each rule, on small tables of evidence. No pixel is read and no network runs."""

import datetime as dt
from dataclasses import dataclass, field

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from crackgeo.catalog.sites import Ltccd
from crackgeo.change.evidence import distant_epochs
from crackgeo.change.history import next_epoch, nothing_known
from crackgeo.change.registry import Registry
from crackgeo.change.schema import LOOKS, MARKS, EpochInputs, Evidence, empty_table

GSD_M = 0.005
OLD, ADDED, OPENED = {"old": 0.95}, {"added": 0.95}, {"old": 0.9, "opened": 0.9}


@dataclass
class Line:
    """A straight line in pixels, and what the network says of it against each earlier epoch."""

    start: tuple
    end: tuple
    looks: dict = field(default_factory=dict)
    from_pair: bool = False
    width_mm: float = 20.0
    opening_px: float = np.nan

    def stations(self):
        count = int(np.hypot(*np.subtract(self.end, self.start)) / 2) + 1
        x, y = GSD_M * np.linspace(self.start, self.end, count).T
        return pd.DataFrame({"x": x, "y": y}).assign(
            z=np.nan, step_m=2 * GSD_M, score=0.95, box_score=0.0, clear=True, sealed=False,
            width_mm=self.width_mm, darkness_mm=0.6 * self.width_mm, from_pair=self.from_pair,
            opening_px=self.opening_px, shear_px=0.0,
        )  # fmt: skip


def marked(start, end, **probabilities):
    return Line(start, end).stations().assign(**dict.fromkeys(list(MARKS)[2:], 0.0) | probabilities)


class History:
    def __init__(self, folder):
        self.registries = Registry(folder / "cracks"), Registry(folder / "areas")
        self.tables, self.dates = nothing_known(), []

    def survey(self, *lines, marks=(), matched=True, **rules):
        lines = (Line((0, 900), (200, 900), dict.fromkeys(range(len(self.dates)), OLD)), *lines)
        parts = [line.stations().assign(path=n, crack=n) for n, line in enumerate(lines)]
        stations = pd.concat(parts, ignore_index=True)
        looks = [
            pd.DataFrame({"station": stations.index[stations.path == n], "epoch": epoch} | said)
            for n, line in enumerate(lines)
            for epoch, said in line.looks.items()
        ]
        x, y = GSD_M * np.mgrid[-96:1000:64, -96:1000:64].reshape(2, -1)
        blocks = pd.DataFrame({"x": x, "y": y, "east_m": 0.0, "north_m": 0.0})
        blocks = blocks.assign(since=len(self.dates) - 1, matched=matched | (y > 800 * GSD_M))
        evidence = Evidence(
            stations,
            pd.concat([empty_table(LOOKS), *looks]).fillna(0.0),
            pd.concat([empty_table(MARKS), *marks])[list(MARKS)],
            blocks[: len(blocks) * bool(self.dates)],
        )
        date = dt.date(2026, 1, 1) + dt.timedelta(days=100 * len(self.dates))
        boxes = gpd.GeoDataFrame({"label": pd.Series(dtype=str), "score": []}, geometry=[])
        earlier = self.dates, [GSD_M] * len(self.dates)
        ground = shapely.box(-1, -1, 6, 6)
        inputs = EpochInputs(
            boxes,
            ground,
            shapely.Polygon(),
            date,
            GSD_M,
            0,
            None,
            *earlier,
            "pavement",
            Ltccd(**rules),
        )
        self.tables = next_epoch(self.tables, inputs, evidence, *self.registries)
        self.dates = [*self.dates, date]
        return self

    @property
    def events(self):
        return sorted(self.tables["ledger"].event)

    @property
    def statuses(self):
        """Of each crack but the one that every survey has."""
        return self.tables["observations"].query("number != 1").status.tolist()


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def growth(start, end, looks):
    return Line(start, end, looks, from_pair=True)


def test_growth_that_the_tracer_misses_is_a_new_crack_with_its_rate(history):
    history.survey().survey(growth((0, 0), (200, 0), {0: ADDED}))
    (row,) = history.tables["new_cracks"].itertuples()
    assert history.events == ["appeared"]
    assert (row.length_m, row.growth_mm_per_day) == pytest.approx((1, 10))
    assert row.confidence > 0.9


def test_a_line_that_only_the_tracer_believes_is_no_crack(history):
    history.survey().survey(Line((0, 0), (200, 0), {0: {"added": 0.03}}))
    assert history.events == history.statuses == []


def test_a_line_on_ground_that_no_survey_showed_is_first_observed(history):
    history.survey().survey(Line((0, 0), (200, 0)))
    assert (history.events, history.statuses) == ([], ["first_observed"])


@pytest.mark.parametrize(
    ("length_px", "probability", "events"),
    [(24, 0.99, []), (50, 0.25, []), (50, 0.99, ["appeared"]), (500, 0.25, ["appeared"])],
)
def test_the_shorter_the_growth_the_surer_it_must_be(history, length_px, probability, events):
    history.survey().survey(growth((0, 0), (length_px, 0), {0: {"added": probability}}))
    assert history.events == events


def test_growth_follows_a_bold_line_on_over_ground_that_had_no_crack(history):
    bold = Line((0, 0), (200, 0), {0: {"added": 0.1}})
    history.survey().survey(bold, growth((0, 0), (120, 0), {0: ADDED}))
    assert history.tables["new_cracks"].length_m.tolist() == pytest.approx([1], abs=0.03)


def test_growth_on_both_sides_of_a_seam_is_one_crack(history):
    sides = growth((0, 0), (100, 0), {0: ADDED}), growth((140, 0), (240, 0), {0: ADDED})
    history.survey().survey(Line((0, 0), (240, 0)), *sides)
    assert history.tables["new_cracks"].length_m.tolist() == pytest.approx([1.2], abs=0.06)


def test_a_crack_that_the_survey_before_last_showed_is_not_new(history):
    history.survey().survey().survey(growth((0, 0), (200, 0), {1: ADDED, 0: OLD}))
    assert history.events == []


def test_growth_from_a_tip_extends_the_crack(history):
    history.survey(Line((0, 0), (200, 0)))
    history.survey(Line((0, 0), (200, 0), {0: OLD}), growth((202, 0), (300, 0), {0: ADDED}))
    (row,) = history.tables["extended_cracks"].itertuples()
    assert (row.number, row.growth, row.added_length_m) == (2, "longer", pytest.approx(0.49))


def test_a_line_traced_in_error_does_not_block_growth_there(history):
    history.survey(Line((0, 0), (200, 0)), Line((230, 0), (330, 0)))
    history.survey(Line((0, 0), (200, 0), {0: OLD}), growth((202, 0), (400, 0), {0: ADDED}))
    (row,) = history.tables["extended_cracks"].itertuples()
    assert (row.number, row.added_length_m) == (2, pytest.approx(0.99))


@pytest.mark.parametrize(("on_record", "event"), [(True, "widened"), (False, "appeared")])
def test_a_hairline_that_opens_is_reported(history, on_record, event):
    history.survey(*[Line((0, 0), (200, 0), width_mm=8)] * on_record)
    history.survey(
        Line((0, 0), (200, 0), {0: OPENED}, width_mm=12),
        Line((0, 0), (200, 0), {0: OPENED}, True, 12),
    )
    assert history.events == [event]


@pytest.mark.parametrize(
    ("width_mm", "opened", "rules", "events"),
    [
        (30, 0.7, {}, ["widened"]),
        (30, 0.02, {}, []),  # a damp margin
        (23, 0.7, {}, []),
        (30, 0.7, {"zeta_px": 3}, []),
        (30, 0.7, {"eta": 0.6}, []),
    ],
)
def test_a_widening_must_be_measured_and_be_an_opening(history, width_mm, opened, rules, events):
    wider = Line((0, 0), (200, 0), {0: OLD | {"opened": opened}}, width_mm=width_mm)
    assert history.survey(Line((0, 0), (200, 0))).survey(wider, **rules).events == events


def test_a_broad_band_is_an_opening_and_not_sealant_if_the_sides_have_parted(history):
    band = Line((0, 0), (200, 0), {0: {"sealed": 0.9}}, width_mm=50, opening_px=6)
    assert history.survey(Line((0, 0), (200, 0))).survey(band).events == ["widened"]


def test_the_pde_leans_a_width_towards_the_last_one(history):
    history.survey(Line((0, 0), (200, 0)))
    history.survey(Line((0, 0), (200, 0), {0: OLD}, width_mm=30), pde=True)
    assert history.tables["observations"].width_mm.max() == pytest.approx(27, abs=0.3)


def test_slow_growth_is_reported_once_against_the_older_survey(history):
    history.survey(Line((0, 0), (200, 0))).survey(Line((0, 0), (220, 0), {0: OLD}))
    trunk = Line((0, 0), (200, 0), {0: OLD, 1: OLD})
    history.survey(trunk, Line((202, 0), (240, 0), {0: ADDED, 1: OLD}))
    (row,) = history.tables["extended_cracks"].itertuples()
    assert (str(row.last_absent_date.date()), row.added_length_m) == (
        "2026-01-01",
        pytest.approx(0.19),
    )
    history.survey(trunk, Line((202, 0), (246, 0), {0: ADDED, 2: OLD}))
    assert history.events == ["seen_again"]


@pytest.mark.parametrize(
    ("marks", "events"),
    [({"old": 0.9}, ["seen_again"]), ({"gone": 0.9}, ["withdrawn"]), ({}, [])],
    ids=["still there", "gone", "cannot tell"],
)
def test_a_later_survey_checks_each_change(history, marks, events):
    history.survey().survey(growth((0, 0), (200, 0), {0: ADDED}))
    assert history.survey(marks=[marked((0, 0), (200, 0), **marks)]).events == events
    assert (2 in set(history.tables["known"].number)) == (events != ["withdrawn"])


def test_the_id_of_a_withdrawn_crack_is_not_given_again(history):
    history.survey().survey(growth((0, 0), (200, 0), {0: ADDED}))
    history.survey(marks=[marked((0, 0), (200, 0), gone=0.9)])
    history.survey(growth((0, 0), (200, 0), {2: ADDED}))
    assert history.tables["new_cracks"].number.tolist() == [3]


def test_a_widening_that_closes_again_is_withdrawn(history):
    history.survey(Line((0, 0), (200, 0)))
    history.survey(Line((0, 0), (200, 0), {0: OPENED}, width_mm=32))
    assert history.survey(Line((0, 0), (200, 0), {1: OLD})).events == ["withdrawn"]


@pytest.mark.parametrize("is_traced", [True, False])
def test_fresh_sealant_is_a_repair_and_a_crack_may_come_through_it(history, is_traced):
    band = Line((0, 0), (200, 0), {0: {"sealed": 0.9}}, width_mm=60)
    history.survey(Line((0, 0), (200, 0)))
    history.survey(*[band] * is_traced, marks=[marked((0, 0), (200, 0), sealed=0.9)])
    assert (history.events, history.statuses) == (["repaired"], ["repaired"])
    history.survey(growth((0, 0), (200, 0), {1: ADDED, 0: OLD}))
    assert history.statuses == ["extended"]


@pytest.mark.parametrize(("is_ground", "status"), [(True, "repaired"), (False, "not_observed")])
def test_lasting_cover_is_a_repair_only_if_it_is_ground(history, is_ground, status):
    history.survey(Line((0, 0), (200, 0))).survey(matched=False)
    assert history.statuses == ["not_observed"]
    assert history.survey(matched=is_ground).statuses == [status]


def test_a_crack_whose_ground_shows_none_is_not_found(history):
    assert history.survey(Line((0, 0), (200, 0))).survey().statuses == ["not_found"]


def test_the_surveys_looked_at_for_slow_growth_thin_out_with_age():
    assert [distant_epochs(count) for count in (0, 1, 2, 3, 20)] == [
        [], [], [0], [0, 1], [0, 4, 12, 16, 18],
    ]  # fmt: skip
