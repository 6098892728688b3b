"""Fill the templates. Everything is escaped, so that users' names and notes stay text."""

import re

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from crackgeo.export.schema import REVIEW_VALUES, split_unit

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def format_title(name: str) -> str:
    """Turn a field's or a layer's name into a heading, such as `width_mm` into `Width (mm)`."""
    stem, unit = split_unit(name)
    title = stem.replace("_", " ").capitalize().replace("Gsd", "Pixel size")
    return f"{title} ({unit})" if unit else title


def format_number(value: float | None, places: int) -> str:
    """Round to that many decimal places. An unknown value gives an empty string."""
    return "" if value is None or pd.isna(value) else f"{value:z.{places}f}"


def format_day(value: object) -> str:
    """Write a date or a timestamp as YYYY-MM-DD. An unknown one gives an empty string."""
    return "" if pd.isna(value) else f"{pd.Timestamp(value):%Y-%m-%d}"


def render(template: str, **values: object) -> str:
    """Fill the named file of `templates/`, and drop the control characters that XML forbids."""
    return NOT_IN_XML.sub("", TEMPLATES.get_template(template).render(values))


TEMPLATES = Environment(
    loader=PackageLoader("crackgeo.export"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters |= {"alias": format_title, "number": format_number, "day": format_day}
TEMPLATES.globals["review_values"] = REVIEW_VALUES
