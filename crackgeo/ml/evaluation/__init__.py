"""Score the models against labelled photos, and a site's history against labelled changes."""
