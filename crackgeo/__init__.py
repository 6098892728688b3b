"""Watch cracks grow: repeated drone surveys in, a history of new and extended cracks out.

    site = crackgeo.open_site("data_catalog.yaml", "a14")
    site.update()
    site.layer("new_cracks")

The names in `__all__` are the public API. Each is imported when it is first used, because the
libraries beneath it take seconds to load and `crackgeo --help` should not wait for them.
"""

import os
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

from crackgeo.core.errors import InputError

__version__ = version("crackgeo")
__all__ = [
    "Coregistered",
    "Detections",
    "Finding",
    "InputError",
    "MonitoredSite",
    "Notice",
    "RunResult",
    "Step",
    "Workers",
    "__version__",
    "coregister",
    "detect_cracks",
    "detect_photos",
    "evaluate",
    "evaluate_history",
    "export_model",
    "open_site",
    "open_sites",
    "train",
]
# Each of the other public names is in one of these modules of `crackgeo.api`.
_API = {
    "coregistration": ("Coregistered", "coregister"),
    "models": (
        "Detections",
        "detect_cracks",
        "detect_photos",
        "evaluate",
        "evaluate_history",
        "export_model",
        "train",
    ),
    "site": (
        "Finding",
        "MonitoredSite",
        "Notice",
        "RunResult",
        "Step",
        "Workers",
        "open_site",
        "open_sites",
    ),
}

if TYPE_CHECKING:
    from crackgeo.api.coregistration import Coregistered, coregister
    from crackgeo.api.models import (
        Detections,
        detect_cracks,
        detect_photos,
        evaluate,
        evaluate_history,
        export_model,
        train,
    )
    from crackgeo.api.site import (
        Finding,
        MonitoredSite,
        Notice,
        RunResult,
        Step,
        Workers,
        open_site,
        open_sites,
    )
else:

    def __getattr__(name: str) -> object:
        for module, names in _API.items():
            if name in names:
                return getattr(import_module(f"crackgeo.api.{module}"), name)
        raise AttributeError(f"module 'crackgeo' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__


# These libraries read their switches on import, and would otherwise phone home or install things.
os.environ.setdefault("YOLO_OFFLINE", "1")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
# Threads that spin while they wait make training many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
