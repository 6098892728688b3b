"""Find the surveys in a site's folder, and date them."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crackgeo.catalog.photo_tags import read_tags
from crackgeo.catalog.sites import Site
from crackgeo.errors import InputError
from crackgeo.files import files_under, is_stray

PHOTO_SUFFIXES = {".jpg", ".jpeg"}
RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".img", ".ecw", ".sid"}
WORLD_FILE_SUFFIXES = (".wld", ".tfw", ".jgw", ".pgw")
ODM_ORTHOPHOTO = Path("odm_orthophoto", "odm_orthophoto.tif")
DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


@dataclass(frozen=True)
class Survey:
    name: str
    path: Path
    kind: Literal["orthomosaic", "flight"]
    files: tuple[Path, ...]

    def inputs(self) -> list[Path]:
        """Every file that decides the result. QGIS rewrites .aux.xml, so that one is left out."""
        if self.kind == "flight":
            return list(self.files)
        sidecars = [f.with_suffix(suffix) for f in self.files for suffix in WORLD_FILE_SUFFIXES]
        return [*self.files, *filter(Path.exists, sidecars)]


def is_raster(path: Path) -> bool:
    if path.suffix.lower() in PHOTO_SUFFIXES | {".png"}:
        return any(path.with_suffix(suffix).exists() for suffix in WORLD_FILE_SUFFIXES)
    return path.suffix.lower() in RASTER_SUFFIXES


def as_survey(path: Path) -> Survey | None:
    if not path.is_dir():
        return Survey(path.stem, path, "orthomosaic", (path,)) if is_raster(path) else None
    # An OpenDroneMap project's own photos are sharper than its orthophoto.
    is_odm = (path / ODM_ORTHOPHOTO).exists()
    files = files_under(path / "images" if is_odm else path)
    rasters = (path / ODM_ORTHOPHOTO,) if is_odm else tuple(filter(is_raster, files))
    photos = tuple(f for f in files if f.suffix.lower() in PHOTO_SUFFIXES and f not in rasters)
    if len(photos) > 2 or (photos and not rasters):
        return Survey(path.name, path, "flight", photos)
    return Survey(path.name, path, "orthomosaic", rasters) if rasters else None


def find_surveys(site: Site) -> list[Survey]:
    """The surveys that are there now and not excluded, by name."""
    if not site.surveys.is_dir():
        raise InputError(f"{site.surveys} is not a folder. Name the one that holds the surveys.")
    children = sorted(path for path in site.surveys.iterdir() if not is_stray(Path(path.name)))
    surveys: dict[str, Survey] = {}
    for survey in filter(None, map(as_survey, children)):
        if twin := surveys.get(survey.name.casefold()):
            raise InputError(f"{twin.path} and {survey.path} have the same name. Rename one.")
        surveys[survey.name.casefold()] = survey
    return [survey for survey in surveys.values() if survey.name not in site.exclude]


def date_of(survey: Survey, site: Site) -> dt.date:
    if survey.name in site.overrides:
        return site.overrides[survey.name].date
    for year, _, month, day in DATE_IN_NAME.findall(survey.name):
        with suppress(ValueError):
            return dt.date(int(year), int(month), int(day))
    for photo in survey.files if survey.kind == "flight" else ():
        with suppress(InputError):
            if taken := read_tags(photo).taken:
                return taken.date()
    raise InputError(
        f"{survey.path} has no date. Put one in its name, like 2026-03-02, "
        "or give it under 'overrides' in the catalog."
    )
