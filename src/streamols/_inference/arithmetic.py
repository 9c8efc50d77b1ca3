"""Arithmetic that neither overflows needlessly nor warns."""

from math import hypot

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def quotient(a: ArrayLike, b: ArrayLike) -> Floats:
    """Infinite or NaN where b is 0, without a warning."""
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(a, b, dtype=float))


def length(values: Floats) -> float:
    """The Euclidean norm, at any scale."""
    return hypot(*values.tolist())


def hypotenuse(a: ArrayLike, b: ArrayLike) -> Floats:
    """Without the false warning of an overflow that Microsoft's C library causes."""
    with np.errstate(over="ignore"):
        return np.asarray(np.hypot(a, b))


def squared(values: ArrayLike) -> Floats:
    """Infinite where it overflows, without a warning."""
    with np.errstate(over="ignore"):
        return np.asarray(np.square(values, dtype=float))
