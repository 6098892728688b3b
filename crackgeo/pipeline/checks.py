"""Find what is wrong with a site before any survey is processed."""

from collections.abc import Iterator

import pyproj

from crackgeo.catalog.drawings import LINES, POLYGONS, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey, date_of, find_surveys
from crackgeo.core.errors import InputError
from crackgeo.core.orthomosaic import crs_of, open_raster
from crackgeo.detect.runtime import Models
from crackgeo.pipeline import intake
from crackgeo.pipeline.records import SiteRecord
from crackgeo.pipeline.store import Store


def check_settings(site: Site, store: Store, record: SiteRecord) -> list[Survey]:
    """Returns the surveys that are there now and not excluded."""
    if store.folder.is_relative_to(site.surveys) or site.surveys.is_relative_to(store.folder):
        raise InputError(
            f"Results in {store.folder} would mix with the surveys. Choose another --output."
        )
    present = find_surveys(site)
    names = {survey.name for survey in present} | record.surveys.keys()
    if not names:
        raise InputError(
            f"{site.surveys} holds no surveys. Each is a GeoTIFF in it, or a subfolder of photos."
        )
    # A mistyped name would silently leave a bad survey in, or a wrong date on one.
    for name in {*site.exclude, *site.overrides, *filter(None, [site.reference])} - names:
        raise InputError(
            f"The catalog names a survey '{name}', but {site.surveys} has only: "
            f"{', '.join(sorted(names))}. Correct the name or remove it."
        )
    new_crs = site.crs and record.crs and pyproj.CRS(site.crs) != pyproj.CRS(record.crs)
    if new_crs or (site.reference and record.reference and site.reference != record.reference):
        raise InputError(
            f"The history in {store.folder} is in {record.crs}, fixed by {record.reference}. Keep "
            "that 'crs' and 'reference', or choose a new output folder to start again."
        )
    for path, kind in (
        (site.area, POLYGONS),
        (site.stable_ground, POLYGONS),
        (site.centreline, LINES),
    ):
        if path:
            read_drawing(path, kind, "EPSG:4326")
    if site.dem:
        with open_raster(site.dem) as dem:
            crs_of(dem)
    Models.find(site.surface, site.model, site.trust_model)
    return [survey for survey in present if survey.name not in site.exclude]


def check_surveys(site: Site, store: Store) -> Iterator[tuple[str, str, bool]]:
    """Each survey's name, a description or its fault, and whether it looks fit to process."""
    for survey in check_settings(site, store, store.load()):
        try:
            size = f" of {len(survey.files)} photos" if survey.kind == "flight" else ""
            yield (
                survey.name,
                f"{survey.kind}{size}, {intake.own_crs(survey)}, {date_of(survey, site)}",
                True,
            )
        except InputError as error:
            yield survey.name, str(error), False
