"""Fill the templates. Everything is escaped, so that users' names and notes stay text."""

import re

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

UNITS = {"_mm_per_day": "mm/day", "_mm": "mm", "_m2": "m²", "_m": "m", "_deg": "°"}
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def alias(name: str) -> str:
    for suffix, unit in UNITS.items():
        if name.endswith(suffix):
            return f"{alias(name.removesuffix(suffix))} ({unit})"
    return name.replace("_", " ").capitalize().replace("Gsd", "Pixel size")


def number(value: float | None, places: int) -> str:
    return "" if value is None or pd.isna(value) else f"{value:z.{places}f}"


def day(value: object) -> str:
    return "" if pd.isna(value) else str(value)[:10]


def render(template: str, **values: object) -> str:
    return NOT_IN_XML.sub("", TEMPLATES.get_template(template).render(values))


TEMPLATES = Environment(
    loader=PackageLoader("crackgeo.export"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters |= {"alias": alias, "number": number, "day": day}
TEMPLATES.globals["verdicts"] = ("confirmed", "rejected", "sealed")
