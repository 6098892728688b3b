"""Seeded ground, cracks and flights with a known truth, for the demo, tests and training."""
