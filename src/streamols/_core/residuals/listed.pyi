from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]

class Listed(NamedTuple):
    """As whitened.pxd has them. A row that is not usable has zeros, and a room of 1."""

    totals: _Floats
    vectors: _Floats  # [z, 1] × row
    share: _Floats
    residual: _Floats
    room: _Floats  # 1 less the leverage; NaN if that cannot be told from 0

def listed(data: Rows, basis: Basis, start: int, stop: int) -> Listed:
    """For a basis that has an intercept."""
