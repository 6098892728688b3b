"""Look a survey over before any heavy work: its files, its place and its pixel size."""

from crackgeo.catalog.surveys import Survey
from crackgeo.core.errors import InputError
from crackgeo.core.files import file_digest
from crackgeo.core.frames import utm_zone
from crackgeo.core.orthomosaic import natural_crs
from crackgeo.patches.tiled import imagery_files, open_rasters
from crackgeo.photogrammetry.photos import Photos
from crackgeo.pipeline.records import FileRecord

COARSEST_GSD_M = 0.1
FINEST_GSD_M = 0.0001


def file_records(survey: Survey, remembered: dict[str, FileRecord]) -> dict[str, FileRecord]:
    """Contents decide whether a survey changed, so copying or moving it changes nothing."""
    records = {}
    for path in survey.inputs():
        name = path.relative_to(survey.path.parent).as_posix()
        try:
            stat, old = path.stat(), remembered.get(name)
            if old is None or (old.size, old.modified_ns) != (stat.st_size, stat.st_mtime_ns):
                old = FileRecord(
                    size=stat.st_size, modified_ns=stat.st_mtime_ns, digest=file_digest(path)
                )
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check it, and run again."
            ) from error
        records[name] = old
    return records


def require_fine_enough(survey: Survey, gsd_m: float) -> None:
    if not FINEST_GSD_M <= gsd_m <= 1.02 * COARSEST_GSD_M:
        raise InputError(
            f"{survey.path} has {round(gsd_m * 1000, 2):g} mm pixels, and cracks need "
            f"{FINEST_GSD_M * 1000:g} to {COARSEST_GSD_M * 1000:g} mm. Export it at full "
            "resolution, and check its units."
        )


def own_crs(survey: Survey) -> str:
    """The frame that this survey would give a site. Fails for one that cannot be processed."""
    if survey.kind == "flight":
        return utm_zone(*Photos.of(survey).lon_lat())
    crs = natural_crs(imagery_files(survey)[0])
    require_fine_enough(survey, open_rasters(survey, crs).grid.gsd_m)
    return crs
