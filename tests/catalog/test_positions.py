"""Sidecars are applied to the photos that they mean, and checked against the photos' own GPS."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from crackgeo.catalog.photo_tags import Tags
from crackgeo.catalog.positions import apply_sidecars, photo_index
from crackgeo.catalog.sidecars import read_control
from crackgeo.catalog.surveys import as_survey
from crackgeo.core.errors import InputError
from crackgeo.photogrammetry.photos import Photos

HERE = (16.4759, 47.6437)  # 610855 east and 5277740 north in zone 33


def applied(folder, sidecar, text, *names):
    (folder / sidecar).write_text(text, encoding="utf-8")
    photos = [Tags(folder / name, "", (4, 3), None, HERE, 9.0, None, None) for name in names]
    return apply_sidecars(photos, (folder / sidecar,))


@pytest.mark.parametrize(
    "name",
    [
        "DJI_0020.JPG",
        "DJI_20240316112038_0020_V.JPG",
        "DJI_20240316112038_0020_V_航点21.JPG",
        "site 4 DJI_0020 (2).JPG",
        "100_0007_0020.JPG",
        "MAX_0020.JPG",
    ],
)
def test_a_photos_index_is_not_its_waypoints_number(name):
    assert photo_index(Path(name)) == 20


def test_photos_of_one_name_on_two_cards_are_told_apart_by_their_folders(tmp_path):
    text = "EPSG:4326\nD:\\job\\101MEDIA\\a.jpg 16.476 47.644\n100MEDIA/A.JPG 16.475 47.643 7\n"
    first, second = applied(tmp_path, "geo.txt", text, "100MEDIA/a.JPG", "101MEDIA/a.JPG").tagged
    assert (first.lon_lat, first.altitude_m) == ((16.475, 47.643), 7)
    assert (second.lon_lat, second.altitude_m) == ((16.476, 47.644), 9)


def test_a_row_may_name_a_folder_that_the_photo_has_left_and_use_either_unicode_form(tmp_path):
    text = "EPSG:4326\nimages/co\u0302te.jpg 16.476 47.644\ndeleted.jpg 16.4 47.6\n"
    positions = applied(tmp_path, "geo.txt", text, "c\u00f4te.jpg")
    assert (positions.tagged[0].lon_lat, positions.remarks) == ((16.476, 47.644), ())


@pytest.mark.parametrize(
    ("row", "remark"),
    [
        ("z.jpg 610855 5277740", "not there, such as z.jpg"),
        ("a.jpg\t\t5277740\t52", "far from the rest, such as a.jpg"),
    ],
)
def test_a_row_that_cannot_be_used_is_named_and_its_photo_keeps_its_fix(tmp_path, row, remark):
    text = f"EPSG:32633\n{row}\nb.jpg 610860 5277740\nc.jpg 610865 5277740"
    positions = applied(tmp_path, "geo.txt", text, "a.jpg", "b.jpg", "c.jpg")
    assert remark in positions.remarks[0]
    assert [tags.lon_lat == HERE for tags in positions.tagged] == [True, False, False]


def test_a_geo_txt_of_other_photos_is_named(tmp_path):
    (remark,) = applied(tmp_path, "geo.txt", "EPSG:4326\nb.jpg 16.476 47.644\n", "a.jpg").remarks
    assert "names none of the photos" in remark


@pytest.mark.parametrize(
    ("sidecar", "text", "cause"),
    [
        ("geo.txt", "EPSG:4326\na.jpg 16.476 47.644", "a.jpg, which is in 100 and 101"),
        ("geo.txt", "EPSG:4326\nb.jpg 16.476 47.644\nb.jpg 16.477 47.644", "two positions"),
        ("geo.txt", "EPSG:4326\nb.jpg 16.476 47.644 52,31", "line 2.*decimal points"),
        ("geo.txt", "EPSG:4326\nb.jpg 16.476 47.644 52 0 0 0 0,1 0,2", "line 2.*decimal points"),
        ("geo.txt", "EPSG:4326\nb.jpg 47.644 16.476", r"4,4\d\d.\d km.*longitude comes first"),
        ("gcp_list.txt", "EPSG:32633\n# a note\n#REF! 5277740 9 1 1 b.jpg", "line 3: expected"),
        ("gcp_list.txt", "EPSG:32634\n610855 5277740 9 1 1 b.jpg", r"450.\d km.*EPSG:32633"),
        ("gcp_list.txt", "EPSG:32633\n5277740 610855 9 1 1 b.jpg", "km from.*east or longitude"),
    ],
)
def test_a_sidecar_that_is_ambiguous_or_far_from_the_photos_is_refused(
    tmp_path, sidecar, text, cause
):
    with pytest.raises(InputError, match=f"{sidecar}.*{cause}"):
        applied(tmp_path, sidecar, text, "100/a.jpg", "101/a.jpg", "b.jpg")


def test_a_control_mark_goes_to_the_photo_in_the_folder_that_it_names(tmp_path):
    text = "EPSG:32633\n610855 5277740 9 10 20 101/a.jpg"
    (point,) = applied(tmp_path, "gcp_list.txt", text, "100/a.jpg", "101/a.jpg").control
    assert point.marks_px == {str(tmp_path / "101" / "a.jpg"): (10, 20)}


@pytest.mark.parametrize("height", ["0", "0.0", "NaN", "nan"])
def test_a_control_height_of_zero_or_nan_is_unknown(tmp_path, height):
    (tmp_path / "list").write_text(f"EPSG:32633\n610855 5277740 {height} 1 1 a.jpg")
    assert np.isnan(read_control(tmp_path / "list")[0].height_m)


def test_one_position_for_every_photo_is_refused_unless_control_places_them(tmp_path):
    names = [f"{number}.jpg" for number in range(4)]
    for name in names:
        PIL.Image.new("RGB", (8, 6)).save(tmp_path / name)
    (tmp_path / "geo.txt").write_text("EPSG:4326\n" + "".join(f"{n} 16.5 47.5 9\n" for n in names))
    with pytest.raises(InputError, match=r"same position.*geo\.txt"):
        Photos.of(as_survey(tmp_path))
    marks = "".join(f"16.500{number} 47.5 9 1 1 0.jpg\n" for number in range(3))
    (tmp_path / "gcp_list.txt").write_text(f"EPSG:4326\n{marks}")
    assert {tags.lon_lat for tags in Photos.of(as_survey(tmp_path)).tagged} == {None}
