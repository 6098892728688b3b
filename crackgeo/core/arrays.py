"""Names for the kinds of array that pass between the steps."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = Array  # (rows, cols, 3) uint8, RGB
Mask: TypeAlias = Array  # (rows, cols) bool
Points: TypeAlias = Array  # (..., 2) float, x then y
