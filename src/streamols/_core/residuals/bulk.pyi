from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

class Bulk(NamedTuple):
    """Weighted sums over all rows but a far one, in powers from 0 of t, the fitted value less `anchor`."""

    n_far: int
    far: float  # that row's fitted value
    anchor: float
    powers: NDArray[np.float64]  # up to t⁶
    residual_sums: NDArray[np.float64]  # of the residual, times up to t³
    vector_sums: NDArray[np.float64]  # of v, likewise

def merge(first: Bulk | None, second: Bulk | None) -> Bulk | None:
    """None stands for more than one far row."""
