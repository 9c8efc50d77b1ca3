"""What the solver of many small fits is asked, and what it answers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Problem(NamedTuple):
    """The last column on the others. A fit with fewer than `min_rows` observations is NaN."""

    roundoff: NDArray[np.float64]
    """For each column, the unit roundoff of the coarsest dtype it came in."""
    intercept: bool
    tolerance: float
    frequency: bool
    min_rows: int


class Estimates(NamedTuple):
    """A row for each fit."""

    params: NDArray[np.float64]
    std_errors: NDArray[np.float64]
    rsquared: NDArray[np.float64]
    nobs: NDArray[np.float64]
    residual_std: NDArray[np.float64] = np.empty(0)
    """Like `forecast`, it is empty for groups."""
    forecast: NDArray[np.float64] = np.empty(0)

    @classmethod
    def empty(cls, n_fits: int, n_terms: int, of_windows: bool = False) -> "Estimates":
        vectors = map(np.empty, [n_fits] * (4 if of_windows else 2))
        return cls(np.empty((n_fits, n_terms)), np.empty((n_fits, n_terms)), *vectors)
