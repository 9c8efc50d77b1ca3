"""One response on some predictors: the solution, and the statistics that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import nan, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._core import Fit, Moments
from streamols._inference.robust_errors import RobustErrors

Floats = NDArray[np.float64]


class Regression:
    """Columns are those of the moments. Lengths stand in for sums of squares, which can overflow."""

    def __init__(
        self,
        moments: Moments,
        predictors: Sequence[int],
        response: int,
        intercept: bool = True,
        tolerance: float = 0.0,
        frequency: bool = False,
        robust: RobustErrors | None = None,
    ) -> None:
        self.moments = moments
        self.predictors = tuple(predictors)
        self.response = response
        self.intercept = intercept
        self.tolerance = tolerance
        self.frequency = frequency  # the weights count rows
        self.robust = robust

    def __reduce__(self) -> tuple[Any, ...]:
        settings = (self.intercept, self.tolerance, self.frequency, self.robust)
        return Regression, (self.moments, self.predictors, self.response, *settings)

    @cached_property
    def fit(self) -> Fit:
        return _core.solve(self.moments, self.predictors, (self.response,), self.intercept, self.tolerance)

    @cached_property
    def norms(self) -> tuple[float, float, float]:
        """The roots of the explained, residual and total sums of squares."""
        return self.fit.response_norms(0)

    @property
    def nobs(self) -> float:
        if not self.frequency:
            return self.moments.n_rows
        return int(self.moments.weight) if self.moments.weight.is_integer() else self.moments.weight

    @property
    def df_model(self) -> int:
        return self.fit.rank

    @property
    def df_resid(self) -> float:
        return max(self.nobs - self.fit.rank - self.intercept, 0)

    @property
    def residual_std(self) -> float:
        return self.norms[1] / sqrt(self.df_resid) if self.df_resid else nan

    @property
    def rsquared(self) -> float:
        explained, unexplained, total = self.norms
        return (min(explained / total, 1.0) ** 2 if unexplained else 1.0) if total else nan

    @property
    def params(self) -> Floats:
        slopes = self.fit.slopes[0]
        if aliased := self.fit.aliased:
            slopes[aliased] = nan
        return np.concatenate((self.fit.constants, slopes)) if self.intercept else slopes

    @property
    def std_errors(self) -> Floats:
        if self.robust is None:
            return self.fit.error_factors() * self.residual_std
        root = np.nan_to_num(self.fit.inverse_root())
        if self.intercept:
            means = self.moments.means()[list(self.predictors)]
            root = np.block([[1 / sqrt(self.moments.weight), -means @ root], [0 * means[:, None], root]])
        root /= self.fit.error_factors()[:, None]
        spread = np.sqrt(((root @ self.robust.covariance) * root).sum(axis=1))
        return self.fit.error_factors() * self.robust.scale * spread  # type: ignore[no-any-return]


def raw_sums(moments: Moments, predictors: Sequence[int], response: int) -> tuple[Any, ...]:
    """n, Σx, Σy, Σxy, Σxx and Σyy."""
    totals, products = moments.take([*predictors, response]).raw_sums()
    return moments.weight, totals[:-1], totals[-1], products[-1, :-1], products[:-1, :-1], products[-1, -1]
