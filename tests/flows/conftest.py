import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

TOOLS = Path(sys.executable).parent


class Shell:
    """Runs the installed commands, with a Prefect home of their own."""

    def __init__(self, home):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        self.environment = inherited | {"PREFECT_HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}

    def start(self, program, *words, environment=(), **options):
        every = self.environment | dict(environment)
        return subprocess.Popen(
            [TOOLS / program, *map(str, words)], env=every, text=True, **options
        )

    def __call__(self, *words, **options):
        process = self.start("crackgeo", *words, stdout=-1, stderr=subprocess.STDOUT, **options)
        said = process.communicate(timeout=600)[0]
        assert "Traceback" not in said, said
        return process.returncode, said

    @staticmethod
    def until(happened, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := happened()):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return result

    @classmethod
    def stop(cls, process, how):
        """Signals only the process itself. Everything that it started must then go too."""
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.wait(120)
        _, alive = psutil.wait_procs(family, timeout=1)
        cls.until(lambda: not any(map(is_alive, alive)), 60)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="session")
def crackgeo(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("prefect"))
