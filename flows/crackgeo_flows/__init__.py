"""What a user can start: the Prefect flows and the command line. Wiring, and no logic."""

import os

# Prefect reads these on import. Its analytics are on by default, and on a fresh machine its
# temporary server can take longer to build its database than the default 20 seconds.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
