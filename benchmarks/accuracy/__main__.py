"""Reproduce the accuracy figures.

    python -m benchmarks.accuracy CRACKX WORK [PART...]

CRACKX is the UAV-CrackX folder that holds leftImg8bit/ and gtFine/. Without a PART, all of them
run. Each prints its figures, and all but `widths` also save them as WORK/PART.csv. The parts are:

    plain      changes on sites whose surveys share one sun and one weather
    days       changes on sites with sun, damp, litter, shadows and sealant together
    unchanged  false rows on sites without growth: a plain one, and one for each condition
    tracer     the tracer's centre lines
    widths     widths and widenings of simulated cracks

Further figures are measured if their data is named, with --flight, --soil or --detector.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.changes import FIRST_REPORTS, score_live
from benchmarks.accuracy.confidence import tabulate_bands
from benchmarks.accuracy.days import DAYS
from benchmarks.accuracy.sites import Recipe, make_site
from benchmarks.accuracy.tracer import score_tracer
from benchmarks.commands import CRACKGEO, run_crackgeo

PARTS = ("plain", "days", "unchanged", "tracer", "widths")
PHOTO_LISTS = Path(__file__).with_name("photos")
# Rows and columns of photos. A site with growth has 37 megapixels and about 100 events.
GROWING_SIZE, UNCHANGED_SIZE = (16, 9), (8, 4)
UNCHANGED_SEED = 21


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("crackx", type=Path)
    add("work", type=Path)
    add("parts", nargs="*", metavar="PART")
    add("--seeds", type=int, nargs="+", default=[22, 23, 24], help="of the sites with growth")
    add("--rows", type=int, help="of photos in each site, for a quicker run")
    add("--cols", type=int)
    add("--photos", choices=("report", "tune"), default="report", help="tune only on `tune`")
    add("--flight", nargs=2, action="append", default=[], metavar=("PHOTOS", "SURFACE"))
    add("--soil", type=Path, nargs="+", metavar="PHOTO", help="to draw slope cracks on")
    add("--detector", type=Path, nargs="+", metavar="SHARD", help="RDD2022's test shards")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{unknown.pop()}'. Choose from {', '.join(PARTS)}.")
    return options


def list_recipes(part: str, options: argparse.Namespace) -> list[Recipe]:
    rows, cols = UNCHANGED_SIZE if part == "unchanged" else GROWING_SIZE
    size = options.rows or rows, options.cols or cols
    if part == "unchanged":
        conditions = [(), *((day,) for day in DAYS)]
        return [Recipe(UNCHANGED_SEED, *size, days, growth=False) for days in conditions]
    days = tuple(DAYS) if part == "days" else ()
    return [Recipe(seed, *size, days) for seed in options.seeds]


def run_site(surveys: Path, output: Path) -> None:
    run_crackgeo("run", surveys, "--output", output)


def score_sites(recipes: list[Recipe], photos: list[Path], work: Path) -> pd.DataFrame:
    """Make and score each site. Returns a row of scores per site, and their mean with growth."""
    scores = {}
    for recipe in recipes:
        site = work / recipe.name / "road"
        make_site(site, photos, recipe)
        scores[recipe.name] = score_live(site, site.with_name("live"), run_site)
    table = pd.DataFrame.from_dict(scores, orient="index")
    if not recipes[0].growth:
        return table.filter(["rows", "stray_m", "tarred_repaired", "open_repaired"])
    return pd.concat([table, table.mean().round(3).to_frame("mean").T])


def clear_folder(folder: Path) -> Path:
    """Remove what an earlier run left, so that nothing is scored from stored results."""
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def run_script(name: str, *arguments: object) -> None:
    """Run one of the other benchmarks, which print their own figures."""
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)], check=True)


def main() -> None:
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    names = (PHOTO_LISTS / f"{options.photos}.txt").read_text().split()
    photos = [options.crackx / name for name in names]
    if missing := [photo for photo in photos if not photo.exists()]:
        sys.exit(f"{missing[0]} is missing. Name the folder that holds leftImg8bit/ and gtFine/.")

    for part in options.parts or PARTS:
        print(f"\n{part}")
        work = clear_folder(options.work / f"accuracy-{part}")
        if part == "widths":
            run_script("widths", work, "--seed", 2)
            continue
        if part == "tracer":
            table = pd.DataFrame([score_tracer(photos, work)], [f"{len(photos)} photos"])
        else:
            table = score_sites(list_recipes(part, options), photos, work)
        table.to_csv(options.work / f"{part}.csv")
        print(table.to_string(na_rep="", float_format="{:g}".format))
        if part in ("plain", "days"):
            rows = pd.concat(map(pd.read_parquet, work.glob(f"*/live/{FIRST_REPORTS}")))
            print(tabulate_bands(rows).round(2).to_string())

    for number, (flight, surface) in enumerate(options.flight):
        print(f"\n{flight} as a {surface}")
        work = clear_folder(options.work / f"accuracy-flight-{number}")
        run_script("repeat_flight", flight, work, "--surface", surface)
    if options.soil:
        print("\nsoil")
        work = clear_folder(options.work / "accuracy-soil")
        run_script("soil", work, *options.soil)
        subprocess.run([CRACKGEO, "evaluate", work, "--surface", "slope"], check=True)
    if options.detector:
        print("\ndetector")
        subprocess.run([CRACKGEO, "evaluate", *options.detector, "--stress"], check=True)


if __name__ == "__main__":
    main()
