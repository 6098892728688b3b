"""Turn a folder of photos into a survey that can be drawn.

`solving.solve_flight` runs the steps in order: `photos`, `features`, `matching`, `poses` (with
`georeference`, `control` and `rolling_shutter`), `terrain`, `dense_matching` and `raised`.
"""

import os
import zlib  # noqa: F401  # pycolmap's own copy breaks zlib if that loads second

# On macOS, pycolmap and PyTorch each bundle an OpenMP runtime, and the second to start aborts the
# process unless this is set.
os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
