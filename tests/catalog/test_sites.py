import datetime as dt
import os
from pathlib import Path

import pytest

from crackgeo.catalog.sites import load_catalog
from crackgeo.core.errors import InputError

CLEAN = """\
sites:
  Côte 7:
    surveys: data/côte
    exclude: [2026-04-11, 010]
    overrides: {storm: {date: 2026-06-20}}
    resurfaced: [2026-07-01]
"""


def saved(folder, text, encoding="utf-8"):
    (folder / "catalog.yaml").write_bytes(text.encode(encoding))
    return folder / "catalog.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_catalog_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    catalog = load_catalog(saved(tmp_path, CLEAN.replace("\n", newline), encoding))
    site = catalog.sites["Côte 7"]
    assert catalog.output == tmp_path / "output"
    assert site.surveys == tmp_path / "data" / "côte"
    assert site.exclude == ["2026-04-11", "010"]
    assert site.overrides["storm"].date == dt.date(2026, 6, 20)
    assert site.resurfaced == [dt.date(2026, 7, 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sites:\n  a:\n    surveys: x\n    centerline: y", "Did you mean 'centreline'"),
        ("sites:\n  a:\n\tsurveys: x", "line 3.*not tabs"),
        ("sites:\n  a: {surveys: x}\n  a: {surveys: y}", "line 3: 'a' is given twice"),
        ("sites:\n  a: {surveys: x}\n  A: {surveys: y}", "share a folder"),
        ("sites:\n  ../up: {surveys: x}", "also a folder's"),
        ("sites:\n  a: {surveys: x, crs: 'EPSG:4326'}", "not a map projection in metres"),
        ("sites:\n  a: {surveys: x, surface: roof}", "'pavement' or 'slope'"),
        ("sites:\n  a: {surveys: x, overrides: {b: {date: 01/02/2026}}}", "year-month-day"),
        ("sites:\n  a: {surface: slope}", "a > surveys"),
        ("", "key: value"),
        ("sites:\n  a: {surveys: x, title: y}", "'title'. Choose from: surveys, surface"),
        ("sites:\n  a: {surveys: x, schedule: '0 0 2 * * *'}", "five fields"),
        ("sites:\n  a: {surveys: x, schedule: nightly}", "five fields"),
        ("sites:\n  a: {surveys: x, resurfaced: [1/7/2026]}", "year-month-day"),
        pytest.param("sites: " + "[" * 5000 + "]" * 5000, "nested too deeply", id="brackets"),
        pytest.param(
            "sites:\n  a: {surveys: ~no-such-user/x}",
            "unknown user's home",
            marks=pytest.mark.skipif(os.name == "nt", reason="Windows guesses any user's home"),
        ),
    ],
)
def test_a_bad_catalog_gets_a_message_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"catalog.yaml.*{cause}"):
        load_catalog(saved(tmp_path, text))


def test_a_legacy_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        load_catalog(saved(tmp_path, CLEAN, "cp1252"))


def test_a_folder_is_a_site_of_its_own_name(tmp_path):
    (site,) = load_catalog(tmp_path, "slope").chosen([tmp_path.name]).values()
    assert (site.surveys, site.surface) == (tmp_path, "slope")


def test_the_shipped_catalog_is_valid_with_its_examples_switched_on(tmp_path):
    shipped = Path(__file__).parents[2] / "data_catalog.yaml"
    assert load_catalog(shipped).sites["demo-road"].surveys == shipped.parent / "demo" / "surveys"
    examples = shipped.read_text().replace("    # Everything below is optional.", "")
    site = load_catalog(saved(tmp_path, examples.replace("\n    # ", "\n    "))).sites["demo-road"]
    assert None not in site.model_dump().values()
