"""Labelled photos, from the formats that people have them in, to train and to score with."""
