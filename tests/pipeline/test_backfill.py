import datetime as dt
from dataclasses import replace

import pytest

from crackgeo.core.errors import InputError
from crackgeo.ml.networks import weights
from crackgeo.pipeline import backfill
from crackgeo.pipeline.run import directly

JANUARY, FEBRUARY, MARCH = "2026-01-01", "2026-02-01", "2026-03-01"


def test_a_plan_covers_the_range_and_what_depends_on_it(bench, growing):
    bench.fly(growing, 0, 1, 2).run()
    (bench.surveys / f"{JANUARY}.tif").unlink()
    with bench.opened() as run:
        assert backfill.plan(run, "everything", None, dt.date(2026, 2, 1)) == {
            JANUARY: "detection",
            FEBRUARY: "everything",
            MARCH: "comparison",
        }
        with pytest.raises(InputError, match=f"dates are {JANUARY}"):
            backfill.plan(run, "detection", dt.date(2030, 1, 1), None)


@pytest.mark.parametrize("redo", ["detection", "everything"])
def test_a_new_model_is_used_only_by_a_backfill_and_keeps_the_ids(bench, growing, tmp_path, redo):
    before = bench.fly(growing, 0, 1).run()["extended_cracks"]
    shipped, own = weights.SHIPPED / "tracer.safetensors", tmp_path / "tracer.safetensors"
    card = weights.read_card(shipped)
    weights.save(
        weights.load(shipped).state_dict(), replace(card, threshold=card.threshold + 0.05), own
    )
    old_models = set(bench["surveys"].model)
    assert bench.run(model=tmp_path).touched == set()

    with bench.opened(model=tmp_path) as run:
        backfill.carry_out(run, backfill.plan(run, redo, None, None), directly)
        run.bring_up_to_date()
    assert old_models.isdisjoint(bench["surveys"].model)
    assert bench["extended_cracks"].change_id.tolist() == before.change_id.tolist()
    assert bench["extended_cracks"].hausdorff_distance(before).max() < 0.03
