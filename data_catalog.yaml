# The sites that `crackgeo run` looks after. Paths are relative to this file.
# As it stands, it processes the surveys that `crackgeo demo` simulates. See docs/catalog.md.

output: output                  # each site gets a folder in here

sites:
  demo-road:
    surveys: demo/surveys       # each GeoTIFF or folder of photos in it is one survey

    # Everything below is optional.
    surface: pavement           # or slope
    # schedule: "0 2 * * *"     # when `crackgeo serve` looks for new surveys: a cron line, in UTC
    # crs: EPSG:32649           # default: the first survey's, or its UTM zone
    # dem: data/dem.tif         # default: terrain from each flight's own photos
    # area: data/area.gpkg      # polygons: look for cracks only here
    # stable_ground: data/stable.gpkg   # polygons: align surveys only here
    # centreline: data/road.gpkg        # a line: gives chainage and direction
    # model: models/red-clay    # a folder with your own weights
    # reference: "2026-03-02"   # the survey that fixes the frame; default: the earliest
    # exclude: ["2026-05-04"]   # surveys to leave out of the history
    # overrides:
    #   "2026-08-03": {date: 2026-08-04}   # for a survey whose name has no date, or a wrong one
