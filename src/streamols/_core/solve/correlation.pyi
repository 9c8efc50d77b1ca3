import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.solve.fit import Fit

def correlate(
    moments: Moments, a: NDArray[np.intp], b: NDArray[np.intp], centred: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each pair of columns, r and √(1 − r²). NaN if either is constant."""

def durbin_watson(fit: Fit, target: int) -> float | None:
    """None unless the moments are serial. NaN for a perfect fit."""
