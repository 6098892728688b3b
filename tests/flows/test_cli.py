"""The installed command, with Prefect's temporary server and a real Dask cluster."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from crackgeo.site.store import Store

PROGRAM = Path(sys.executable).with_name("crackgeo")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    home = tmp_path_factory.mktemp("prefect")
    return inherited | {"PREFECT_HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def crackgeo(environment):
    def command(*words):
        done = subprocess.run(
            [PROGRAM, *words], env=environment, capture_output=True, text=True, timeout=600
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return command


def test_a_catalog_runs_and_one_bad_site_stops_no_other(crackgeo, bench, growing, tmp_path):
    bench.fly(growing, 0, 1)
    (tmp_path / "{odd}").mkdir()
    (tmp_path / "{odd}" / "{x} 2026-01-01.tif").write_text("not a raster")
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text(
        "sites:\n  gone: {surveys: gone}\n  '{odd}': {surveys: '{odd}'}\n  road: {surveys: road}\n"
    )

    code, said = crackgeo("check", catalog)
    assert (code, said.count("FAIL"), said.count("  ok ")) == (1, 2, 2)
    assert not (tmp_path / "output").exists()

    code, said = crackgeo("run", catalog)
    assert code == 1
    assert "gone is not a folder" in said
    assert "2026-01-01.tif is damaged" in said
    assert bench.changes() == [("2026-02-01", "longer")]
    assert crackgeo("run", catalog, "--site", "road") == (0, "road: Nothing new.\n")

    code, said = crackgeo(
        "backfill", catalog, "--site", "road", "--start", "2026-02-01", "--preview"
    )
    assert (code, said) == (0, "road: A backfill would redo:\n  2026-02-01: detection\n")


def test_a_running_scheduler_does_the_work(crackgeo, bench, growing):
    words = ["run", bench.fly(growing, 0, 1).surveys, "--output", bench.store.folder.parent]
    with LocalCluster(
        n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0"
    ) as cluster:
        code, said = crackgeo(*words, "--scheduler", cluster.scheduler_address, "--device", "cuda")
        assert (code, "offers a GPU" in said) == (1, True)
        assert crackgeo(*words, "--scheduler", cluster.scheduler_address)[0] == 0
    assert bench.changes() == [("2026-02-01", "longer")]


def test_only_one_run_works_on_a_site(crackgeo, bench, growing, tmp_path):
    with Store(tmp_path / "output", "road").lock():
        code, said = crackgeo("run", bench.fly(growing, 0).surveys, "--output", tmp_path / "output")
    assert (code, "Another run" in said) == (1, True)


def test_cuda_without_a_gpu_is_an_error_and_not_a_fallback(crackgeo, tmp_path):
    code, said = crackgeo("detect", tmp_path, "--output", tmp_path / "out", "--device", "cuda")
    assert (code, "no CUDA GPU" in said) == (1, True)


def test_the_demo_overwrites_nobody_s_folder(crackgeo, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text("mine")
    code, said = crackgeo("demo", tmp_path)
    assert (code, "holds other files" in said) == (1, True)
    assert (tmp_path / "data_catalog.yaml").read_text() == "mine"


def test_a_served_site_is_run_by_its_schedule(environment, bench, growing, tmp_path):
    bench.fly(growing, 0)
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text('sites:\n  road: {surveys: road, schedule: "* * * * *"}\n')
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen(
        [PROGRAM, "serve", catalog, "--port", str(port)], env=environment
    ) as serving:
        deadline = time.monotonic() + 300
        while (
            not bench.store.geopackage.exists()
            and serving.poll() is None
            and time.monotonic() < deadline
        ):
            time.sleep(1)
        family = psutil.Process(serving.pid).children(recursive=True)
        serving.terminate()
    _, survivors = psutil.wait_procs(family, timeout=60)
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []
    assert bench["surveys"].quality.tolist() == ["pass"]
