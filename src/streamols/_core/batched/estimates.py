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
    first_fit: int = 0
    """Earlier fits are NaN too."""


class Estimates(NamedTuple):
    """A row for each fit."""

    params: NDArray[np.float64]
    std_errors: NDArray[np.float64]
    rsquared: NDArray[np.float64]
    nobs: NDArray[np.float64]

    @classmethod
    def empty(cls, n_fits: int, n_terms: int) -> "Estimates":
        return cls(np.empty((n_fits, n_terms)), np.empty((n_fits, n_terms)), *map(np.empty, [n_fits] * 2))
