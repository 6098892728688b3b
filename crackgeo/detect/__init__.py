"""Run the networks over a survey's patches, or over plain photos."""
