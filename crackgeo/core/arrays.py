"""Names for the kinds of array that pass between the steps.

Each name states the dtype. Shapes are stated in comments and docstrings.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # for code that serves every dtype
FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# OpenCV's stubs never say which dtype a function returns. `| Any` lets its results in, while mypy
# still checks that they are used as the stated dtype allows.
Image: TypeAlias = NDArray[np.uint8 | Any]  # (rows, cols, 3), RGB
Points: TypeAlias = NDArray[np.float64 | Any]  # (..., 2), x then y
