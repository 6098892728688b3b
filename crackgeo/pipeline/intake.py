"""Look a survey over before any heavy work: its files, its place and its pixel size."""

from pathlib import PurePosixPath
from typing import Literal

from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import PHOTO_SUFFIXES, RASTER_SUFFIXES, Survey, date_of
from crackgeo.core.errors import InputError
from crackgeo.core.files import require_utf8_name
from crackgeo.core.frames import utm_zone
from crackgeo.core.orthomosaic import natural_crs, open_raster
from crackgeo.patches.tiled import imagery_files, open_rasters
from crackgeo.photogrammetry.photos import Photos
from crackgeo.pipeline.artifacts import FileRecord
from crackgeo.pipeline.records import Delivery

COARSEST_GSD_M = 0.1
FINEST_GSD_M = 0.0001
MIN_REFERENCE_PX = 128  # the side of the smallest square on which enough tie points can be found

FileState = Literal["unchanged", "partly archived", "corrected"]


def read_delivery(survey: Survey, site: Site, remembered: Delivery | None) -> Delivery:
    """Date a survey and digest its files. Contents count, so copying a survey changes nothing."""
    files = {}
    for path in survey.inputs():
        require_utf8_name(path)
        name = path.relative_to(survey.path.parent).as_posix()
        try:
            files[name] = FileRecord.of(path, remembered.files.get(name) if remembered else None)
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check it, and run again."
            ) from error
    return Delivery(name=survey.name, date=date_of(survey, site), files=files)


def removed_files(now: Delivery, before: Delivery) -> list[str]:
    present = set(now.contents)
    return [name for name, file in before.files.items() if file.digest not in present]


def compare_files(now: Delivery, before: Delivery) -> FileState:
    """Missing images mean that archiving has begun. A sidecar removed alone is a correction."""
    if not set(now.contents) <= set(before.contents):
        return "corrected"
    removed = {PurePosixPath(name).suffix.lower() for name in removed_files(now, before)}
    if removed & {*PHOTO_SUFFIXES, *RASTER_SUFFIXES, ".png"}:
        return "partly archived"
    return "corrected" if removed else "unchanged"


def require_fine_enough(survey: Survey, gsd_m: float) -> None:
    if not FINEST_GSD_M <= gsd_m <= 1.02 * COARSEST_GSD_M:
        raise InputError(
            f"{survey.path} has {round(gsd_m * 1000, 2):g} mm pixels, and cracks need "
            f"{FINEST_GSD_M * 1000:g} to {COARSEST_GSD_M * 1000:g} mm. Export it at full "
            "resolution, and check its units."
        )


def require_usable_raster(survey: Survey, crs: str) -> None:
    """Refuse a raster that no other could be aligned to. As the reference, it would fail them."""
    source = open_rasters(survey, crs)
    require_fine_enough(survey, source.grid.gsd_m)
    side_px = source.footprint.area**0.5 / source.grid.gsd_m
    if 0 < side_px < MIN_REFERENCE_PX:
        raise InputError(
            f"{survey.path} is only about {side_px:.0f} pixels across, which is too small to "
            "compare. Put the full orthomosaic there."
        )
    with open_raster(imagery_files(survey)[0]) as raster:
        if raster.count == 1 and raster.dtypes[0].startswith(("float", "int")):
            raise InputError(
                f"{survey.path} has one band of {raster.dtypes[0]}, so it is taken for an "
                "elevation model. Put the orthomosaic there, as 8-bit or 16-bit imagery."
            )


def own_crs(survey: Survey) -> str:
    """Return the CRS that this survey would give a site, or refuse one that cannot be processed."""
    if survey.kind == "flight":
        return utm_zone(*Photos.of(survey).lon_lat())
    crs = natural_crs(imagery_files(survey)[0])
    require_usable_raster(survey, crs)
    return crs
