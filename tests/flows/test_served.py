"""Against a real Prefect server."""

import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


@pytest.fixture
def webhook():
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.mark.slow
def test_a_schedule_an_upload_and_a_backfill_run_and_notify(crackgeo, bench, tiny, webhook):
    catalog, (address, heard) = bench.surveys.with_name("catalog.yaml"), webhook
    site = {"surveys": "road", "schedule": "* * * * *", "overdue_days": 30}
    catalog.write_text(json.dumps({"sites": {"road": site}}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", trust_env=False, timeout=60)
    there, log = {"PREFECT_API_URL": str(api.base_url)}, catalog.with_name("log")

    def runs():
        found = api.post("/flow_runs/filter").json()
        return {run["name"]: run["state"]["message"] for run in found if run["end_time"]}

    def tables():
        return [a for a in api.post("/artifacts/filter").json() if "Needs" in a["description"]]

    bench.fly(tiny, 0).run().fly(tiny, 1)
    alone = {"environment": {"PREFECT_HOME": str(log.with_name("home"))}, "stderr": log.open("w")}
    serving = crackgeo.start("crackgeo", "serve", catalog, "--port", port, **alone)
    try:
        crackgeo.until(lambda: "Serving" in log.read_text())
        elsewhere = api.get("/health", headers={"Origin": "http://another.site"})
        assert "access-control-allow-origin" not in elsewhere.headers
        notify = crackgeo.start("python", DEPLOYMENTS / "notify.py", address, environment=there)
        assert notify.wait() == 0
        assert "still be copying" in crackgeo.until(runs)["road"]
        scheduled = api.get("/deployments/name/process-site/road").json()["id"]
        api.post(f"/deployments/{scheduled}/pause_deployment").raise_for_status()

        event = [
            "events",
            "emit",
            "crackgeo.survey.uploaded",
            "--resource-id",
            "crackgeo.site.road",
        ]
        assert crackgeo.start("prefect", *event, environment=there).wait() == 0
        crackgeo.until(lambda: any("1 extended" in message["text"] for message in heard))
        crackgeo.until(lambda: any("was due by" in message["text"] for message in heard))
        (table,) = crackgeo.until(tables)
        assert json.loads(table["data"])[1]["extended"] == 1
        assert api.post("/task_runs/count", json={}).json() < 40

        backfill = api.get("/deployments/name/backfill/road").json()
        fields = backfill["parameter_openapi_schema"]["properties"]
        assert set(fields) == {"redo", "start", "end", "model", "preview", "trial"}
        assert all(field["description"] for field in fields.values())
        form = {"start": "2026-01-31T23:00:00Z", "end": None, "preview": True}
        api.post(f"/deployments/{backfill['id']}/create_flow_run", json={"parameters": form})
        said = crackgeo.until(lambda: runs().get("road: preview of detection, from 2026-02-01"))
        assert said.splitlines() == [
            "A backfill would redo detection for the surveys from 2026-02-01 to 2026-02-01:",
            "  detect 2026-02-01",
            "  compare 2026-02-01",
        ]
    finally:
        crackgeo.stop(serving, signal.SIGTERM)
