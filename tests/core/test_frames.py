import pytest

from crackgeo.core.frames import utm_zone


@pytest.mark.parametrize(
    ("lon", "lat", "code"),
    [
        (113.99, 28, 32649),
        (114, 28, 32650),
        (-0.1, 0, 32630),
        (-70.6, -33.4, 32719),
        (180, 1, 32601),
        (15, 86, 32633),
        (166.7, -85, 32758),
    ],
)
def test_every_place_has_one_utm_zone_even_on_a_border_or_near_a_pole(lon, lat, code):
    assert utm_zone(lon, lat) == f"EPSG:{code}"
