"""Watch cracks grow: survey -> place -> patches -> detect -> cracks -> compare -> publish."""

import os

# These libraries read their switches on import, and would otherwise phone home or install things.
os.environ.setdefault("YOLO_OFFLINE", "1")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
# Threads that spin while they wait make training many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
