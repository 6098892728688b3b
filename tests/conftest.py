import datetime as dt
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pyogrio
import pytest

from crackgeo.api.site import MonitoredSite
from crackgeo.catalog.sites import Site
from crackgeo.core.workers import InProcess, single_threaded
from crackgeo.export.schema import REVIEWED
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.store import Store


class Recording(InProcess):
    """Runs the real tasks without a cluster or a progress bar, and remembers what it was asked."""

    def __init__(self):
        super().__init__("cpu")
        self.labels = []

    def map(self, task, batches, label, model=False):
        self.labels.append(label)
        return [single_threaded(task, batch) for batch in batches]


class Workbench:
    """One site in a temporary folder."""

    def __init__(self, folder):
        self.surveys, self.store = folder / "road", Store(folder / "output", "road")
        self.surveys.mkdir(parents=True, exist_ok=True)
        self.touched = set()

    def fly(self, plot, *surveys, **options):
        for survey in surveys:
            options = {"error_m": (0.4 * survey, -0.3 * survey)} | options
            write_orthomosaic(plot, survey, self.surveys / f"{self.name(survey)}.tif", **options)
            del options["error_m"]
        return self

    @staticmethod
    def name(survey):
        return str(dt.date(2026 + survey // 12, 1 + survey % 12, 1))

    @contextmanager
    def opened(self, **settings):
        with self.store.lock():
            yield SiteRun(Site(surveys=self.surveys, **settings), self.store, Recording())

    def site(self, **settings):
        entry = Site(surveys=self.surveys, **settings)
        return MonitoredSite("road", entry, self.store.folder.parent)

    def run(self, **settings):
        result = self.site(**settings).update(workers=(pool := Recording()))
        self.written, self.failures, self.said = result.geopackage, result.failures, result.message
        self.touched = {label.split(":")[0] for label in pool.labels}
        return self

    def backfill(self, redo="detection", settings=(), **options):
        return self.site(**dict(settings)).backfill(redo, workers=Recording(), **options)

    @contextmanager
    def editor(self, path=None):
        """Yields a connection that can save edits, as QGIS holds one."""
        with closing(
            sqlite3.connect(path or self.store.geopackage, isolation_level=None)
        ) as editor:
            for name in (
                "IsEmpty",
                "MinX",
                "MaxX",
                "MinY",
                "MaxY",
            ):  # the index's triggers name them
                editor.create_function(f"ST_{name}", 1, lambda geometry: 0)
            yield editor

    def review(self, layer, row_id, review, note=None, editor=None):
        """Save a review of the crack or change with this id."""
        update = f"UPDATE {layer} SET review = ?, note = ? WHERE {REVIEWED[layer]} = ?"
        with self.editor() as own:
            assert (editor or own).execute(update, (review, note, row_id)).rowcount == 1
        return self

    def copy_to(self, folder):
        shutil.copytree(self.surveys.parent, folder, copy_function=shutil.copyfile)
        return Workbench(folder)

    def __getitem__(self, layer):
        return pyogrio.read_dataframe(self.store.geopackage, layer)

    def changes(self):
        new = [(row.survey, "new") for row in self["new_cracks"].itertuples()]
        return sorted(
            new + [(row.survey, row.growth) for row in self["extended_cracks"].itertuples()]
        )


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)


@pytest.fixture(scope="session")
def workbench():
    return Workbench


@pytest.fixture(scope="session")
def growing():
    """Three surveys: one crack stands still, one lengthens, one appears, and one widens."""
    cracks = (
        Crack.planted((0.5, 1.0), 10, 1.2, (1, 1, 1), (20, 20, 20)),
        Crack.planted((0.8, 2.9), 90, 3.0, (0.4, 1, 1), (16, 16, 16)),
        Crack.planted((1.7, 0.9), 20, 1.2, (0, 0, 1), (16, 16, 16)),
        Crack.planted((3.4, 0.8), 0, 1.4, (1, 1, 1), (16, 16, 26)),
    )
    return Plot((4.6, 4.0), cracks, seed=3)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, growing):
    """The first two surveys of `growing`, run. It is shared, so only read it or copy it."""
    return Workbench(tmp_path_factory.mktemp("finished")).fly(growing, 0, 1).run()


@pytest.fixture(scope="session")
def finished_three(tmp_path_factory, finished, growing):
    """All three surveys of `growing`, run. It is shared, so only read it or copy it."""
    return finished.copy_to(tmp_path_factory.mktemp("three") / "site").fly(growing, 2).run()


@pytest.fixture(scope="session")
def tiny():
    """A plot of one patch, for tests of the stored state. One crack grows twice, one appears."""
    cracks = (
        Crack.planted((0.25, 0.45), 90, 0.9, (1, 1, 1, 1), (20,) * 4),
        Crack.planted((0.2, 1.45), 90, 2.0, (0.3, 0.65, 0.65, 1), (18,) * 4),
        Crack.planted((1.4, 0.55), 80, 0.8, (0, 0, 1, 1), (18,) * 4),
    )
    return Plot((2.4, 2.0), cracks, seed=3)


@pytest.fixture(scope="session")
def finished_tiny(tmp_path_factory, tiny):
    """The first two surveys of `tiny`, run. It is shared, so only read it or copy it."""
    bench = Workbench(tmp_path_factory.mktemp("tiny"))
    return bench.fly(tiny, 0).fly(tiny, 1, error_m=(-0.05, 0.04)).run()


@pytest.fixture
def small(finished_tiny, tmp_path):
    """A copy of `finished_tiny` to change. Its files have moved, and have new times."""
    return finished_tiny.copy_to(tmp_path / "small")
