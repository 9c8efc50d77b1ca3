from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows

def influence(
    data: Rows,
    basis: Any,
    out: NDArray[np.float64],
    dfbetas: NDArray[np.float64] | None,
    start: int,
    stop: int,
) -> NDArray[np.float64]:
    """Fill `out`, measures × rows, and `dfbetas`, zeros of rows × terms. Returns the totals."""

def intervals(
    data: Rows,
    basis: Any,
    places: Sequence[int],
    form: NDArray[np.float64] | None,
    critical: float,
    allow_missing: bool,
    out: NDArray[np.float64],
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None = None,
) -> None:
    """Fill `out`, 5 × rows. `form` gives the fitted value's variance, where that is not the ordinary one.

    A new row of weight w has the noise variance s²/w.
    """
