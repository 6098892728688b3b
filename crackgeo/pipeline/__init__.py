"""One site: its working state, and the steps that bring it up to date."""
