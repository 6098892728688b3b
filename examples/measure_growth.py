"""Measure a crack's growth from Python, on two simulated orthomosaics of a small piece of road.

    python measure_growth.py [FOLDER]

Everything is written to FOLDER, which is `example` by default. For your own site, leave out
`simulate_surveys`, and pass your folder of surveys to `open_site`.
"""

import sys
from pathlib import Path

import crackgeo
from crackgeo.ml.simulation.plot import Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic


def simulate_surveys(surveys: Path) -> None:
    """Write two surveys of one crack, which is 1 m long in March and 2 m long in May."""
    crack = Crack.planted(
        (0.6, 1.0), azimuth_deg=70, length_m=2, shares=(0.5, 1), widths_mm=(20, 20)
    )
    road = Plot(size_m=(3.4, 3), cracks=(crack,))
    surveys.mkdir(parents=True, exist_ok=True)
    write_orthomosaic(road, 0, surveys / "2026-03-02.tif")
    write_orthomosaic(road, 1, surveys / "2026-05-04.tif", error_m=(0.4, -0.3))  # as GNSS errs


def main(folder: Path) -> None:
    surveys = folder / "road"
    simulate_surveys(surveys)

    # Look the surveys over, and then process them as `crackgeo run` would.
    site = crackgeo.open_site(surveys, output=folder / "output")
    for finding in site.check():
        print(f"{finding.subject}: {finding.message}")
    print(site.update())

    # Each published layer is a GeoDataFrame.
    growth = site.layer("extended_cracks")
    print(growth[["crack_id", "survey_date", "added_length_m", "growth_mm_per_day"]])
    print(f"The crack grew by {growth['added_length_m'].sum():.1f} m.")

    # The imagery is aligned, so one window shows the same ground on every date. Only that window
    # is read from the disk. North is up, so y runs downwards.
    west, south, east, north = growth.total_bounds
    window = site.imagery().sel(x=slice(west, east), y=slice(north, south))
    for picture in window.sel(band=["red", "green", "blue"]):
        picture.rio.to_raster(folder / f"growth-{picture['survey'].item()}.tif")

    # A single raster needs no site.
    found = crackgeo.detect_cracks(surveys / "2026-05-04.tif")
    print(found.cracks[["length_m", "width_mm", "form"]])


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "example"))
