"""The public Python API. Import its names from `crackgeo`, which re-exports them."""
