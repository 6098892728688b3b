"""Publish a site's history as a GeoPackage, a QGIS project and a report, and read reviews back."""
