"""A Prefect server on loopback that ends with the process that started it, however that ends.

Prefect's own temporary server outlives a parent that is killed.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from subprocess import PIPE
from typing import cast

from crackgeo import InputError

LOOPBACK = "127.0.0.1"  # not imported from the workers, whose libraries would slow the start


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def server(port: int = 0) -> Iterator[str]:
    """Yields the API's address: the user's if one is set. Given a port, ours has the UI too."""
    from filelock import FileLock
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    if own := PREFECT_API_URL.value():
        yield own
        return
    if port and answers(port):
        raise InputError(f"Port {port} is taken. Choose another --port, or set PREFECT_API_URL.")
    PREFECT_HOME.value().mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", __name__, str(port)]
    starting = FileLock(PREFECT_HOME.value() / "crackgeo.lock")  # two would both make the database
    with (
        starting.acquire(),
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process,
    ):
        assert process.stdout
        port = int(process.stdout.readline())
        while not answers(port):
            if process.poll() is not None:
                raise InputError("Prefect's server did not start. Its reason is printed above.")
            time.sleep(0.1)
        starting.release()
        with temporary_settings({PREFECT_API_URL: f"http://{LOOPBACK}:{port}/api"}):
            yield PREFECT_API_URL.value()


def main(port: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent needs us while it winds down
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((LOOPBACK, port))
    os.environ["PREFECT_API_URL"] = f"http://{LOOPBACK}:{listener.getsockname()[1]}/api"
    # Without this, any web page that the operator opens could start runs here.
    os.environ.setdefault("PREFECT_SERVER_CORS_ALLOWED_ORIGINS", f"http://localhost:{port}")
    print(listener.getsockname()[1], flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(ephemeral=not port), log_level="error", lifespan="on")
    with ThreadPoolExecutor() as threads:  # off the main thread, uvicorn leaves signals alone
        serving = threads.submit(uvicorn.Server(config).run, [listener])
        orphaned = threads.submit(sys.stdin.read)  # the pipe closes when the parent ends
        wait(cast("list[Future[object]]", [serving, orphaned]), return_when=FIRST_COMPLETED)
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
