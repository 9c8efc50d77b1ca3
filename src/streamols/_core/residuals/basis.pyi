import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.derived import Derivation
from streamols._core.solve.fit import Fit

_Floats = NDArray[np.float64]

class Basis:
    """The coordinates in which the kernels see a row: v = [z, 1, levels, spare], as whitened.pxd tells.

    The fit is solved again with the factors' `indicators` first, so that z is what the factors leave of the
    numbers. The axes [1, whitened levels, z] are then orthogonal, each with a weighted mean square of 1.
    Fitted values are measured from `centre`, and they and the residuals count in `unit`.
    """

    fit: Fit
    derivation: Derivation | None
    has_leverage: bool  # if not, whatever needs it is NaN
    indicators: frozenset[int]
    frequency: bool  # the weights count rows
    intercept: bool
    predictors: tuple[int, ...]  # those that are not aliased: the levels, then the numbers
    response: int
    columns: tuple[int, ...]  # both
    n_levels: int
    n_numbers: int
    n_terms: int  # with the intercept
    n_rows: int
    nobs: float
    df_resid: float
    weight: float
    weight_scale: float  # makes the weights add up to `nobs`
    is_perfect: bool
    residual_std: float
    centre: float
    unit: float
    spread: float  # of the residual of a row of average weight, in `unit`; NaN if the fit is perfect
    mean_residual: float  # in `unit`; 0 with an intercept
    resolution: float  # the rounding of a standardized residual
    centred: Basis  # of the same model with an intercept
    whitened_terms: _Floats  # terms × v: the fit's own, each with a weighted mean square of 1 unless aliased
    loadings: _Floats  # v × terms: how a row's residual moves each coefficient, in that one's standard errors

    def __init__(
        self,
        fit: Fit,
        indicators: frozenset[int] = ...,
        frequency: bool = False,
        derivation: Derivation | None = None,
    ) -> None: ...
    def on_axes(self, sums: _Floats) -> _Floats:
        """Turn sums of multiples of v, along the first dimension, into those of the orthogonal axes."""
    def on_terms(self, squares: _Floats) -> _Floats:
        """Turn a sum of multiples of v·vᵀ into that of the fit's own whitened terms."""
    def form_of(self, covariance: _Floats, scale: float) -> _Floats:
        """For `intervals`, from a covariance of the whitened terms in units of `scale` squared: the variance
        of a fitted value as a form in v, and its rounding as one in |v|."""
    def require_fitted_rows(self, totals: _Floats) -> None:
        """Compare what the kernels added up with what the fit implies."""
