"""Both pools keep the same promises."""

from functools import partial

import pytest

from crackgeo.core import workers
from crackgeo.core.errors import InputError
from crackgeo.core.files import read_text


@pytest.mark.parametrize(
    "kind", [workers.InProcess, pytest.param(workers.Workers, marks=pytest.mark.slow)]
)
def test_a_pool_keeps_order_reports_progress_and_raises_what_a_task_did(
    kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "CPU_COUNT", 1)
    monkeypatch.setattr(workers, "REPORT_EVERY_S", 0)
    (tmp_path / "latin-1").write_bytes(b"\xe9")
    shares = []
    with kind("cpu") as pool:
        pool.on_progress = lambda label, share: shares.append(share)
        assert pool.map(partial(pow, 2), range(20), "powers") == [2**n for n in range(20)]
        assert shares == sorted(shares)
        assert shares[-1] == 1
        assert pool.map(abs, [], "nothing") == []
        # In a Dask graph, a tuple that starts with a function would be taken for a call.
        assert pool.map(len, [(abs, -1), [(1, 2)]], "lengths") == [2, 1]
        with pytest.raises(InputError, match="not UTF-8"):
            pool.map(read_text, [tmp_path / "latin-1"], "reading")
        with pytest.raises(ZeroDivisionError):
            pool.map(partial(divmod, 1), [1, 0], "dividing")
