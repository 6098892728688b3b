"""Resample an aligned survey, once, into georeferenced patches, and read them back."""
