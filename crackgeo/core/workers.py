"""Pools that run a task on many batches: in this process, or on a Dask cluster."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from typing import Any, Protocol, Self, TypeVar

import cv2
import dask
from dask.base import annotate
from dask.delayed import delayed
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, SpecCluster, as_completed
from distributed.system import MEMORY_LIMIT
from threadpoolctl import ThreadpoolController

from crackgeo.core.errors import ClusterError, InputError
from crackgeo.core.gpus import Device as Device
from crackgeo.core.gpus import local_gpus as local_gpus
from crackgeo.core.progress import progress_bar

Batch = TypeVar("Batch")
Result = TypeVar("Result")
ProgressListener = Callable[[str, float], None]  # takes a step's label, and the share that is done

MEMORY_PER_WORKER = 1.5e9
PATIENCE_S = 60  # for a worker that has died to be replaced
REPORT_EVERY_S = 2
POLL_S = 0.01
LOOPBACK = "127.0.0.1"
ONE_GPU = {"GPU": 1}
# By Dask's default, each freed image goes back to the system, and a sixth of the time with it.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}

thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


class Pool(Protocol):
    """Somewhere to run tasks. A task and its batches must be picklable."""

    @property
    def cuda(self) -> bool:
        """Whether the tasks that run a network will have a GPU."""

    def map(
        self,
        task: Callable[[Batch], Result],
        batches: Sequence[Batch],
        label: str,
        *,
        model: bool = False,
    ) -> list[Result]:
        """Run `task` on each batch, with progress under `label`. Return the results in order.

        `model` says that the task runs a network, and so belongs on a GPU if there is one.
        """

    def on_each_worker(self, chore: Callable[[], None]) -> None:
        """Call `chore` once in every process that runs tasks."""


def batched(things: Sequence[Batch], size: int) -> list[Sequence[Batch]]:
    """Split `things` into consecutive batches of `size`, of which the last may be shorter."""
    return [things[start : start + size] for start in range(0, len(things), size)]


def ignore_progress(label: str, share: float) -> None:
    """Listen to a pool's progress until someone sets its `on_progress`."""


def single_threaded(task: Callable[[Batch], Result], batch: Batch) -> Result:
    """Run a task with one thread for OpenCV and BLAS.

    Every core already has a worker, and a matrix product's last bits depend on its threads.
    """
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with thread_pools().limit(limits=1, user_api="blas"):
            return task(batch)
    finally:
        cv2.setNumThreads(opencv_threads)


class InProcess:
    """A pool that runs each task in this process, one after another, and starts no cluster."""

    def __init__(self, device: Device = "auto") -> None:
        self.cuda = bool(local_gpus(device))
        self.on_progress: ProgressListener = ignore_progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to stop. The method lets this pool stand wherever `Workers` can."""

    def map(
        self,
        task: Callable[[Batch], Result],
        batches: Sequence[Batch],
        label: str,
        *,
        model: bool = False,
    ) -> list[Result]:
        results = []
        with progress_bar(label, len(batches)) as advance:
            for batch in batches:
                results.append(single_threaded(task, batch))
                advance()
                self.on_progress(label, len(results) / len(batches))
        return results

    def on_each_worker(self, chore: Callable[[], None]) -> None:
        chore()


def local_cluster(gpus: list[str]) -> SpecCluster:
    """Start a single-threaded worker per core, as memory allows. Each GPU belongs to one."""
    count = max(1, len(gpus), min(CPU_COUNT, int(MEMORY_LIMIT / MEMORY_PER_WORKER)))
    common = {"nthreads": 1, "host": LOOPBACK, "memory_limit": 0, "silence_logs": logging.ERROR}
    owners = [{"env": {"CUDA_VISIBLE_DEVICES": gpu}, "resources": ONE_GPU} for gpu in gpus]
    options = [{**common, **owner} for owner in owners] + [common] * (count - len(gpus))
    scheduler = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with dask.config.set(
        {f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in MALLOC.items()}
    ):
        return SpecCluster(  # type: ignore[no-untyped-call]
            workers={number: {"cls": Nanny, "options": one} for number, one in enumerate(options)},
            scheduler={"cls": Scheduler, "options": scheduler},
            silence_logs=logging.ERROR,
        )


def run_on_worker(task: Callable[[Batch], Result], batch: Batch) -> Result | InputError:
    """Run a task. An `InputError` is returned, or Dask would log a traceback for it."""
    try:
        return single_threaded(task, batch)
    except InputError as error:
        return error


def raise_if_failed(future: Any) -> None:
    """Raise whatever a finished future of `run_on_worker` ended in, without fetching its result."""
    if future.cancelled():
        raise ClusterError("The Dask scheduler has gone. Start it, and run again.")
    if future.status == "error" or issubclass(future.type or object, InputError):
        raise future.result()


class Workers:
    """A pool on a Dask cluster, which is reached or started only when there is work.

    With a `scheduler` address it uses that cluster, whose workers must share our files. Otherwise
    it starts a local cluster, and stops it at the end of its `with` block.
    """

    def __init__(self, device: Device = "auto", scheduler: str | None = None) -> None:
        self.device, self.scheduler = device, scheduler
        self.gpus = [] if scheduler else local_gpus(device)
        self.running = ExitStack()
        self.on_progress: ProgressListener = ignore_progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.running.close()

    @cached_property
    def client(self) -> Any:
        logging.getLogger("distributed").setLevel(logging.ERROR)
        cluster = self.scheduler or self.running.enter_context(local_cluster(self.gpus))
        try:
            client = Client(cluster, set_as_default=False, timeout=15)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {cluster}. Start one there."
            ) from error
        self.running.enter_context(client)
        if self.scheduler and not client.nthreads():  # type: ignore[no-untyped-call]
            raise ClusterError(f"The Dask scheduler at {cluster} has no workers. Start some.")
        return client

    def has_worker_with(self, resources: dict[str, int]) -> bool:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return any(resources.keys() <= worker["resources"].keys() for worker in workers)

    @cached_property
    def cuda(self) -> bool:
        if not self.scheduler or self.device == "cpu":
            return bool(self.gpus)
        found = self.has_worker_with(ONE_GPU)
        if self.device == "cuda" and not found:
            raise ClusterError(
                f"No worker at {self.scheduler} offers a GPU. Start one with --resources GPU=1."
            )
        return found

    def map(
        self,
        task: Callable[[Batch], Result],
        batches: Sequence[Batch],
        label: str,
        *,
        model: bool = False,
    ) -> list[Result]:
        resources = ONE_GPU if model and self.cuda else {}
        # The task is sent once, since a flight's poses and terrain run to megabytes. Unlike
        # scattered data, a delayed value outlives the death of the worker that holds it.
        shared_task = self.client.compute(delayed(task, traverse=False, pure=False))
        with annotate(resources=resources):
            futures = [
                self.client.submit(run_on_worker, shared_task, batch, pure=False)
                for batch in batches
            ]
        try:
            self.wait_for(futures, label, resources)
            return list(self.client.gather(futures))
        finally:
            self.client.cancel(futures)

    def on_each_worker(self, chore: Callable[[], None]) -> None:
        self.client.run(chore, on_error="ignore")  # one that has died needs none

    def wait_for(self, futures: list[Any], label: str, resources: dict[str, int]) -> None:
        """Show progress until the futures finish, one fails, or no worker is left to run them.

        It polls, because Dask would block for ever on a worker that is gone.
        """
        pending: Any = as_completed(futures, loop=self.client.loop)  # type: ignore[no-untyped-call]
        reported_at = served_at = time.monotonic()
        with progress_bar(label, len(futures)) as advance:
            while not pending.is_empty():
                time.sleep(POLL_S)
                for future in pending.next_batch(block=False):
                    raise_if_failed(future)
                    advance()
                if (now := time.monotonic()) < reported_at + REPORT_EVERY_S:
                    continue
                self.on_progress(label, 1 - pending.count() / len(futures))
                reported_at = now
                if self.has_worker_with(resources):
                    served_at = now
                elif now > served_at + PATIENCE_S:
                    raise ClusterError("The Dask workers have gone. Start them, and run again.")
