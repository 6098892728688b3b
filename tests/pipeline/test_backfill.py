import datetime as dt
from dataclasses import replace

import pytest

from crackgeo.core.errors import InputError
from crackgeo.ml.networks import weights
from crackgeo.pipeline import epochs, intake
from crackgeo.pipeline.artifacts import FileRecord
from crackgeo.pipeline.backfill import RequestError
from crackgeo.pipeline.records import Delivery

JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The shipped tracer with another threshold, which finds the same cracks."""
    shipped, own = weights.SHIPPED / "tracer.safetensors", tmp_path_factory.mktemp("model")
    card = weights.read_card(shipped)
    stricter = replace(card, threshold=card.threshold + 0.05)
    weights.save(weights.load(shipped).state_dict(), stricter, own / shipped.name)
    return own


def in_effect(bench):
    """What a backfill must leave alone until it has finished."""
    record = bench.store.load()
    registries = sorted(bench.store.artifacts.folder(record.ids).iterdir())
    artifacts = [survey.artifacts for survey in record.surveys.values()]
    return artifacts, [path.read_bytes() for path in (bench.store.geopackage, *registries)]


def test_it_takes_the_steps_of_its_plan_and_leaves_a_waiting_survey(small, tiny):
    (small.fly(tiny, 2).surveys / f"{JANUARY}.tif").unlink()
    plan, taken = small.site().plan("everything"), []
    assert [str(step) for step in plan] == [
        f"detect {JANUARY} (not solved or aligned again, as its files are archived or unreadable)",
        f"process {FEBRUARY}",
        f"compare {JANUARY}",
        f"compare {FEBRUARY}",
        "publish road",
    ]
    result = small.backfill("everything", run_step=lambda step, work: taken.append(step) or work())
    assert taken == plan
    assert small["surveys"].survey.tolist() == [JANUARY, FEBRUARY]
    assert f"everything for the surveys from {JANUARY} to {FEBRUARY}" in result.message
    assert "archived" in result.message
    assert "No change differs" in result.message


def test_a_range_covers_its_surveys_and_the_comparisons_after_them(finished_three):
    plan = finished_three.site().plan("detection", FEBRUARY, dt.date(2026, 2, 15))
    titles = [f"detect {FEBRUARY}", f"compare {FEBRUARY}", f"compare {MARCH}", "publish road"]
    assert [step.title for step in plan] == titles


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"start": MARCH, "end": JANUARY}, "is before the start"),
        ({"start": "2030-01-01"}, f"dates are {JANUARY}, {FEBRUARY}"),
        ({"start": "1 March"}, "year-month-day"),
        ({"model": "no/such/folder"}, "does not exist"),
        ({"redo": "all"}, "Choose what to redo"),
    ],
)
def test_a_mistaken_request_gets_its_real_cause(finished_tiny, asked, cause):
    with pytest.raises(RequestError, match=cause):
        finished_tiny.backfill(**asked)


def test_a_new_model_is_used_only_by_a_backfill_and_keeps_the_ids(small, model):
    before, old_models = small["extended_cracks"], set(small["surveys"].model)
    assert small.run(model=model).touched == set()
    assert "change of model" in small.said
    small.backfill(settings={"model": model})
    assert old_models.isdisjoint(small["surveys"].model)
    assert small["extended_cracks"].change_id.tolist() == before.change_id.tolist()
    assert small["extended_cracks"].hausdorff_distance(before).max() < 0.03
    assert small.run(model=model).said == "Nothing new."


def test_it_always_rewrites_and_its_provenance_is_true(small, monkeypatch):
    make_epoch = epochs.make_epoch

    def upgraded(*arguments):
        tables = make_epoch(*arguments)
        return tables | {"extended_cracks": tables["extended_cracks"].assign(added_length_m=9.0)}

    monkeypatch.setattr(epochs, "make_epoch", upgraded)
    result = small.backfill("comparison", {"ltccd": {"eta": 0.1}})
    assert small["extended_cracks"].added_length_m.tolist() == [9]
    assert small["surveys"].settings.str.endswith("pavement, eta 0.1").all()
    (row,) = result.differences.itertuples()
    assert (row.difference, row.length_after_m) == ("altered", 9)
    assert row.length_before_m == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ZeroDivisionError])
def test_one_that_stops_halfway_changes_nothing(small, model, fault):
    def stopping(step, work):
        if step.title == f"compare {FEBRUARY}":
            raise fault
        return work()

    before = in_effect(small)
    with pytest.raises((KeyboardInterrupt, InputError)):
        small.backfill(model=model, run_step=stopping)
    assert small.run().said == "Nothing new."
    assert in_effect(small) == before


def test_a_trial_says_what_would_differ_and_changes_no_id(small, monkeypatch):
    (change_id,) = small["extended_cracks"].change_id
    small.review("extended_cracks", change_id, "confirmed").run()
    before, make_epoch = in_effect(small), epochs.make_epoch

    def elsewhere(surveys, evidence, registries, *arguments):
        """Another method, which finds no growth and gives ids to other things."""
        tables = make_epoch(surveys, evidence, registries, *arguments)
        known = tables["known"]
        owners = known["number"].to_numpy()
        registries[0].numbers_for(known[["x", "y"]].to_numpy() + 0.5, owners, owners, 0.02)
        return tables | {"extended_cracks": tables["extended_cracks"][:0]}

    monkeypatch.setattr(epochs, "make_epoch", elsewhere)
    result = small.backfill("comparison", trial=True)
    assert "Changes: 1 before and 0 after" in result.message
    assert f"removed {change_id}: longer 0." in result.message
    assert result.message.endswith("reviewed as confirmed")
    assert in_effect(small) == before


def test_a_backfill_reuses_the_detections_of_its_trial(small, model, monkeypatch):
    tried = small.backfill(model=model, trial=True)
    monkeypatch.delattr("crackgeo.pipeline.process.detect_survey")
    assert small.backfill(model=model).differences.equals(tried.differences)


@pytest.mark.parametrize(
    ("now", "state"),
    [
        ("1.JPG 2.JPG gcp_list.txt", "unchanged"),
        ("1.JPG 2.JPG", "corrected"),
        ("1.JPG 2.JPG 3.JPG gcp_list.txt", "corrected"),
        ("2.JPG gcp_list.txt", "partly archived"),
        ("2.JPG", "partly archived"),
    ],
)
def test_a_removed_sidecar_is_a_correction_and_a_removed_photo_is_archiving(now, state):
    def delivery(names):
        files = {name: FileRecord(size=1, modified_ns=1, digest=name) for name in names.split()}
        return Delivery(name="flight", date=dt.date(2026, 1, 1), files=files)

    assert intake.compare_files(delivery(now), delivery("1.JPG 2.JPG gcp_list.txt")) == state
