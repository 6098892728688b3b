"""Metres of line per 100 m2, in each survey of a site, on ground that should have none.

python benchmarks/false_lines.py SITE.gpkg [GROUND.gpkg]
"""

import sys

import geopandas as gpd

surveys, seen = (gpd.read_file(sys.argv[1], layer=name) for name in ("surveys", "observations"))
for survey in surveys.itertuples():
    ground = survey.geometry
    for path in sys.argv[2:]:
        ground &= gpd.read_file(path).to_crs(surveys.crs).union_all()
    lines = seen[(seen.survey == survey.survey) & seen.length_m.notna()].intersection(ground)
    print(f"{survey.survey}: {100 * lines.length.sum() / ground.area:.2f} on {ground.area:.0f} m2")
