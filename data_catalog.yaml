# The sites that `crackgeo run` looks after. Paths are relative to this file.
# As it stands, it processes the surveys that `crackgeo demo` simulates. See docs/catalog.md.

output: output                  # each site gets a folder in here

sites:
  demo-road:
    surveys: demo/surveys       # each GeoTIFF or folder of photos in it is one survey

    # Everything below is optional.
    surface: pavement           # or slope
    # schedule: "0 2 * * *"     # when `crackgeo serve` looks for new surveys: a cron line, in UTC
    # overdue_days: 45          # say so when the last survey is older than this
    # crs: EPSG:32649           # default: the first survey's, or its UTM zone
    # dem: data/dem.tif         # default: terrain from each flight's own photos
    # area: data/area.gpkg      # polygons: look for cracks only here
    # stable_ground: data/stable.gpkg   # polygons: align surveys only here
    # centreline: data/road.gpkg        # a line: gives chainage and direction
    # section_m: 100            # the length of the sections that cracks are totalled in
    # severity: road-asphalt    # or your own: {name: ours, medium_mm: 5, high_mm: 20}
    # ltccd: {delta: 0.4, eta: 0.05, zeta_px: 1}   # the thresholds of matching and of widening
    # model: models/red-clay    # a folder from `crackgeo train`, or an Ultralytics .pt
    # reference: "2026-03-02"   # the survey that fixes the frame; default: the earliest
    # exclude: ["2026-05-04"]   # surveys to leave out of the history
    # resurfaced: [2026-07-01]  # dates from which the surface is new, and its history starts again
    # overrides:
    #   "2026-08-03": {date: 2026-08-04}   # for a survey whose name has no date, or a wrong one
