import datetime as dt
import os
import time
from types import SimpleNamespace

import pytest

from crackgeo.catalog.sites import Site
from crackgeo.catalog.surveys import Survey, date_of, find_surveys
from crackgeo.core.errors import InputError
from crackgeo.patches.tiled import open_rasters
from crackgeo.photogrammetry.photos import Photos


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


@pytest.mark.parametrize(
    ("cameras", "used"),
    [
        (["D.JPG", "MS_G.TIF", "MS_NIR.TIF", "F.JPG"], "D.JPG"),
        (["W.JPG", "T.JPG", "Z.JPG", "S.JPG"], "W.JPG"),
        (["V_Stop 2.JPG", "T_Stop 2.JPG"], "V_Stop 2.JPG"),
        (["Z.JPG", "T.JPG"], "Z.JPG"),
        (["T.JPG"], "T.JPG"),
    ],
)
def test_only_one_camera_of_a_drone_with_several_is_used(tmp_path, cameras, used):
    stops = [f"DJI_20260302101500_000{index}_" for index in range(3)]
    names = [f"flight/{stop}{camera}" for stop in stops for camera in cameras]
    (survey,) = find_surveys(site_with(tmp_path, *names))
    assert [path.name for path in survey.files] == [stop + used for stop in stops]


def test_a_name_that_is_not_utf8_fails_its_own_survey_with_the_fix(tmp_path):
    try:
        latin = os.fsdecode(b"c\xf4te")
        names = f"{latin}.tif", f"{latin}.txt", f"b/{latin}.jpg", f"c/{latin}.tif", "d.tif"
        site = site_with(tmp_path, *names)
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    flight, tiles, raster, _ = surveys = find_surveys(site)
    assert [survey.name for survey in surveys] == ["b", "c", "c\ufffdte", "d"]
    for survey in (tiles, raster):
        with pytest.raises(InputError, match=r"c\ufffdte\.tif is not UTF-8"):
            open_rasters(survey, "EPSG:32649")
    with pytest.raises(InputError, match=r"c\ufffdte\.jpg is not UTF-8"):
        Photos.of(flight)


@pytest.mark.parametrize(
    ("ctime_ago_s", "mtime_ago_s", "quiet_s"),
    [
        pytest.param(5, 9000, 5, id="copied with its date kept"),
        pytest.param(9000, 5, 5, id="a long copy on Windows"),
        pytest.param(9000, -3600, 9000, id="a camera clock that is ahead"),
    ],
)
def test_a_survey_is_quiet_from_when_it_was_last_written(
    ctime_ago_s, mtime_ago_s, quiet_s, tmp_path
):
    stat = SimpleNamespace(st_ctime=time.time() - ctime_ago_s, st_mtime=time.time() - mtime_ago_s)
    survey = Survey("a", tmp_path, "flight", (SimpleNamespace(stat=lambda: stat),))
    assert survey.quiet_s() == pytest.approx(quiet_s, abs=60)
