"""Time crackgeo beside SAHI and orthority, and through each of its commands. It needs Linux.

    python -m benchmarks.speed WORK [PART...] [--dense SITE] [--photos FOLDER --dem FILE]

Without a PART it runs all but `gigapixels` and `flights`, which take a quarter of an hour each on
two cores. The peers are installed in WORK/peers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import rasterio

from benchmarks.speed import inputs, inside
from benchmarks.speed.timing import time_command
from crackgeo.core.tiles import PATCH_PX
from crackgeo.detect.runtime import Models

PEERS = ["sahi", "ultralytics", "openvino", "orthority"]
DATES = ("2026-03-01", "2026-05-01")


class Bench:
    """The methods from `boxes` on are the parts that the command line can name."""

    def __init__(self, options):
        self.work, self.options = options.work.resolve(), options
        self.site, self.output = self.work / "site", self.work / "output"

    def peer(self, program):
        """Return the path of a program in the peers' own environment, which is made once."""
        if not (folder := self.work / "peers").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", *PEERS], check=True)
        return folder / "bin" / program

    def orthomosaics(self, megapixels):
        folder, seed = self.work / f"{megapixels}-mpx-{self.options.seed}", self.options.seed
        return [
            inputs.make_orthomosaic(folder / f"{date}.tif", megapixels, survey, seed)
            for survey, date in enumerate(DATES)
        ]

    def run(self, surveys, *options, fresh=False, prefix=()):
        """Add surveys to the site, and run it."""
        for folder in (self.site, self.output) if fresh else ():
            shutil.rmtree(folder, ignore_errors=True)
        self.site.mkdir(parents=True, exist_ok=True)
        for path in surveys:
            (self.site / path.name).symlink_to(path.resolve())
        return time_command(
            *prefix, "crackgeo", "run", self.site, "--output", self.output, *options
        )

    def time_last_survey(self, surveys):
        """Time the run that adds the last survey to a site that has the others."""
        self.run(surveys[:-1], fresh=True)
        return self.run(surveys[-1:])

    @cache  # noqa: B019
    def time_sahi(self, raster, backend="openvino"):
        """Time the better of two runs, with slices shrunk as crackgeo's detector shrinks them."""
        with rasterio.open(raster) as opened:
            side_px = round(
                PATCH_PX * Models.find("pavement").detector.card.zoom_for(opened.res[0])
            )
        script = Path(__file__).with_name("peers") / "sahi_boxes.py"
        runs = [
            time_command(self.peer("python"), script, raster, self.work, side_px, backend)
            for _ in range(2)
        ]
        best = min(runs, key=lambda run: float(run.last_line))
        print(f"  SAHI on {backend}: {float(best.last_line):.1f} s, in a command of {best}")
        return float(best.last_line)

    def boxes(self):
        for megapixels in (30, 300):
            raster = self.orthomosaics(megapixels)[1]
            ours_s = min(inside.time_boxes(raster) for _ in range(2))
            for backend in ("openvino", "pytorch"):
                ratio = self.time_sahi(raster, backend) / ours_s
                print(f"  {megapixels} Mpx: {ours_s:.1f} s, {ratio:.2f} times that")

    def survey(self):
        sites = {"30 Mpx": self.orthomosaics(30), "300 Mpx": self.orthomosaics(300)}
        if self.options.dense:
            sites["dense"] = sorted(self.options.dense.glob("*.tif"))[:2]
        for name, surveys in sites.items():
            ours = self.time_last_survey(surveys)
            print(f"  {name}: {ours}, {self.time_sahi(surveys[-1]) / ours.work_s:.2f} times SAHI")

    def orthorectifying(self):
        if not (self.options.photos and self.options.dem):
            print("  It needs --photos and --dem.")
            return
        solving_s, writing_s = inside.time_rectifying(self.options.photos)
        (folder := self.work / "orthority").mkdir(exist_ok=True)
        fastest = ["--no-build-ovw", "--compress", "zstd", "-co", "ZSTD_LEVEL=1", "--overwrite"]
        where = ["--dem", self.options.dem, "--out-dir", folder, *self.options.photos.iterdir()]
        theirs = time_command(self.peer("oty"), "exif", *fastest, *where)
        theirs_s = theirs.total_s - time_command(self.peer("oty"), "--help").total_s
        print(f"  orthority: {theirs_s:.1f} s, in a command of {theirs}")
        for name, ours_s in ("poses given", writing_s), ("poses solved", solving_s + writing_s):
            print(f"  {name}: {ours_s:.1f} s, {theirs_s / ours_s:.2f} times orthority")

    def workers(self):
        first = self.orthomosaics(300)[:1]
        one, every = (self.run(first, fresh=True, prefix=p) for p in (("taskset", "-c", "0"), ()))
        stored = sum(path.stat().st_size for path in self.output.rglob("*"))
        print(f"  one core: {one}\n  {os.cpu_count()} cores: {every}")
        print(f"  {one.work_s / every.work_s:.2f} times as fast; {stored / 300e6:.2f} MB per Mpx")

    def history(self):
        print(f"  100,000 cracks: {inside.time_history(100_000):.1f} s")
        surveys = inputs.make_monthly_surveys(
            self.work / f"monthly-{self.options.seed}", 24, self.options.seed
        )
        third = self.time_last_survey(surveys[:3])
        self.run(surveys[3:-1])
        last = self.run(surveys[-1:])
        print(
            f"  3rd survey: {third}\n  24th: {last}, {last.work_s / third.work_s:.2f} times as long"
        )

    def commands(self):
        seed, where = self.options.seed, [self.site, "--output", self.output]
        for megapixels in (30, 300):
            self.run(self.orthomosaics(megapixels), fresh=True)
            print(f"  {megapixels} Mpx, nothing new: {self.run([])}")
            print(f"    check: {time_command('crackgeo', 'check', *where)}")
            (self.output / "site/report.html").unlink()
            print(f"    the report and layers again: {self.run([])}")
            backfill = time_command("crackgeo", "backfill", "--site", "site", *where)
            print(f"    backfill of both surveys: {backfill}")
        photos = inputs.make_flight(self.work / f"100-photos-{seed}" / DATES[0], 100, seed)
        for name, arguments in {
            "detect, 1 photo": ("detect", next(photos.iterdir())),
            "detect, 100 photos": ("detect", photos),
            "train, 8 photos": ("train", inputs.make_masked_photos(self.work / "labelled", seed)),
        }.items():
            print(
                f"  {name}: {time_command('crackgeo', *arguments, '--output', self.output / name)}"
            )
        print(f"  --help: {time_command('crackgeo', '--help')}")

    def gigapixels(self):
        small, large = (
            self.time_last_survey(self.orthomosaics(megapixels)) for megapixels in (300, 3000)
        )
        print(
            f"  0.3 Gpx: {small}\n  3 Gpx: {large}, {large.work_s / small.work_s:.1f} times as long"
        )

    def flights(self):
        for count in (100, 1000):
            folder = self.work / f"{count}-photos-{self.options.seed}" / DATES[0]
            photos = inputs.make_flight(folder, count, self.options.seed)
            ours = self.run([photos], "--surface", "slope", fresh=True)
            print(f"  {count} photos: {ours}, {ours.work_s / count:.2f} s each. {ours.last_line}")


def main():
    usual = ["boxes", "survey", "orthorectifying", "workers", "history", "commands"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join([*usual, "gigapixels", "flights"]))
    parser.add_argument("--dense", type=Path, help="a site of real orthomosaics")
    parser.add_argument("--photos", type=Path, help="a real flight, with DJI's tags")
    parser.add_argument("--dem", type=Path, help="its terrain, which orthority needs")
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    bench = Bench(options)
    for part in options.parts or usual:
        print(f"{time.strftime('%H:%M')} {part}")
        getattr(bench, part)()


if __name__ == "__main__":
    main()
