"""Damage to a photo is told from a failed read, and from a bug in the code that reads it."""

import errno
import io

import numpy as np
import PIL.Image
import PIL.JpegImagePlugin
import pytest

from crackgeo.catalog.photo_tags import read_tags
from crackgeo.core.errors import InputError
from crackgeo.core.photo_files import open_photo, read_photo, read_upright
from crackgeo.photogrammetry.photos import read_previews


@pytest.fixture
def photo(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    PIL.Image.fromarray(noise).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


def fail_to_read(*_):
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize("step", ["_open", "load_read"])
@pytest.mark.parametrize("read", [read_upright, read_photo, lambda path: read_previews([path])])
def test_a_failed_read_is_not_damage(photo, monkeypatch, step, read):
    monkeypatch.setattr(PIL.JpegImagePlugin.JpegImageFile, step, fail_to_read)
    with pytest.raises(OSError, match="Input/output error"):
        read(photo)


def test_a_failed_read_shows_through_the_import_that_ultralytics_answers_it_with(
    photo, monkeypatch
):
    def patched_open(path):
        try:
            fail_to_read()
        except OSError:
            raise ModuleNotFoundError("pi_heif")  # noqa: B904

    monkeypatch.setattr(PIL.Image, "open", patched_open)
    with pytest.raises(OSError, match="Input/output error"):
        read_tags(photo)


def test_a_bug_of_ours_is_not_damage(photo):
    with pytest.raises(KeyError), open_photo(photo) as opened:
        opened.info["no such key"]


@pytest.mark.parametrize("kept_bytes", [0, 100, 1500])
@pytest.mark.parametrize("read", [read_upright, read_photo])
def test_a_photo_that_is_cut_short_is_damaged(photo, kept_bytes, read):
    photo.write_bytes(photo.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=r"a\.jpg is damaged"):
        read(photo)


def test_a_damaged_tiff_is_read_or_refused_but_never_crashes(tmp_path):
    PIL.Image.new("RGB", (8, 6)).save(whole := io.BytesIO(), "TIFF", tiffinfo={700: b"<x/>"})
    rng, path, refused = np.random.default_rng(0), tmp_path / "a.tif", 0
    for most in [13, 256] * 100:
        damaged = np.frombuffer(whole.getvalue(), np.uint8).copy()
        damaged[rng.integers(4, 150, 2)] = rng.integers(most, size=2)
        path.write_bytes(damaged)
        try:
            assert read_tags(path).size_px == read_photo(path).shape[1::-1]
        except InputError:
            refused += 1
    assert 20 < refused < 180
