"""Whatever stops a run, the next one ends with the result of an undisturbed one.

These stop real processes. tests/pipeline/test_random_histories.py stops runs at random writes.
"""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import psutil
import pytest

from crackgeo.export.schema import LAYERS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's signals and limits"),
]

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


def words(bench):
    return "run", bench.surveys, "--output", bench.store.folder.parent


def patches(bench):
    return {path: path.stat().st_mtime_ns for path in bench.store.folder.glob("imagery/*/c*.tif")}


def assert_ends_the_same(crackgeo, bench, finished):
    done = patches(bench)
    assert crackgeo(*words(bench))[0] == 0
    assert done.items() <= patches(bench).items()
    assert all(bench[layer].equals(finished[layer]) for layer in LAYERS)
    assert not [*bench.store.folder.rglob(".draft-*"), *bench.store.folder.glob("*-edited-*")]


def test_killed_and_cancelled(crackgeo, bench, growing, finished):
    log = bench.surveys.with_name("log")
    bench.fly(growing, 0).run().fly(growing, 1)
    for step, how in ("locating", signal.SIGTERM), ("detecting", signal.SIGKILL):
        process = crackgeo.start("crackgeo", *words(bench), stderr=log.open("w"))
        crackgeo.until(lambda step=step: step in log.read_text())
        crackgeo.stop(process, how)  # Prefect cancels a run with SIGTERM
        assert process.returncode != 0
        with closing(sqlite3.connect(bench.store.geopackage)) as published:
            assert published.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert len(bench["surveys"]) == bench["observations"].survey.nunique() == 1
    assert_ends_the_same(crackgeo, bench, finished)


def test_a_full_disk_ctrl_c_and_a_killed_worker(crackgeo, bench, growing, finished):
    bench.fly(growing, 0, 1)
    log = bench.surveys.with_name("log")

    def running(step):
        # A shell makes its background jobs ignore Ctrl+C, and their children inherit that.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        options = {"stderr": log.open("w"), "stdout": -1, "preexec_fn": heed}
        process = crackgeo.start("crackgeo", *words(bench), **options)
        crackgeo.until(lambda: step in log.read_text())
        family = psutil.Process(process.pid).children()
        return process, [child for child in family if "spawn_main" in str(child.cmdline())]

    process, workers = running("writing patches")
    for worker in workers:  # no file can grow past this, as on a disk that is nearly full
        worker.rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    assert process.wait(120) == 1
    assert "The disk is full" in log.read_text()

    process, _ = running("detecting")
    crackgeo.stop(process, signal.SIGINT)
    assert process.returncode == 130
    assert log.read_text().splitlines()[-1] == "road: Stopped. Run the same command to go on."
    assert "KeyboardInterrupt" not in log.read_text()  # a Dask worker may log its lost heartbeat
    assert "Crash" not in log.read_text()

    process, workers = running("aligning")
    workers[0].kill()
    assert process.wait(240) == 0
    assert_ends_the_same(crackgeo, bench, finished)


def test_two_first_runs_at_once_go_nowhere_but_loopback(crackgeo, bench, tiny, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LISTENER)
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    fresh = {name: str(tmp_path / name) for name in ("PREFECT_HOME", "YOLO_CONFIG_DIR", "ATTEMPTS")}
    fresh |= {"PYTHONPATH": search_path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = {"environment": fresh, "stdout": -1, "stderr": subprocess.STDOUT}
    bench.fly(tiny, 0)
    both = [crackgeo.start("crackgeo", *words(bench), **options) for _ in "ab"]
    said = sorted(process.communicate(timeout=400)[0].splitlines()[-1] for process in both)
    assert "baseline" in said[0]
    assert "Another run" in said[1]
    assert [path.read_text() for path in tmp_path.glob("ATTEMPTS")] == []
