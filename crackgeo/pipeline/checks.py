"""Find what is wrong with a site before any survey is processed."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyproj

from crackgeo.catalog.drawings import LINES, POLYGONS, read_drawing
from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey, date_of, find_surveys
from crackgeo.core.errors import InputError
from crackgeo.core.files import require_utf8_name
from crackgeo.core.orthomosaic import crs_of, open_raster
from crackgeo.detect.runtime import Models
from crackgeo.pipeline import intake
from crackgeo.pipeline.records import FORMAT, SiteRecord
from crackgeo.pipeline.steps import explain
from crackgeo.pipeline.store import Store


@dataclass(frozen=True)
class Finding:
    """What `check` says of one survey, or of the site as a whole."""

    subject: str
    message: str
    ok: bool

    def __str__(self) -> str:
        return f"{'ok  ' if self.ok else 'FAIL'} {self.subject}: {self.message}"


def with_remembered_surface(site: Site, record: SiteRecord) -> Site:
    """A site that names no surface keeps the one that it was last run with."""
    if record.surface and "surface" not in site.model_fields_set:
        return site.model_copy(update={"surface": record.surface})
    return site


def require_model(site: Site) -> None:
    if site.model and not site.model.exists():
        raise InputError(f"The model {site.model} does not exist. Check its path.")
    Models.find(site.surface, site.model, site.trust_model)


def require_same_frame(site: Site, store: Store, record: SiteRecord) -> None:
    new_crs = site.crs and record.crs and pyproj.CRS(site.crs) != pyproj.CRS(record.crs)
    if new_crs or (site.reference and record.reference and site.reference != record.reference):
        raise InputError(
            f"The history in {store.folder} is in {record.crs}, fixed by {record.reference}. Keep "
            "that 'crs' and 'reference', or move it with 'crackgeo backfill --redo frame'."
        )


def check_settings(site: Site, store: Store, record: SiteRecord) -> list[Survey]:
    """Refuse a faulty catalog entry, and return the surveys that are there and not excluded."""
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
    if unknown := {*site.exclude, *site.overrides, *filter(None, [site.reference])} - names:
        raise InputError(
            f"The catalog names a survey '{min(unknown)}', but {site.surveys} has only: "
            f"{', '.join(sorted(names))}. Correct the name or remove it."
        )
    drawings = (site.area, POLYGONS), (site.stable_ground, POLYGONS), (site.centreline, LINES)
    for path, kind in drawings:
        if path:
            read_drawing(path, kind, "EPSG:4326")
    if site.dem:
        with open_raster(site.dem) as dem:
            crs_of(dem)
    require_model(site)
    return [survey for survey in present if survey.name not in site.exclude]


def check_site(site: Site, store: Store) -> Iterator[Finding]:
    """Describe each survey or its fault, and name any damaged stored file. It writes nothing."""
    try:
        record = store.load()
        site = with_remembered_surface(site, record)
        surveys = check_settings(site, store, record)
        require_same_frame(site, store, record)
    except InputError as error:
        yield Finding("site", explain(error), ok=False)
        return
    for survey in surveys:
        try:
            for path in survey.inputs():
                require_utf8_name(path)
            size = f" of {len(survey.files)} photos" if survey.kind == "flight" else ""
            text = f"{survey.kind}{size}, {intake.own_crs(survey)}, {date_of(survey, site)}"
        except Exception as error:
            yield Finding(survey.name, explain(error), ok=False)
        else:
            yield Finding(survey.name, text, ok=True)
    for artifact in record.artifacts() if record.format == FORMAT else ():
        for path in store.artifacts.damaged_files(artifact, refresh=False)[:1]:
            text = f"{path} is missing or damaged. Restore it, or run the site to remake it."
            yield Finding("site", text, ok=False)
