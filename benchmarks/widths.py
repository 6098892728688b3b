"""Score widths, widenings and their stated limits on simulated cracks 3 to 10 px wide.

    python -m benchmarks.widths WORK_FOLDER [--seed N]

Half of the cracks widen by 1.5 px. The site runs without the width PDE, and then with it.
"""

import argparse
import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from benchmarks.commands import run_crackgeo
from crackgeo.ml.simulation.plot import GSD_M, Crack, Plot
from crackgeo.ml.simulation.surveys import write_orthomosaic

PX_MM, WIDENING_PX = 1000 * GSD_M, 1.5
DATES = ("2026-03-01", "2026-05-01")


def plant_cracks(rng, surface):
    """Make a plot with 60 cracks in a grid, of which the odd ones widen."""
    cracks = []
    for number in range(60):
        width_mm = PX_MM * rng.uniform(3, 10)
        start_m = (1 + 1.3 * (number % 10) + rng.random() / 9, 1.3 + 1.6 * (number // 10))
        widths_mm = (width_mm, width_mm + PX_MM * WIDENING_PX * (number % 2))
        cracks.append(Crack.planted(start_m, rng.uniform(-40, 40), 0.9, (1, 1), widths_mm))
    return Plot((14, 11.5), tuple(cracks), surface, seed=rng.integers(1000))


def describe_errors(plot, geopackage):
    """Compare what was published with what was planted, and say the result in one line."""
    seen, grown = (gpd.read_file(geopackage, layer=n) for n in ("observations", "extended_cracks"))
    errors_px, width_in_limit, position_in_limit, wider = [], [], [], []
    for crack in plot.cracks:
        near = crack.line.buffer(0.03)
        wider.append(grown[grown.growth != "longer"].intersection(near).length.sum() > 0.3)
        for date, width_mm in zip(DATES, crack.widths_mm, strict=True):
            rows = seen[(seen.survey == date) & seen.width_mm.notna()]
            for row in rows[rows.intersection(near).length > 0.3].itertuples():
                errors_px.append((row.width_mm - width_mm) / PX_MM)
                width_in_limit.append(abs(row.width_mm - width_mm) <= row.width_error_mm)
                points = shapely.points(shapely.get_coordinates(crack.line))
                misses_mm = 1000 * shapely.distance(points, row.geometry)
                position_in_limit.extend(misses_mm <= row.position_limit_mm)
    return (
        f"{len(errors_px)} widths: mean error {np.abs(errors_px).mean():.2f} px, bias "
        f"{np.mean(errors_px):+.2f} px, {np.mean(width_in_limit):.0%} within their limit; "
        f"{np.mean(position_in_limit):.0%} of positions within theirs; "
        f"{sum(wider[1::2])} of 30 widenings, {sum(wider[::2])} false"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, catalog = np.random.default_rng(options.seed), options.work / "catalog.yaml"
    plots = {surface: plant_cracks(rng, surface) for surface in ("pavement", "slope")}
    for surface, plot in plots.items():
        for survey, date in enumerate(DATES):
            path, error_m = options.work / surface / f"{date}.tif", survey * rng.uniform(-1, 1, 2)
            write_orthomosaic(plot, survey, path, GSD_M * (1 + 0.04 * survey), error_m)
    again = ["backfill", "--redo", "comparison", "--site", "pavement", "--site", "slope"]
    for pde, command in (False, ["run"]), (True, again):
        sites = {name: {"surveys": name, "surface": name, "ltccd": {"pde": pde}} for name in plots}
        catalog.write_text(json.dumps({"sites": sites}))
        run_crackgeo(*command, catalog)
        for name, plot in plots.items():
            print(
                f"{name}, pde {pde}:",
                describe_errors(plot, options.work / f"output/{name}/{name}.gpkg"),
            )


if __name__ == "__main__":
    main()
