"""The flows in this process, against Prefect's test server."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
from prefect import get_client
from prefect.states import Running
from prefect.testing.utilities import prefect_test_harness

from crackgeo.core.workers import InProcess
from crackgeo.pipeline import state
from crackgeo_flows import forms, serve, site, tasks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def server():
    with prefect_test_harness(server_startup_timeout=300):
        yield


@pytest.fixture(autouse=True)
def events(monkeypatch):
    """The events that were sent. The fixture also spares each run its cluster and its waits."""
    sent = []
    for module in (site, tasks):
        monkeypatch.setattr(module, "emit", lambda name, notice: sent.append(notice.event))
    monkeypatch.setattr(site, "shown_workers", lambda *options: nullcontext(InProcess("cpu")))
    monkeypatch.setattr(tasks, "RETRY_DELAYS_S", [0, 0])
    return sent


def start(flow, bench, **options):
    output = bench.store.folder.parent
    return flow("road", bench.surveys, output=output, return_state=True, **options)


def test_a_passing_fault_is_retried_and_bad_input_makes_its_task_red(
    crackgeo, small, tiny, monkeypatch
):
    open_survey, tries = state.open_survey, []

    def flaky(survey, context):
        tries.append(survey.name)
        if len(tries) == 1:
            raise ConnectionResetError
        return open_survey(survey, context)

    def red_tasks():
        with get_client(sync_client=True) as client:
            return [run for run in client.read_task_runs() if run.state and run.state.is_failed()]

    monkeypatch.setattr(state, "open_survey", flaky)
    (small.fly(tiny, 2).surveys / "2026-01-15.tif").write_text("not a raster")
    assert start(site.process_site, small).name == "SurveyFailed"
    assert tries == ["2026-03-01"] * 2
    assert ("2026-03-01", "new") in small.changes()
    (red,) = crackgeo.until(red_tasks)
    assert (red.name, red.run_count) == ("process 2026-01-15", 1)
    assert "is damaged" in red.state.message


def test_a_mistyped_form_sends_no_alert_but_a_broken_site_does(small, events):
    refused = start(site.backfill_site, small, start="2026-03-01", end="2026-01-01")
    assert (refused.name, "before the start" in refused.message, events) == ("Refused", True, [])
    small.store.index.write_text("{")
    assert start(site.process_site, small).is_failed()
    assert events == ["run.failed"]


def test_serving_ends_stopped_runs_and_removes_the_sites_that_are_gone(small):
    options = {"output": None, "device": "cpu", "scheduler": None, "settle_minutes": 0}
    served = forms.Served(sites={"road": "road"}, source=small.surveys, **options)
    another = served.model_copy(update={"source": small.surveys / "another catalog"})
    kept, _, _ = (
        serve.deployments(replace(small.site(), name=name), catalog)[0].apply()
        for name, catalog in (("road", served), ("gone", served), ("theirs", another))
    )
    with get_client(sync_client=True) as client:
        run = client.create_flow_run_from_deployment(kept, state=Running())
        serve.clean_up(served)
        assert client.read_flow_run(run.id).state.is_cancelled()
        assert sorted(one.name for one in client.read_deployments()) == ["road", "theirs"]
