import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

def heteroskedastic(data: Rows, basis: Basis, power: int, start: int, stop: int) -> tuple[_Floats, _Floats]:
    """The totals, and the sum of the scores' products over (1 − leverage) ** power."""

def autocorrelated(
    data: Rows, basis: Basis, lags: int, start: int, stop: int
) -> tuple[_Floats, _Floats, _Floats, _Floats, int]:
    """The totals; lags + 1 times the Newey-West sum; the first and the last `lags` scores;
    the first row whose frequency is not whole, or -1."""

def add_by_code(scores: _Floats, codes: _Codes, out: _Floats) -> None:
    """`out[codes] += scores`, repeats included."""

def square(scores: _Floats) -> _Floats:
    """scoresᵀ·scores, padded with zeros."""
