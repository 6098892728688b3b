"""Step 6: the GeoPackage, QGIS project and report, which are views of the history."""
