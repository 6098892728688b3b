import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import crackgeo

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deployments/*.md")]


@pytest.mark.parametrize("name", sorted(set(crackgeo.__all__) - {"__version__"}))
def test_each_public_name_exists_and_is_documented(name):
    assert inspect.getdoc(getattr(crackgeo, name))
    assert re.search(rf"`(crackgeo\.)?{name}\b", (ROOT / "docs/api.md").read_text("utf-8"))
    assert callable(getattr(crackgeo, name))  # and is not hidden by a subpackage of that name
    assert name in dir(crackgeo)


def test_every_lazy_name_is_in_all_and_an_unknown_one_is_an_attribute_error():
    assert {name for names in crackgeo._API.values() for name in names} <= set(crackgeo.__all__)
    assert not hasattr(crackgeo, "open_sight")


def test_the_command_line_starts_without_the_heavy_libraries():
    code = "import sys, crackgeo_flows.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "prefect", "torch"} & set(loaded)


def test_the_changelog_starts_with_this_version():
    first = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
    assert first == crackgeo.__version__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_each_link_in_the_manual_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"
