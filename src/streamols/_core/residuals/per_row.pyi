from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.rows.rows import Rows

SAVED: tuple[str, ...]
CASEWISE: tuple[str, ...]

def influence(
    data: Rows,
    basis: Basis,
    fitted_mean: float,
    fitted_std: float,
    out: NDArray[np.float64],
    dfbetas: NDArray[np.float64] | None,
    start: int,
    stop: int,
) -> NDArray[np.float64]:
    """Fill `out`, `SAVED` × rows, and `dfbetas`, zeros of rows × terms. Returns the totals."""

def casewise(
    data: Rows, basis: Basis, threshold: float, start: int, stop: int
) -> tuple[NDArray[np.float64], list[NDArray[np.float64]]]:
    """The totals, and at least one piece of a table of cases × `CASEWISE`."""

def intervals(
    data: Rows,
    basis: Basis,
    places: Sequence[int],
    form: NDArray[np.float64] | None,
    critical: float,
    allow_missing: bool,
    out: NDArray[np.float64],
    start: int,
    stop: int,
    weights: NDArray[np.float64] | None = None,
) -> None:
    """Fill `out`, 5 × rows. `form` is from `Basis.form_of`, or None for ordinary errors.

    A new row of weight w has the noise variance s²/w.
    """
