"""The map projection that a site is measured in."""

import pyproj

from crackgeo.core.errors import InputError

MAX_SCALE_ERROR = 0.005


def utm_zone(lon: float, lat: float) -> str:
    return f"EPSG:{(32600 if lat >= 0 else 32700) + int((lon + 180) // 6) % 60 + 1}"


def require_true_scale(crs: str, x_m: float, y_m: float) -> None:
    projection = pyproj.Proj(crs)
    scale = projection.get_factors(*projection(x_m, y_m, inverse=True)).tissot_semimajor
    if not abs(scale - 1) <= MAX_SCALE_ERROR:
        raise InputError(
            f"A metre here measures {scale:.2f} m in {crs}, so every length would be wrong. "
            "Set the site's 'crs' to its UTM zone, or leave it out."
        )
