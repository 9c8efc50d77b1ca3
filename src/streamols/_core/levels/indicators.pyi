import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.solve.fit import Fit

_Floats = NDArray[np.float64]
_Places = NDArray[np.intp]

def other_weights(weights: _Floats) -> _Floats:
    """For each level, the weight of all the others."""

def with_indicators(
    moments: Moments, origin: _Floats, table: _Floats, weights: _Floats, columns: _Places, levels: _Places
) -> Moments:
    """Each new column is one of `columns`, or the indicator of one of `levels`. Where both are -1, zeros."""

def read_indicators(
    moments: Moments, origin: _Floats, columns: _Places, indicators: _Places, table: _Floats, weights: _Floats
) -> None:
    """Fill zeros with each indicator's weight, and its sums of `columns` about their `origin`."""

def whitened(fit: Fit, table: _Floats) -> _Floats:
    """Level × kept predictor: the table times `Fit.inverse_root`, without the cancellation of that
    product."""
