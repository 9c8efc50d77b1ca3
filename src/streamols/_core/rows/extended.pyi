from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Extended: TypeAlias = NDArray[np.complex128]

def from_column(column: NDArray[Any]) -> Extended:
    """The values that a fit would read: NaN where missing, and dates as days."""

def deviations(column: NDArray[Any], origin: float) -> NDArray[np.float64]:
    """The values less `origin`, rounded only then."""

# These broadcast. A result that is not finite may be NaN where float64's would be a number or infinite.
def add(left: Extended, right: Extended) -> Extended: ...
def multiply(left: Extended, right: Extended) -> Extended: ...
def divide(left: Extended, right: Extended) -> Extended: ...
def floor_divide(left: Extended, right: Extended) -> Extended: ...
def log_to_base(left: Extended, right: Extended) -> Extended: ...
def power(left: Extended, right: Extended) -> Extended: ...
