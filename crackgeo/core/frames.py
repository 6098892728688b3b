"""The map projection that a site is measured in."""

import math
from functools import cache

import pyproj
from pyproj.aoi import AreaOfInterest
from pyproj.database import query_utm_crs_info

from crackgeo.core.errors import InputError

MAX_SCALE_ERROR = 0.005
UTM_SOUTH_DEG, UTM_NORTH_DEG = -80, 84


@cache
def utm_zone_of_cell(west_deg: int, south_deg: int) -> str:
    """Look up the zone of a cell of one degree. Its middle is never on the border of two."""
    lon, lat = west_deg + 0.5, south_deg + 0.5
    (zone,) = query_utm_crs_info("WGS 84", AreaOfInterest(lon, lat, lon, lat))
    return f"{zone.auth_name}:{zone.code}"


def utm_zone(lon: float, lat: float) -> str:
    """Return the WGS 84 UTM zone of a place, or the nearest to a polar one, like "EPSG:32649"."""
    south_deg = min(max(math.floor(lat), UTM_SOUTH_DEG), UTM_NORTH_DEG - 1)
    return utm_zone_of_cell((math.floor(lon) + 180) % 360 - 180, south_deg)


def require_true_scale(crs: str, x_m: float, y_m: float) -> None:
    """Refuse a projection that stretches the ground at this place, as Web Mercator does."""
    projection = pyproj.Proj(crs)
    lon, lat = projection(x_m, y_m, inverse=True)
    scale = projection.get_factors(lon, lat).tissot_semimajor
    if not abs(scale - 1) <= MAX_SCALE_ERROR:
        raise InputError(
            f"A metre here measures {scale:.2f} m in {crs}, so every length would be wrong. "
            "Set the site's 'crs' to its UTM zone, or leave it out."
        )
