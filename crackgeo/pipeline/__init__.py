"""A site's stored state, and the order of the steps that bring it up to date."""
