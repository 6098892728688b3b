"""Whatever stops a run, the next one ends with the result of an undisturbed one.

KILL_ROUNDS=5 pytest tests/flows/test_faults.py kills 20 runs instead of 4.
"""

import os
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from crackgeo.export.schema import LAYERS

LISTENER = """
import os, sys
def refuse(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        host = args[1][0] if event == "socket.connect" else args[0]
        if host not in (None, "127.0.0.1", "localhost", "/"):
            open(os.environ["ATTEMPTS"], "a").write(f"{event} {host} {sys.argv}\\n")
            raise OSError("refused by the test")
sys.addaudithook(refuse)
"""


@pytest.fixture(scope="module")
def undisturbed(workbench, tmp_path_factory, growing):
    return workbench(tmp_path_factory.mktemp("undisturbed")).fly(growing, 0, 1).run()


def words(bench):
    return "run", bench.surveys, "--output", bench.store.folder.parent


def patches(bench):
    return {path: path.stat().st_mtime_ns for path in bench.store.folder.glob("imagery/*/c*.tif")}


def assert_ends_the_same(crackgeo, bench, undisturbed):
    done = patches(bench)
    assert crackgeo(*words(bench))[0] == 0
    assert done.items() <= patches(bench).items()
    assert all(bench[layer].equals(undisturbed[layer]) for layer in LAYERS)
    assert not [*bench.store.folder.rglob(".draft-*"), *bench.store.folder.glob("*-edited-*")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILL_ROUNDS", 1))))
def test_killed_at_random_moments(crackgeo, bench, growing, undisturbed, seed):
    rng, log = np.random.default_rng(seed), bench.surveys.with_name("log")
    bench.fly(growing, 0).run().fly(growing, 1)
    for step in rng.permutation(["", "locating", "detecting", "comparing"]):
        process = crackgeo.start("crackgeo", *words(bench), stderr=log.open("w"))
        crackgeo.until(lambda s=step, p=process: s in log.read_text() or p.poll() is not None)
        time.sleep(rng.uniform(0, 1.5 if step else 6))
        if process.poll() is None:
            crackgeo.stop(process, signal.SIGKILL)
        with closing(sqlite3.connect(bench.store.geopackage)) as published:
            assert published.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert len(bench["surveys"]) == bench["observations"].survey.nunique()
    assert_ends_the_same(crackgeo, bench, undisturbed)


def test_a_full_disk_a_cancelled_run_and_a_killed_worker(crackgeo, bench, growing, undisturbed):
    bench.fly(growing, 0, 1)
    log = bench.surveys.with_name("log")

    def running(step):
        process = crackgeo.start("crackgeo", *words(bench), stderr=log.open("w"), stdout=-1)
        crackgeo.until(lambda: step in log.read_text())
        family = psutil.Process(process.pid).children()
        return process, [child for child in family if "spawn_main" in str(child.cmdline())]

    process, workers = running("writing patches")
    for worker in workers:  # no file can grow past this, as on a disk that is nearly full
        worker.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    assert process.wait(120) == 1
    assert "The disk is full" in log.read_text()

    process, _ = running("detecting")
    crackgeo.stop(process, signal.SIGTERM)  # what Prefect sends to cancel a run

    process, workers = running("aligning")
    workers[0].kill()
    assert process.wait(240) == 0
    assert_ends_the_same(crackgeo, bench, undisturbed)


def test_two_first_runs_at_once_go_nowhere_but_loopback(crackgeo, bench, growing, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LISTENER)
    fresh = {name: str(tmp_path / name) for name in ("PREFECT_HOME", "YOLO_CONFIG_DIR", "ATTEMPTS")}
    fresh |= {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = {"environment": fresh, "stdout": -1, "stderr": subprocess.STDOUT}
    bench.fly(growing, 0)
    both = [crackgeo.start("crackgeo", *words(bench), **options) for _ in "ab"]
    said = sorted(process.communicate(timeout=400)[0].splitlines()[-1] for process in both)
    assert "baseline" in said[0]
    assert "Another run" in said[1]
    assert [path.read_text() for path in tmp_path.glob("ATTEMPTS")] == []
