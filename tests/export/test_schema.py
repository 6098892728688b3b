from pathlib import Path

import pytest

from crackgeo.export.rendering import format_title
from crackgeo.export.schema import DATE, FIELDS, FLAG, LAYERS, REAL, TEXT
from crackgeo.export.styles import LAYER_STYLES

MANUAL = (Path(__file__).parents[2] / "docs/results.md").read_text("utf-8").splitlines()
TYPE_NAMES = {TEXT: "text", REAL: "number", DATE: "date", FLAG: "boolean"}


def test_the_manual_defines_every_field_as_the_schema_does():
    rows = [
        f"| `{f.name}` | {TYPE_NAMES[f.dtype]} | {f.unit} | {f.meaning} |" for f in FIELDS.values()
    ]
    missing = [row for row in rows if row not in MANUAL]
    assert not missing, "\n".join(["Put these rows in docs/results.md:", *missing])


@pytest.mark.parametrize("name", LAYERS)
def test_the_manual_lists_each_layer_with_its_fields(name):
    fields = ", ".join(f"`{field}`" for field in LAYERS[name].field_names)
    assert any(
        row.startswith(f"| `{name}` |") and row.endswith(f"| {fields} |") for row in MANUAL
    ), f"The row for `{name}` in docs/results.md should end with: {fields}"


def test_every_field_is_in_a_layer_and_every_layer_has_a_style():
    assert {field for layer in LAYERS.values() for field in layer.field_names} == set(FIELDS)
    assert set(LAYER_STYLES) == set(LAYERS)


def test_a_heading_takes_its_unit_from_the_name():
    names = ["growth_mm_per_day", "area_m2", "gsd_mm", "new_cracks"]
    titles = ["Growth (mm/day)", "Area (m²)", "Pixel size (mm)", "New cracks"]
    assert [format_title(name) for name in names] == titles
