"""The catalog file, parsed strictly and once."""

import datetime as dt
import difflib
import math
import re
from collections import Counter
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


def beside_catalog(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def folder_name(name: str) -> str:
    if not name.strip(". ") or re.search(r'[<>:"/\\|?*\x00-\x1f]', name):
        raise ValueError("a site's name is also a folder's, so leave out < > : \" / \\ | ? *")
    if name.casefold() == "index.html":
        raise ValueError("that is the name of the page of all sites")
    return name


Location = Annotated[Path, AfterValidator(beside_catalog)]


class Strict(BaseModel, frozen=True):
    @model_validator(mode="before")
    @classmethod
    def known_keys_only(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            raise ValueError(f"expected indented 'key: value' lines, but found {entry!r}")
        for key in entry.keys() - cls.model_fields.keys():
            (nearest,) = difflib.get_close_matches(key.lower(), cls.model_fields, 1, cutoff=0)
            raise ValueError(f"unknown key '{key}'. Did you mean '{nearest}'?")
        return {key: value for key, value in entry.items() if value != ""}


class Override(Strict, frozen=True):
    date: dt.date

    @field_validator("date", mode="before")
    @classmethod
    def iso_only(cls, value: Any) -> Any:
        """Pydantic alone would read 20260620 as seconds since 1970."""
        try:
            return dt.date.fromisoformat(str(value))
        except ValueError:
            raise ValueError(f"write '{value}' as year-month-day, like 2026-06-20") from None


class Ltccd(Strict, frozen=True):
    delta: float = Field(
        default=0.4, gt=0, lt=1
    )  # the least overlap of two boxes that are one thing
    eta: float = Field(
        default=0.05, ge=0, lt=100
    )  # the least growth of the valley's area across a crack
    zeta_px: float = Field(default=1.0, gt=0, lt=100)  # the least widening. The paper's is 2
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

    @property
    def may_move(self) -> bool:
        return self.surface == "slope" or self.stable_ground is not None

    @property
    def severity_scheme(self) -> Severity | None:
        """No bands of width are in common use for slopes."""
        return self.severity or (SEVERITIES["road-asphalt"] if self.surface == "pavement" else None)

    @field_validator("severity", mode="before")
    @classmethod
    def by_name(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() not in SEVERITIES:
            raise ValueError(f"choose from {', '.join(SEVERITIES)}, or give your own bands")
        return SEVERITIES[value.lower()].model_dump() if isinstance(value, str) else value

    @field_validator("schedule")
    @classmethod
    def cron_line(cls, text: str | None) -> str | None:
        try:
            CronSim(text or "* * * * *", dt.datetime.now())
        except CronSimError:
            raise ValueError(
                f"'{text}' is not a cron line. For 2:00 each night, write \"0 2 * * *\""
            ) from None
        return text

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
    output: Location = Field(Path("output"), validate_default=True)
    sites: dict[Annotated[str, AfterValidator(folder_name)], Site] = Field(min_length=1)

    @model_validator(mode="after")
    def separate_folders(self) -> "Catalog":
        for name, count in Counter(name.casefold() for name in self.sites).items():
            if count > 1:
                raise ValueError(f"two sites named '{name}' would share a folder. Rename one")
        return self

    def chosen(self, names: list[str]) -> dict[str, Site]:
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
    """`source` is a catalog file, or one site's folder of surveys."""
    if source.is_dir():
        site = {"surveys": source, "surface": surface or "pavement"}
        return validated({"sites": {source.resolve().name: site}}, source, Path())
    if not source.is_file():
        raise InputError(f"{source} does not exist. Name a catalog, or a site's folder of surveys.")
    if surface:
        raise InputError(f"{source} sets each site's surface. Leave out --surface.")
    try:
        with source.open("rb") as file:
            return validated(yaml.load(file, TextLoader), source, source.parent)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}: {error.problem}. Write YAML with plain spaces, not tabs or "
            "the no-break spaces that pasted text can hold."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not UTF-8 text. Save the catalog as UTF-8.") from None


def validated(entries: Any, source: Path, folder: Path) -> Catalog:
    try:
        return Catalog.model_validate(entries, context={"folder": folder})
    except ValidationError as error:
        fault = error.errors()[0]
        place = " > ".join(str(step) for step in fault["loc"] if step != "[key]") or "top level"
        message = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{source}, at {place}: {message}") from None
