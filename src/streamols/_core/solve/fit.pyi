import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments

class Fit:
    moments: Moments
    n_predictors: int
    n_responses: int
    rank: int  # without the intercept
    has_intercept: bool
    factorised: bool  # if not, it serves for coefficients and prediction only
    predictors: tuple[int, ...]  # columns of the moments
    aliased: list[int]  # positions among the predictors
    slopes: NDArray[np.float64]  # responses × predictors, 0 where aliased; a fresh copy each time
    constants: list[float]

    def line(self, target: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The slopes and the intercept, each with a leading axis for its high and low parts."""
    def response_norms(self, target: int) -> tuple[float, float, float]:
        """The roots of the explained, residual and total sums of squares."""
    def column_norms(self) -> NDArray[np.float64]:
        """The lengths of the predictors and then the responses; centred if there is an intercept."""
    def error_factors(self) -> NDArray[np.float64]:
        """Times the residual standard deviation, these are the standard errors, the intercept's first."""
    def is_flat(self, j: int) -> bool:
        """Whether a predictor would be aliased even if it were the only one."""
    def inverse_root(self) -> NDArray[np.float64]:
        """The upper triangular U for which U·Uᵀ is the inverse of the predictors' cross products."""
    def root(self) -> NDArray[np.float64]:
        """The upper triangular R for which Rᵀ·R is the cross products of the predictors at unit length."""
    def whitened_means(self) -> NDArray[np.float64]:
        """√Σw · x̄ᵀ·U, without the cancellation of that product. Zeros if there is no intercept."""
    def effects(self, target: int) -> NDArray[np.float64]:
        """For each predictor, the signed root of the sum of squares that it adds to the earlier ones."""
    def noise(self, target: int) -> float:
        """The root of the largest sum of squares that cannot be told from zero."""
    def replaceable(self) -> set[int]:
        """The predictors for which an aliased one could stand in."""
    def digits(self, target: int) -> float: ...
