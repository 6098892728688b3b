"""Find the surveys in a site's folder, and date them."""

import datetime as dt
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crackgeo.catalog.photo_tags import read_tags
from crackgeo.catalog.sidecars import is_sidecar
from crackgeo.catalog.sites import Site
from crackgeo.core.errors import InputError, printable
from crackgeo.core.files import files_under, is_stray
from crackgeo.core.orthomosaic import open_raster

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".tif", ".tiff"}
RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".img", ".ecw", ".sid"}
WORLD_FILE_SUFFIXES = (".wld", ".tfw", ".jgw", ".pgw", ".WLD", ".TFW", ".JGW", ".PGW")
ODM_ORTHOPHOTO = Path("odm_orthophoto", "odm_orthophoto.tif")
ODM_POSES = Path("opensfm", "reconstruction.json")
ODM_DSM = Path("odm_dem", "dsm.tif")
ODM_PRODUCTS = ("odm_", "opensfm", "entwine", "submodels", "images_resize", "orthophoto_tiles")
# DJI writes a file per camera at every stop, and names the camera after the photo's index.
DJI_PHOTO = r"(?i)DJI_(?:\d{14}_)?\d{4}"
DJI_OTHER_CAMERA = re.compile(rf"{DJI_PHOTO}_(?:T|THRM|S|SCRN|MS|F|Z|ZOOM)(?:_|$)")
DJI_ZOOM_CAMERA = re.compile(rf"{DJI_PHOTO}_(?:Z|ZOOM)(?:_|$)")
DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


@dataclass(frozen=True)
class Survey:
    """One visit to a site: a file or a folder at `path`.

    `files` are its rasters or its photos, and `sidecars` the text files that place a flight.
    """

    name: str
    path: Path
    kind: Literal["orthomosaic", "flight"]
    files: tuple[Path, ...]
    sidecars: tuple[Path, ...] = ()

    def inputs(self) -> list[Path]:
        """List every file that decides the result. QGIS rewrites .aux.xml, so that is left out."""
        if self.kind == "flight":
            solved = (self.path / ODM_POSES, self.path / ODM_DSM)
            return [*self.files, *self.sidecars, *filter(Path.exists, solved)]
        beside = [f.with_suffix(end) for f in self.files for end in (*WORLD_FILE_SUFFIXES, ".prj")]
        return [*self.files, *filter(Path.exists, beside)]

    def quiet_s(self) -> float:
        """Return how long ago a file of the survey was last being copied.

        A copy keeps its original's mtime, but not its ctime. On Windows the ctime is when the copy
        began, and the mtime advances until it ends. One in the future is from a wrong clock.
        """
        stats, now = [path.stat() for path in self.inputs()], time.time()
        written = [stat.st_mtime for stat in stats if stat.st_mtime <= now]
        return now - max(written + [stat.st_ctime for stat in stats])


def has_world_file(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in WORLD_FILE_SUFFIXES)


def is_raster(path: Path) -> bool:
    if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
        return has_world_file(path)
    return path.suffix.lower() in RASTER_SUFFIXES


def is_photo(path: Path) -> bool:
    """A TIFF is a photo if it says when it was taken and has no place on a map."""
    if path.suffix.lower() not in PHOTO_SUFFIXES or has_world_file(path):
        return False
    if not is_raster(path):
        return True
    with suppress(InputError), open_raster(path) as raster:
        return raster.transform.is_identity and read_tags(path).taken is not None
    return False


def main_camera_photos(photos: tuple[Path, ...]) -> tuple[Path, ...]:
    """Leave out a drone's thermal, multispectral and zoom photos, where it took ordinary ones too.

    At each stop they would be a photo's nearest neighbours, and keep the strips from joining.
    """
    ordinary = tuple(photo for photo in photos if not DJI_OTHER_CAMERA.search(photo.stem))
    zoomed = tuple(photo for photo in photos if DJI_ZOOM_CAMERA.search(photo.stem))
    return ordinary or zoomed or photos


def as_survey(path: Path) -> Survey | None:
    """Say what kind of survey a file or a folder is, or return None if it is none."""
    if not path.is_dir():
        name = printable(path.stem)
        return Survey(name, path, "orthomosaic", (path,)) if is_raster(path) else None
    name, files = printable(path.name), files_under(path)
    if (path / ODM_ORTHOPHOTO).exists() or (path / ODM_POSES).exists():
        files = [f for f in files if not f.relative_to(path).parts[0].startswith(ODM_PRODUCTS)]
        files += filter(Path.exists, [path / ODM_ORTHOPHOTO])
    photos = tuple(filter(is_photo, files))
    rasters = tuple(filter(is_raster, sorted(set(files) - set(photos))))
    # A project's own photos are sharper than the orthophoto that was made of them.
    if len(photos) > 2 or (photos and not rasters):
        sidecars = tuple(filter(is_sidecar, files))
        return Survey(name, path, "flight", main_camera_photos(photos), sidecars)
    return Survey(name, path, "orthomosaic", rasters) if rasters else None


def find_surveys(site: Site) -> list[Survey]:
    """List the surveys that are in the site's folder now, in order of name."""
    if not site.surveys.is_dir():
        raise InputError(f"{site.surveys} is not a folder. Name the one that holds the surveys.")
    children = sorted(path for path in site.surveys.iterdir() if not is_stray(Path(path.name)))
    surveys: dict[str, Survey] = {}
    for survey in filter(None, map(as_survey, children)):
        if twin := surveys.get(survey.name.casefold()):
            raise InputError(f"{twin.path} and {survey.path} have the same name. Rename one.")
        surveys[survey.name.casefold()] = survey
    return list(surveys.values())


def date_of(survey: Survey, site: Site) -> dt.date:
    """Return a survey's date: from the catalog, else from its name, else from its photos."""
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
