"""A Dask cluster that someone else started."""

import json
import signal

import numpy as np
import pytest
import torch
from distributed import Client

from crackgeo.core import workers
from crackgeo.core.errors import ClusterError
from crackgeo.export.schema import LAYERS
from crackgeo.ml.networks.inference import with_smaller_batches


@pytest.mark.slow
def test_it_gives_the_local_result_keeps_nothing_and_is_missed_when_gone(
    crackgeo, bench, growing, finished, tmp_path, monkeypatch
):
    local, remote = finished, bench.fly(growing, 0, 1)
    card, quiet = tmp_path / "scheduler.json", ("--host", "127.0.0.1", "--no-dashboard")
    quiet += ("--dashboard-address", "127.0.0.1:0", "--scheduler-file", card)
    processes = [crackgeo.start("dask", "scheduler", "--port", 0, *quiet)]
    try:
        address = json.loads(crackgeo.until(lambda: card.exists() and card.read_text()))["address"]
        processes += [crackgeo.start("dask", "worker", "--nthreads", 1, *quiet) for _ in "ab"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        with workers.Workers("cuda", address) as pool, pytest.raises(ClusterError, match="a GPU"):
            pool.map(abs, [1], "", model=True)
        words = "run", remote.surveys, "--output", remote.store.folder.parent
        assert crackgeo(*words, "--scheduler", address)[0] == 0
        assert all(remote[layer].equals(local[layer]) for layer in LAYERS)

        with workers.Workers("cpu", address) as pool:
            for _ in range(20):
                assert pool.map(abs, range(-50, 0), "") == list(range(50, 0, -1))
            crackgeo.until(lambda: not any(pool.client.has_what().values()), 20)
            for worker in processes[1:]:
                crackgeo.stop(worker, signal.SIGTERM)
            monkeypatch.setattr(workers, "PATIENCE_S", 1)
            with pytest.raises(ClusterError, match="workers have gone"):
                pool.map(abs, [1], "")
    finally:
        for process in processes:
            process.kill()


def test_a_batch_shrinks_until_it_fits_the_gpu():
    sizes = []

    def small_gpu(pixels):
        sizes.append(len(pixels))
        if len(pixels) > 2:
            raise torch.OutOfMemoryError
        return [2 * pixels]

    run = with_smaller_batches(small_gpu)
    assert run(np.arange(9))[0].tolist() == list(range(0, 18, 2))
    sizes.clear()
    run(np.arange(4))
    assert sizes == [2, 2]
