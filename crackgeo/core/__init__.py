"""Georeferenced grids, raster input and output, workers and errors, for every other package."""
