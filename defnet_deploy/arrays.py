"""Names for the arrays that pass between modules."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# OpenCV's stubs do not carry dtypes, so these name the intent and leave the dtype unchecked.
Pixels: TypeAlias = NDArray[Any]
"""uint8."""
Floats: TypeAlias = NDArray[Any]
"""float32, unless a function says otherwise."""
Mask: TypeAlias = NDArray[Any]
"""bool."""
Points: TypeAlias = NDArray[Any]
"""Complex: x + iy, from the outer corner of the first pixel."""
Indices: TypeAlias = NDArray[Any]
"""Integers."""
Shape: TypeAlias = tuple[int, int]
"""Height and width."""
