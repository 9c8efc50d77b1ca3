from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.solve.fit import Fit

class Penalized:
    """Minimizes ½·Σ w·e² + lasso·Σ |s·b| + ½·ridge·Σ (s·b)², where s is each predictor's spread."""

    def __init__(
        self,
        moments: Moments,
        predictors: Sequence[int],
        responses: Sequence[int],
        intercept: bool,
        spreads: NDArray[np.float64],
        positive: bool,
    ) -> None: ...
    def solve(self, lasso: float, ridge: float) -> Fit:
        """It is not `factorised`, and no predictor is aliased."""
    def path(self, lassos: NDArray[np.float64], ridges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Response × penalty × predictor. The penalties must fall."""

def lasso_for_no_terms(
    moments: Moments,
    predictors: Sequence[int],
    responses: Sequence[int],
    intercept: bool,
    spreads: NDArray[np.float64],
    positive: bool,
) -> float:
    """The least that leaves every slope zero."""

def held_out_errors(
    training: Moments,
    held_out: Moments,
    predictors: Sequence[int],
    response: int,
    intercept: bool,
    slopes: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The mean squared error of each row of `slopes`, whose intercept is that of the training rows."""
