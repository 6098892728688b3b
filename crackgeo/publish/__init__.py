"""Step 6: the GeoPackage, which is a view of the history and can always be made again."""
