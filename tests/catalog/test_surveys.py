import datetime as dt

import pytest

from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey, date_of, find_surveys
from crackgeo.core.errors import InputError


def site_with(folder, *names, **settings):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return Site(surveys=folder, **settings)


def test_surveys_are_told_from_stray_files(tmp_path):
    site = site_with(
        tmp_path,
        *("a.TIF", "a.TIF.aux.xml", "a.TIF.ovr", "._a.TIF", "Thumbs.db", "notes.txt", "sketch.jpg"),
        *("b/100MEDIA/1.JPG", "b/101MEDIA/1.JPG", "b/101MEDIA/._1.JPG", "b/log.txt"),
        *("c/odm_orthophoto/odm_orthophoto.tif", "c/odm_dem/dsm.tif", "reports/may.pdf"),
    )
    found = [(survey.name, survey.kind, len(survey.files)) for survey in find_surveys(site)]
    assert found == [("a", "orthomosaic", 1), ("b", "flight", 2), ("c", "orthomosaic", 1)]


def test_two_surveys_cannot_share_a_name(tmp_path):
    with pytest.raises(InputError, match="same name"):
        find_surveys(site_with(tmp_path, "may.tif", "may/1.jpg"))


@pytest.mark.parametrize(
    "name", ["2026-03-02", "20260302", "north_2026_03_02b", "99999999 2026.03.02"]
)
def test_a_date_is_read_from_the_name(tmp_path, name):
    assert date_of(Survey(name, tmp_path, "orthomosaic", ()), site_with(tmp_path)) == dt.date(
        2026, 3, 2
    )


def test_the_catalog_overrules_the_name(tmp_path):
    site = site_with(tmp_path, overrides={"2026-03-02": {"date": "2026-03-05"}})
    assert date_of(Survey("2026-03-02", tmp_path, "orthomosaic", ()), site) == dt.date(2026, 3, 5)


def test_an_ambiguous_date_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="has no date"):
        date_of(Survey("02-03-2026", tmp_path, "orthomosaic", ()), site_with(tmp_path))
