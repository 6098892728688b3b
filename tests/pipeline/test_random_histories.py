"""Whatever is done to a site, in any order, it ends as a fresh run on the same surveys would.

HISTORIES=20 pytest tests/pipeline/test_random_histories.py tries 20 sequences instead of 2.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crackgeo.export.schema import CHANGES, REVIEWED

ACTIONS = ("add", "replace", "archive", "exclude", "review", "kill", "cancel", "backfill")


class Killed(BaseException):
    """No handler of ours catches it, as none would catch a signal."""


class History:
    """A site, and what has been done to it. The first survey stays the reference."""

    def __init__(self, bench, plot, rng, monkeypatch):
        self.bench, self.plot, self.rng, self.monkeypatch = bench, plot, rng, monkeypatch
        self.originals = bench.surveys.with_name("originals")
        shutil.copytree(bench.surveys, self.originals)
        self.unflown, self.excluded, self.reviews = rng.permutation([2, 3]).tolist(), [], {}

    def deliver(self, survey):
        self.bench.fly(self.plot, survey, error_m=tuple(self.rng.uniform(-0.1, 0.1, 2)))
        shutil.copy(self.bench.surveys / f"{self.bench.name(survey)}.tif", self.originals)

    def add(self):
        if self.unflown:
            self.deliver(self.unflown.pop())

    def replace(self):
        self.deliver(int(self.rng.choice([n for n in (1, 2, 3) if n not in self.unflown])))

    def archive(self):
        processed = [p for p in self.bench.surveys.iterdir() if p.stem not in self.excluded]
        if processed:
            self.rng.choice(sorted(processed)).unlink()

    def exclude(self):
        later = sorted(path.stem for path in self.originals.iterdir())[1:]
        self.excluded = [] if self.excluded else [str(self.rng.choice(later))]

    def review(self):
        layer = self.rng.choice([name for name in REVIEWED if len(self.bench[name])])
        rows = self.bench[layer]
        row, note = rows.iloc[self.rng.integers(len(rows))], f"note {self.rng.random()}"
        self.bench.review(layer, row[REVIEWED[layer]], "confirmed", note)
        crack = min(self.plot.cracks, key=lambda one: one.line.distance(row.geometry.centroid))
        self.reviews[row[REVIEWED[layer]]] = note, crack.line

    def kill(self):
        self.add() if self.unflown else self.replace()
        self.stop_at_a_write(lambda: self.bench.run(exclude=self.excluded), 40)

    def cancel(self):
        self.stop_at_a_write(self.backfill, 40)

    def backfill(self):
        redo = str(self.rng.choice(["comparison", "detection", "everything"]))
        self.bench.backfill(redo, {"exclude": self.excluded})

    def stop_at_a_write(self, work, most):
        """Every file is put in place by a rename, so stopping before one reaches any state."""
        allowed, replace = iter(range(self.rng.integers(most))), Path.replace

        def dying(path, target):
            if next(allowed, None) is None:
                raise Killed
            return replace(path, target)

        with self.monkeypatch.context() as patched, suppress(Killed):
            patched.setattr(Path, "replace", dying)
            work()

    def assert_published_whole(self):
        with self.bench.editor() as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert set(self.bench["surveys"].survey) == set(self.bench["observations"].survey)

    def assert_reviews_in_place(self):
        layers = REVIEWED | {"unmatched_reviews": "id"}
        rows = pd.concat(self.bench[name].set_index(key) for name, key in layers.items())
        noted = rows.dropna(subset="note")
        assert noted.note.to_dict() == {key: note for key, (note, _) in self.reviews.items()}
        for key, (_, line) in self.reviews.items():
            assert noted.geometry[key].within(line.buffer(0.05))


def changes(bench):
    """Each change's survey, layer and place."""
    rows = [
        (row.survey, name, row.geometry) for name in CHANGES for row in bench[name].itertuples()
    ]
    return sorted(rows, key=lambda row: row[:2])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 2))))
def test_any_history_ends_as_a_fresh_run_would(small, tiny, workbench, tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    history, fresh_runs = History(small, tiny, rng, monkeypatch), {}
    for action in ("review", *rng.permutation(ACTIONS)):
        getattr(history, action)()
        history.assert_published_whole()
        assert not small.run(exclude=history.excluded).failures
        history.assert_published_whole()
        history.assert_reviews_in_place()

        included = [
            p for p in sorted(history.originals.iterdir()) if p.stem not in history.excluded
        ]
        if (key := tuple(path.read_bytes() for path in included)) not in fresh_runs:
            fresh = workbench(tmp_path / f"fresh {len(fresh_runs)}")
            for path in included:
                shutil.copy(path, fresh.surveys)
            fresh_runs[key] = changes(fresh.run())
        for ours, theirs in zip(changes(small), fresh_runs[key], strict=True):
            assert ours[:2] == theirs[:2], action
            assert ours[2].hausdorff_distance(theirs[2]) < 0.05, action
