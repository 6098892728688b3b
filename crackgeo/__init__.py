"""Watch cracks grow: repeated drone surveys in, a history of new and extended cracks out."""

import os
from importlib.metadata import version

from crackgeo.core.errors import InputError

__all__ = ["InputError", "__version__"]
__version__ = version("crackgeo")

# These libraries read their switches on import, and would otherwise phone home or install things.
os.environ.setdefault("YOLO_OFFLINE", "1")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
# Threads that spin while they wait make training many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
