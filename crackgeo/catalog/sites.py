"""Parse the catalog file, strictly and once. docs/catalog.md describes each key."""

import datetime as dt
import difflib
import math
import re
import reprlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import pyproj
import yaml
from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crackgeo.core.errors import InputError

Surface = Literal["pavement", "slope"]

CRON_FIELDS = 5
NEAR_KEY = 0.6  # the least likeness, from 0 to 1, at which a valid key is suggested


def beside_catalog(path: Path, info: ValidationInfo) -> Path:
    """Make a path absolute, counting from the catalog's folder."""
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        return (folder / path.expanduser()).resolve()
    except RuntimeError:
        raise ValueError(
            f"'{path}' names an unknown user's home, or a link to itself. Write the path in full"
        ) from None


def iso_date(value: Any) -> dt.date:
    """Parse year-month-day. Pydantic alone would read 20260620 as seconds since 1970."""
    try:
        return dt.date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(
            f"write {reprlib.repr(value)} as year-month-day, like 2026-06-20"
        ) from None


def folder_name(name: str) -> str:
    """Refuse a site's name that could not be its folder's on every system."""
    if not name.strip(". ") or re.search(r'[<>:"/\\|?*\x00-\x1f]', name):
        raise ValueError("a site's name is also a folder's, so leave out < > : \" / \\ | ? *")
    if name.casefold() == "index.html":
        raise ValueError("that is the name of the page of all sites")
    return name


Location = Annotated[Path, AfterValidator(beside_catalog)]
Date = Annotated[dt.date, BeforeValidator(iso_date)]


class Strict(BaseModel, frozen=True):
    """An entry of the catalog. It refuses unknown keys, and takes an empty value as absent."""

    @model_validator(mode="before")
    @classmethod
    def known_keys_only(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            raise ValueError(
                f"expected indented 'key: value' lines, but found {reprlib.repr(entry)}"
            )
        for key in entry:
            if key in cls.model_fields:
                continue
            near = difflib.get_close_matches(key.lower(), cls.model_fields, 1, NEAR_KEY)
            if near:
                raise ValueError(f"unknown key '{key}'. Did you mean '{near[0]}'?")
            raise ValueError(f"unknown key '{key}'. Choose from: {', '.join(cls.model_fields)}")
        return {key: value for key, value in entry.items() if value != ""}


class Override(Strict, frozen=True):
    """What the catalog says about one survey, in place of what its files do."""

    date: Date


class Ltccd(Strict, frozen=True):
    """The thresholds of the published long-term crack change detection (LTCCD) method."""

    # The least overlap at which two boxes are one thing.
    delta: float = Field(default=0.4, gt=0, lt=1)
    # The least share by which a widening adds to the dark area across a crack.
    eta: float = Field(default=0.05, ge=0, lt=100)
    # The least widening. The paper's is 2.
    zeta_px: float = Field(default=1.0, gt=0, lt=100)
    # Whether to lean widths towards those that the last survey predicts.
    pde: bool = False


class Severity(Strict, frozen=True):
    """The widths above which a crack is of medium and of high severity."""

    name: str
    medium_mm: float = Field(gt=0, allow_inf_nan=False)
    high_mm: float = math.inf

    @model_validator(mode="after")
    def in_order(self) -> "Severity":
        if not self.high_mm > self.medium_mm:
            raise ValueError("high_mm must be more than medium_mm")
        return self


SEVERITIES = {
    scheme.name: scheme
    for scheme in (
        Severity(name="road-asphalt", medium_mm=10, high_mm=75),
        Severity(name="road-concrete", medium_mm=13, high_mm=50),
        Severity(name="airfield-asphalt", medium_mm=6),
        Severity(name="airfield-concrete", medium_mm=3, high_mm=25),
    )
}


class Site(Strict, frozen=True):
    """One site's folder of surveys, and its settings."""

    surveys: Location
    surface: Annotated[Surface, BeforeValidator(lambda text: str(text).lower())] = "pavement"
    schedule: str | None = None
    overdue_days: int | None = Field(None, ge=1, le=10_000)
    crs: str | None = None
    dem: Location | None = None
    area: Location | None = None
    stable_ground: Location | None = None
    centreline: Location | None = None
    section_m: float = Field(100, ge=1, allow_inf_nan=False)
    severity: Severity | None = None
    ltccd: Ltccd = Ltccd()
    model: Location | None = None
    trust_model: bool = False
    reference: str | None = None
    exclude: list[str] = []
    overrides: dict[str, Override] = {}
    resurfaced: list[Date] = []

    @property
    def may_move(self) -> bool:
        """Whether some of the ground may slide between surveys."""
        return self.surface == "slope" or self.stable_ground is not None

    @property
    def severity_scheme(self) -> Severity | None:
        """The bands of width that apply. A slope has none by default, as none are in common use."""
        return self.severity or (SEVERITIES["road-asphalt"] if self.surface == "pavement" else None)

    @field_validator("severity", mode="before")
    @classmethod
    def by_name(cls, value: Any) -> Any:
        """Replace the name of a built-in scheme by its bands."""
        if isinstance(value, str) and value.lower() not in SEVERITIES:
            raise ValueError(f"choose from {', '.join(SEVERITIES)}, or give your own bands")
        return SEVERITIES[value.lower()].model_dump() if isinstance(value, str) else value

    @field_validator("schedule")
    @classmethod
    def cron_line(cls, text: str | None) -> str | None:
        """Accept five fields only. Schedulers disagree on whether a sixth comes first or last."""
        if text is None:
            return None
        with suppress(CronSimError):
            CronSim(text, dt.datetime.now())
            if len(text.split()) == CRON_FIELDS:
                return text
        raise ValueError(
            f"'{text}' is not a cron line of five fields: minute, hour, day, month and weekday. "
            'For 2:00 each night, write "0 2 * * *"'
        )

    @field_validator("crs")
    @classmethod
    def in_metres(cls, text: str | None) -> str | None:
        try:
            if text is None or pyproj.CRS(text).axis_info[0].unit_name == "metre":
                return text
        except pyproj.exceptions.CRSError:
            pass
        raise ValueError(f"'{text}' is not a map projection in metres, such as EPSG:32649")


class Catalog(Strict, frozen=True):
    """The sites by name, and the folder that their results go in."""

    output: Location = Field(Path("output"), validate_default=True)
    sites: dict[Annotated[str, AfterValidator(folder_name)], Site] = Field(min_length=1)

    @model_validator(mode="after")
    def separate_folders(self) -> "Catalog":
        for name, count in Counter(name.casefold() for name in self.sites).items():
            if count > 1:
                raise ValueError(f"two sites named '{name}' would share a folder. Rename one")
        return self

    def chosen(self, names: list[str]) -> dict[str, Site]:
        """Return the sites of these names, or all of them if no name is given."""
        for name in set(names) - self.sites.keys():
            raise InputError(f"There is no site '{name}'. Choose from: {', '.join(self.sites)}.")
        return {name: self.sites[name] for name in names or self.sites}


class TextLoader(yaml.BaseLoader):
    """Keeps names like 2026-03-02, 010 and no as text, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if key.value in keys[:number]:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def load_catalog(source: Path, surface: Surface | None = None) -> Catalog:
    """Load a catalog file, or make a catalog of one site from its folder of surveys.

    `surface` applies only to a folder. Any fault raises an `InputError` that says where it is.
    """
    if source.is_dir():
        site = {"surveys": source, "surface": surface or "pavement"}
        return validate_catalog({"sites": {source.resolve().name: site}}, source, Path())
    if not source.is_file():
        raise InputError(f"{source} does not exist. Name a catalog, or a site's folder of surveys.")
    if surface:
        raise InputError(f"{source} sets each site's surface. Leave out --surface.")
    try:
        with source.open("rb") as file:
            return validate_catalog(yaml.load(file, TextLoader), source, source.parent)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}: {error.problem}. Write YAML with plain spaces, not tabs or "
            "the no-break spaces that pasted text can hold."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not UTF-8 text. Save the catalog as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply to be a catalog.") from None
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error


def validate_catalog(entries: Any, source: Path, folder: Path) -> Catalog:
    """Build the catalog from parsed YAML, whose relative paths start at `folder`."""
    try:
        return Catalog.model_validate(entries, context={"folder": folder})
    except ValidationError as error:
        fault = error.errors()[0]
        place = " > ".join(str(step) for step in fault["loc"] if step != "[key]") or "top level"
        message = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{source}, at {place}: {message}") from None
