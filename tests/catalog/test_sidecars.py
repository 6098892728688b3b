import datetime as dt
from contextlib import suppress

import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import Base

from crackgeo.catalog.photo_tags import Tags, read_tags
from crackgeo.catalog.positions import apply_sidecars
from crackgeo.catalog.sidecars import read_control
from crackgeo.core.errors import InputError
from crackgeo.core.photo_files import read_upright
from crackgeo.ml.simulation.surveys import make_tags

MRK = "7\t2962.2\t[2211]\t 3,N\t 0,E\t 75,V\t47.64368,Lat\t16.47592,Lon\t512.998,Ellh\t0.03, 0.01, 0.05\t50,Q\n"  # noqa: E501
GEO = "EPSG:4326\nmy photo_0007.JPG 16.476 47.644 300 0 0 0 0.1 0.2\n"
CONTROL = "WGS84 UTM 33N\n610855 5277740 12.5 100.5 200 my photo_0007.JPG gcp 1\n"


def photo(folder, lon_lat=(16.4759, 47.6437)):
    return Tags(folder / "my photo_0007.jpg", "", (4, 3), None, lon_lat, 9.0, None, None)


@pytest.mark.parametrize("seed", range(8))
def test_a_control_list_reads_the_same_however_it_was_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [(*rng.uniform(1, 60, 3).round(6), *rng.uniform(0, 4000, 2).round(2)) for _ in range(5)]
    gap, end = rng.choice([" ", "\t", "  \t"]), rng.choice(["\n", "\r\n", " \r\n\r\n"])
    lines = ["# é", "EPSG:4326", *(gap.join([*map(str, row), "Côté 1.JPG"]) for row in rows)]
    (tmp_path / "a").write_bytes((rng.choice(["", "\ufeff"]) + end.join(lines)).encode())
    read = [
        (*p.lon_lat, p.height_m, *p.marks_px["Côté 1.JPG"]) for p in read_control(tmp_path / "a")
    ]
    assert np.array(read) == pytest.approx(np.array(rows))


def test_each_sidecar_gives_its_place(tmp_path):
    for name, text in ("a.MRK", MRK), ("geo.txt", GEO), ("gcp_list.txt", CONTROL):
        (tmp_path / name).write_text(text)
    (tags,) = apply_sidecars([photo(tmp_path)], (tmp_path / "a.MRK",)).tagged
    assert (tags.lon_lat, tags.altitude_m) == ((16.47592, 47.64368), 512.998)
    assert tags.error_m == (0.03, 0.05)
    positions = apply_sidecars([photo(tmp_path)], tuple(sorted(tmp_path.iterdir())))
    (tags,), (point,) = positions.tagged, positions.control
    assert (*tags.lon_lat, tags.altitude_m, *tags.error_m) == (16.476, 47.644, 300, 0.1, 0.2)
    assert (*point.lon_lat, point.height_m) == pytest.approx((16.4759, 47.6437, 12.5), abs=1e-3)
    far = photo(tmp_path, (16.48, 47.64))
    assert apply_sidecars([far], (tmp_path / "a.MRK",)).tagged == [far]


@pytest.mark.parametrize(
    ("name", "text"), [("a.mrk", MRK), ("geo.txt", GEO), ("gcp_list.txt", CONTROL)]
)
def test_a_damaged_sidecar_is_read_or_refused_but_never_crashes(tmp_path, name, text):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        damaged = bytearray(text.encode()[: rng.integers(1, 2 * len(text))])
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        (tmp_path / name).write_bytes(damaged)
        try:
            apply_sidecars([photo(tmp_path)], (tmp_path / name,))
        except InputError as error:
            refused += name in str(error)
    assert refused > 20
    with (tmp_path / name).open("wb") as huge:
        huge.truncate(10**9)
    with pytest.raises(InputError, match="over 20 MB"):
        apply_sidecars([], (tmp_path / name,))


def test_damaged_tags_are_read_or_refused_but_never_crash(tmp_path):
    exif, xmp = make_tags(np.array([650_000, 3_120_000, 50.0]), 0, dt.datetime(2026, 1, 1))
    exif[Base.Orientation] = 6
    PIL.Image.new("RGB", (8, 6)).save(path := tmp_path / "a.jpg", exif=exif, xmp=xmp)
    whole, rng, read = path.read_bytes(), np.random.default_rng(0), []
    for most in [6, 256] * 250:  # small numbers are the tags' types and counts
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(20, 700, 3)] = rng.integers(most, size=3)
        path.write_bytes(damaged)
        with suppress(InputError):
            read.append(read_tags(path))
        with suppress(InputError):
            assert read_upright(path).ndim == 3
    assert len(read) > 330
    assert all(one.focal_px is None or one.focal_px > 0 for one in read)


def test_a_calibration_is_scaled_to_a_resized_photo(tmp_path):
    xmp = (
        b'<d dji:CalibratedOpticalCenterX="2000.0" dji:DewarpFlag="0" dji:RtkStdLon="0.03" '
        b'dji:RtkStdHgt="0.06" dji:DewarpData=" 2018-09-07;3000,3010,-10,20,-0.2,0.1,0,0,-0.03"/>'
    )
    PIL.Image.new("RGB", (400, 300)).save(tmp_path / "a.jpg", xmp=xmp)
    tags = read_tags(tmp_path / "a.jpg")
    assert tags.calibration == pytest.approx((300, 301, 199, 152, -0.2, 0.1, 0, 0, -0.03))
    assert tags.error_m == (0.03, 0.06)
