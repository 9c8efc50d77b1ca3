"""One response on some predictors: the solution, and the statistics that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import hypot, inf, log, nan, sqrt, tau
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
    def is_weighted(self) -> bool:
        return bool(self.moments.log_weight) or self.moments.weight != self.moments.n_rows

    @property
    def repeats_rows(self) -> bool:
        return self.frequency and self.is_weighted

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

    @cached_property
    def params(self) -> Floats:
        """Shared, so not to be changed."""
        slopes = self.fit.slopes[0]
        if aliased := self.fit.aliased:
            slopes[aliased] = nan
        return np.concatenate((self.fit.constants, slopes)) if self.intercept else slopes

    @property
    def kept(self) -> NDArray[np.bool_]:
        """Which terms are not aliased."""
        return ~np.isnan(self.fit.error_factors())

    @property
    def parts(self) -> Floats:
        """For each term, the signed root of the sum of squares that the fit would lose without it."""
        return self.above_noise(self.params / self.fit.error_factors())

    def above_noise(self, lengths: Floats) -> Floats:
        """In a perfect fit, a trace of rounding would otherwise be infinitely significant."""
        return lengths if self.norms[1] else np.where(abs(lengths) <= self.fit.noise(0), 0.0, lengths)

    @cached_property
    def loadings(self) -> Floats:
        """For each term, its unit direction in the whitened coordinates; zeros if it is aliased."""
        first = int(self.intercept)
        root = np.zeros((first + len(self.predictors),) * 2)
        root[first:, first:] = self.fit.inverse_root()
        if first:
            root[0] = np.concatenate(([1.0], -self.fit.whitened_means())) / sqrt(self.moments.weight)
        return root / np.where(self.kept, self.fit.error_factors(), 1.0)[:, None]

    @cached_property
    def whitened_covariance(self) -> Floats:
        """Of a robust fit, in units of its scale squared."""
        assert self.robust is not None
        return np.where(np.outer(self.kept, self.kept), self.robust.covariance, 0.0)

    @property
    def df_errors(self) -> float:
        return self.df_resid if self.robust is None else self.robust.df

    @cached_property
    def spreads(self) -> Floats | float:
        """The standard errors of `parts`."""
        if self.robust is None:
            return self.residual_std
        return self.robust_spreads(self.loadings)

    def robust_spreads(self, directions: Floats) -> Floats:
        """The standard error along each whitened direction, or NaN where only rounding is left of it.

        That is so for the mean of a level whose residuals are all zero, or which is a cluster of its own.
        """
        assert self.robust is not None
        covariance, sizes = self.whitened_covariance, abs(directions)
        variances = ((directions @ covariance) * directions).sum(axis=1)
        rounding = 1e-13 * ((sizes @ abs(covariance)) * sizes).sum(axis=1) + 1e-20 * self.robust.ordinary
        return self.robust.scale * np.sqrt(np.where(variances < rounding, nan, variances))

    @property
    def std_errors(self) -> Floats:
        return self.fit.error_factors() * self.spreads

    @property
    def tvalues(self) -> Floats:
        if self.robust is None and self.norms[1]:  # nothing to guard against
            return self.params / self.std_errors
        return quotient(self.parts, self.spreads if self.norms[2] else nan)

    @property
    def covariance(self) -> Floats:
        inner = self.loadings if self.robust is None else self.loadings @ self.whitened_covariance
        sizes = self.fit.error_factors() * (self.residual_std if self.robust is None else self.robust.scale)
        sizes[np.isnan(self.std_errors)] = nan
        with np.errstate(over="ignore", invalid="ignore"):
            lower = np.tril(inner @ self.loadings.T * sizes * sizes[:, None])
        return lower + np.tril(lower, -1).T

    @property
    def rsquared_adj(self) -> float:
        _, unexplained, total = self.norms
        if not (total and self.df_resid):
            return nan
        return self.rsquared - (unexplained / total) ** 2 * self.df_model / self.df_resid

    @property
    def llf(self) -> float:
        if not self.df_resid:
            return nan
        if not self.norms[1]:
            return inf
        log_weight = 0.0 if self.frequency else self.moments.log_weight
        return (log_weight - self.nobs * (log(tau / self.nobs) + 2 * log(self.norms[1]) + 1)) / 2

    def on(self, predictors: Sequence[int], tolerance: float = 0.0) -> Regression:
        """The same response on other columns."""
        return Regression(self.moments, predictors, self.response, self.intercept, tolerance, self.frequency)


def quotient(a: Any, b: Any) -> Floats:
    """Infinite or NaN where b is 0, without a warning."""
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(a, b, dtype=float))


def length(values: Floats) -> float:
    """The Euclidean norm, at any scale."""
    return hypot(*values.tolist())


def squared(values: Any) -> Floats:
    """Infinite where it overflows, without a warning."""
    with np.errstate(over="ignore"):
        return np.asarray(np.square(values, dtype=float))


def raw_sums(moments: Moments, predictors: Sequence[int], response: int) -> tuple[Any, ...]:
    """n, Σx, Σy, Σxy, Σxx and Σyy."""
    totals, products = moments.take([*predictors, response]).raw_sums()
    return moments.weight, totals[:-1], totals[-1], products[-1, :-1], products[:-1, :-1], products[-1, -1]
