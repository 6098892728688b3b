"""The Dask cluster that patches run on. It starts only when there is work."""

import logging
import os
import pickle
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from queue import Empty, SimpleQueue
from typing import Any, Literal, Protocol, Self, TypeVar

import cv2
import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Scheduler, SpecCluster
from distributed.system import MEMORY_LIMIT
from threadpoolctl import ThreadpoolController

from crackgeo.core.errors import ClusterError, InputError
from crackgeo.core.progress import progress_bar

Device = Literal["auto", "cpu", "cuda"]
Batch = TypeVar("Batch")
Result = TypeVar("Result")

MEMORY_PER_WORKER = 1.5e9
PATIENCE_S = 60  # for a worker that has died to be replaced
TELL_EVERY_S = 2
LOOPBACK = "127.0.0.1"
# By Dask's default, each freed image goes back to the system, and a sixth of the time with it.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}

thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


class Pool(Protocol):
    @property
    def cuda(self) -> bool: ...

    def map(
        self,
        task: Callable[[Batch], Result],
        batches: Sequence[Batch],
        label: str,
        model: bool = False,
    ) -> list[Result]:
        """Results in the order of `batches`. `model` says that the task runs a network."""

    def on_each_worker(self, chore: Callable[[], None]) -> None: ...


def batched(things: Sequence[Batch], size: int) -> list[Sequence[Batch]]:
    return [things[at : at + size] for at in range(0, len(things), size)]


def local_gpus(device: Device) -> list[str]:
    """The ids of the GPUs to use. Torch is slow to import, so it is asked only if need be."""
    count = 0
    if device == "cuda" or (device == "auto" and shutil.which("nvidia-smi")):
        import torch

        count = torch.cuda.device_count()
    if device == "cuda" and not count:
        raise ClusterError(
            "PyTorch finds no CUDA GPU here. Use --device cpu, or install its CUDA build."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else [str(number) for number in range(count)])[:count]


def local_cluster(gpus: list[str]) -> SpecCluster:
    """One single-threaded worker per core, of which one per GPU owns that GPU."""
    count = max(1, len(gpus), min(CPU_COUNT, int(MEMORY_LIMIT / MEMORY_PER_WORKER)))
    common = {"nthreads": 1, "host": LOOPBACK, "memory_limit": 0, "silence_logs": logging.ERROR}
    owners = [{"env": {"CUDA_VISIBLE_DEVICES": gpu}, "resources": {"GPU": 1}} for gpu in gpus]
    options = [{**common, **owner} for owner in owners] + [common] * (count - len(gpus))
    scheduler = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with dask.config.set(
        {f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in MALLOC.items()}
    ):
        return SpecCluster(  # type: ignore[no-untyped-call]
            workers={number: {"cls": Nanny, "options": one} for number, one in enumerate(options)},
            scheduler={"cls": Scheduler, "options": scheduler},
            silence_logs=logging.ERROR,
        )


def single_threaded(task: Callable[[Batch], Result], batch: Batch) -> Result:
    """Every core already has a worker, and a matrix product's last bits depend on its threads."""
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
        self.on_progress: Callable[[str, float], None] = lambda label, share: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to stop. The method lets this pool stand wherever `Workers` can."""

    def map(
        self,
        task: Callable[[Batch], Result],
        batches: Sequence[Batch],
        label: str,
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


def on_worker(task: bytes, batch: bytes) -> object:
    """Bad input is returned, since Dask would log a traceback for it."""
    try:
        return single_threaded(pickle.loads(task), pickle.loads(batch))
    except InputError as error:
        return error


def check(future: Any) -> None:
    if future.cancelled():
        raise ClusterError("The Dask scheduler has gone. Start it, and run again.")
    if future.status == "error" or issubclass(future.type or object, InputError):
        raise future.result()


class Workers:
    """A local cluster, or the running one at `scheduler`, whose workers must share our files."""

    def __init__(self, device: Device = "auto", scheduler: str | None = None) -> None:
        self.device, self.scheduler = device, scheduler
        self.gpus = [] if scheduler else local_gpus(device)
        self.running = ExitStack()
        self.on_progress: Callable[[str, float], None] = lambda label, share: None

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

    def offers(self, *resources: str) -> bool:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return any(set(resources) <= worker["resources"].keys() for worker in workers)

    @cached_property
    def cuda(self) -> bool:
        if not self.scheduler or self.device == "cpu":
            return bool(self.gpus)
        found = self.offers("GPU")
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
        model: bool = False,
    ) -> list[Result]:
        resources = {"GPU": 1} if model and self.cuda else {}
        # Sent once, not inside every task: a flight's poses and terrain run to megabytes.
        packed = self.client.submit(bytes, pickle.dumps(task), pure=False)
        futures = [
            self.client.submit(
                on_worker, packed, pickle.dumps(batch), pure=False, resources=resources
            )
            for batch in batches
        ]
        try:
            self.watch(futures, label, *resources)
            return list(self.client.gather(futures))
        finally:
            self.client.cancel(futures)

    def on_each_worker(self, chore: Callable[[], None]) -> None:
        self.client.run(chore, on_error="ignore")  # one that has died needs none

    def watch(self, futures: list[Any], label: str, *resources: str) -> None:
        """Dask itself would wait for ever for a worker that is gone."""
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        count, told_at = 0, (served_at := time.monotonic())
        with progress_bar(label, len(futures)) as advance:
            while count < len(futures):
                with suppress(Empty):
                    check(finished.get(timeout=TELL_EVERY_S))
                    advance()
                    count += 1
                if (now := time.monotonic()) > told_at + TELL_EVERY_S:
                    self.on_progress(label, count / len(futures))
                    told_at, served_at = now, now if self.offers(*resources) else served_at
                    if now > served_at + PATIENCE_S:
                        raise ClusterError("The Dask workers have gone. Start them, and run again.")
