"""Step 2: resample a placed survey, once, into georeferenced patches."""
