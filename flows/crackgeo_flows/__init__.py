"""What a user can start: the Prefect flows and the command line. Wiring, and no logic."""

import os

# Prefect reads these on import. Its analytics are on by default.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
