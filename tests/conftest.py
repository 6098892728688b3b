import datetime as dt
from contextlib import contextmanager

import pyogrio
import pytest

from crackgeo.catalog.sites import Site
from crackgeo.core.workers import single_threaded
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic
from crackgeo.pipeline.run import SiteRun
from crackgeo.pipeline.store import Store


class InProcess:
    """Runs the real tasks without starting a cluster, and remembers what it was asked."""

    cuda = False

    def __init__(self):
        self.labels = []

    def map(self, task, batches, label, model):
        self.labels.append(label)
        return [single_threaded(task, batch) for batch in batches]

    def on_each_worker(self, chore):
        chore()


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
            yield SiteRun(Site(surveys=self.surveys, **settings), self.store, InProcess())

    def run(self, **settings):
        with self.opened(**settings) as run:
            self.written = run.bring_up_to_date()
        self.touched = {label.split(":")[0] for label in run.pool.labels}
        self.failures = {name: failure.reason for name, failure in run.record.failures.items()}
        return self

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
