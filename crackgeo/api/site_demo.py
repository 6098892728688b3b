"""A simulated road with known growth, on which the whole pipeline can be tried."""

from pathlib import Path

from crackgeo.ml.simulation import demo


def write_demo_site(folder: Path) -> Path:
    """Simulate three flights in a new or empty folder, and return their catalog."""
    return demo.write_site(folder, demo.road())


def describe_demo_results(folder: Path) -> str:
    """Set what a run of the demo site found beside what was planted."""
    return demo.report(demo.road(), folder)
