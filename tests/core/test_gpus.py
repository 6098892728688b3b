"""Which GPUs are used, with a stand-in for PyTorch that counts three cards."""

import pytest

from crackgeo.core import gpus
from crackgeo.core.errors import ClusterError

FAKE_TORCH = """
import types
cuda = types.SimpleNamespace(device_count=lambda: 3)
class Tensor:
    __add__ = item = lambda self, *_: self
def ones(size, device):
    if device not in {working}:
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    return Tensor()
"""


@pytest.fixture
def with_cards(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus.shutil, "which", lambda name: name)
    gpus.usable_gpus.cache_clear()
    yield lambda *working: (tmp_path / "torch.py").write_text(FAKE_TORCH.format(working=working))
    gpus.usable_gpus.cache_clear()


def test_cards_that_are_counted_but_cannot_compute_leave_the_work_to_the_cpu(with_cards):
    with_cards()
    assert gpus.local_gpus("auto") == []
    with pytest.raises(ClusterError, match="--device cpu"):
        gpus.local_gpus("cuda")


def test_only_the_working_cards_are_used_under_the_ids_that_the_user_gave(with_cards, monkeypatch):
    with_cards("cuda:0", "cuda:2")
    assert gpus.local_gpus("auto") == ["0", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6,GPU-abc")
    assert gpus.local_gpus("cuda") == ["5", "GPU-abc"]
    assert gpus.local_gpus("cpu") == []
