"""A regression as the second passes see it: maps from a row to its whitened predictors and its residual."""

from __future__ import annotations

from functools import cached_property
from math import isfinite, nan, sqrt
from typing import Any

import numpy as np

from streamols import _core
from streamols._core.solve import basis as kernel
from streamols._inference.arithmetic import Floats

INFLUENCE = (
    "fitted", "residual", "standardized", "studentized", "deleted", "deleted_studentized", "leverage",
    "centered_leverage", "mahalanobis", "cooks_distance", "dffits",
)  # fmt: skip
MEASURES = (*INFLUENCE, "fitted_std_error", "adjusted_fitted")
_IS_FITTED = np.isin(MEASURES, ("fitted", "adjusted_fitted"))
_HAS_UNITS = _IS_FITTED | np.isin(MEASURES, ("residual", "deleted", "fitted_std_error"))

_CANCELLATION = 2000.0  # terms may be this many times the size of their sum before it is compensated
_SMALL_FIT = 1000  # rows; their residuals are always compensated, so that round numbers stay round


class Basis:
    """The kernels turn a row into v = [z, 1, levels, spare], as _core/residuals/whitened.pxd tells.

    The fit is solved again with the factors' `indicators` first, so that z is what the factors leave of the
    numbers. The axes [1, whitened levels, z] are then orthogonal, each with a weighted mean square of 1.
    Fitted values are measured from `centre`, and they and the residuals count in `unit`.
    """

    def __init__(self, regression: Any, indicators: frozenset[int] = frozenset()) -> None:
        self.regression, self.indicators = regression, indicators
        moments, self._fit = regression.moments, regression.fit
        aliased = set(self._fit.aliased)
        kept = [j for j in range(len(regression.predictors)) if j not in aliased]
        self._order = sorted(kept, key=lambda j: regression.predictors[j] not in indicators)
        self.predictors = tuple(regression.predictors[j] for j in self._order)
        self.columns = (*self.predictors, regression.responses[0])
        self.n_levels = len(indicators.intersection(self.predictors))
        self.n_numbers = len(kept) - self.n_levels
        self.intercept, self.frequency = regression.intercept, regression.frequency
        if self.predictors != regression.predictors:
            self._fit = _core.solve(moments, self.predictors, (regression.responses[0],), self.intercept)
        self.nobs, self.df_resid, self.weight = regression.nobs, regression.df_resid, moments.weight
        self.n_terms = len(kept) + self.intercept
        self.weight_scale = self.nobs / self.weight
        self.residual_std = regression.residual_std
        means = moments.means().take(self.columns)
        self.origin = means * self.intercept
        self.origin[: self.n_levels] = 0.0
        self.centre = float(means[-1] if self.intercept else self._fit.slopes[0] @ means[:-1])
        self.unit, self._term_size, self._rounding = kernel.response_scales(self._fit)
        self.maps = kernel.affine_maps(self._fit, self.origin, self.centre, self.unit)
        self._typical_residual = regression.norms[1] / sqrt(self.weight)
        self.is_perfect = self._typical_residual <= self._rounding or not self.df_resid
        self.spread = nan if self.is_perfect else self.residual_std * sqrt(self.weight_scale) / self.unit
        self.ill_conditioned = kernel.whitening_growth(self._fit) > _CANCELLATION
        self.cancels = (
            self._term_size > _CANCELLATION * self._typical_residual
            or moments.n_rows <= _SMALL_FIT
            or not self.intercept
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Basis, (self.regression, self.indicators)

    @property
    def centred(self) -> Basis:
        """Of the same model with an intercept."""
        return self if self.intercept else self._with_intercept

    @cached_property
    def scales(self) -> Floats:
        """With `offsets`, these turn the kernels' measures into the user's units."""
        return np.where(_HAS_UNITS, self.unit, 1.0)

    @cached_property
    def offsets(self) -> Floats:
        return np.where(_IS_FITTED, self.centre, 0.0)

    @cached_property
    def typical(self) -> Floats:
        """Values near the measures' means, about which their squares are summed."""
        n, centred = self.nobs, len(self.predictors) / self.nobs
        values = {
            "leverage": self.n_terms / n,
            "centered_leverage": centred,
            "mahalanobis": centred * (n - self.intercept),
            "fitted_std_error": self.spread * sqrt(self.n_terms / n),
        }
        return np.array([values.get(name, 0.0) for name in MEASURES])

    @cached_property
    def level_form(self) -> Floats:
        """The squared length of the whitened levels, as a form in [1, levels, spare]."""
        if not self.n_levels:
            return np.zeros((2, 2))
        axes = self._axes[self.intercept :][: self.n_levels, self.n_numbers :]
        return axes.T @ axes

    def on_axes(self, sums: Floats) -> Floats:
        """Turn sums of multiples of v, along the first dimension, into those of the orthogonal axes."""
        return self._axes @ sums[: self._axes.shape[1]]

    def on_terms(self, squares: Floats) -> Floats:
        """Turn a sum of multiples of v·vᵀ into that of the fit's own whitened terms."""
        size = self._terms.shape[1]
        return self._terms @ squares[:size, :size] @ self._terms.T

    def form_of(self, covariance: Floats, scale: float) -> Floats:
        """The variance of a fitted value as a form in v, from a covariance as `RobustErrors` holds it."""
        return self._terms.T @ covariance @ self._terms * (scale / self.unit / sqrt(self.weight)) ** 2

    @cached_property
    def loadings(self) -> Floats:
        """v × terms: how a row's residual moves each coefficient, in that one's standard errors."""
        first, n_predictors = int(self.intercept), len(self.predictors)
        bread = np.eye(self.n_terms)
        bread[first:, first:] = self.maps[0, :n_predictors, :n_predictors].T
        if first:
            bread[0, 1:] = self.maps[0, :n_predictors, -2]
        with np.errstate(invalid="ignore"):
            bread /= abs(bread).max(axis=1, keepdims=True, initial=0.0)  # the squares could overflow
        bread /= np.linalg.norm(bread, axis=1, keepdims=True)
        loadings = np.full((self._axes.shape[1], first + len(self.regression.predictors)), nan)
        loadings[:, [0] * first + [first + j for j in self._order]] = (bread @ self._axes).T
        return loadings

    def require_fitted_rows(self, totals: Floats) -> None:
        """Compare what the kernels added up with what the fit implies."""
        n_rows, weight, squares, distances = totals.tolist()
        expected_rows = self.regression.moments.n_rows
        tolerance = max(1e-9, 100 * 10 ** -self.regression.fit.digits(0))
        allowed = tolerance * self._typical_residual + 1e-14 * self._term_size + self._rounding
        residual = sqrt(squares / self.nobs) * self.unit
        if n_rows != expected_rows:
            problem = f"it has {int(n_rows):,} usable rows, but the fit had {expected_rows:,}"
            if n_rows < expected_rows:
                problem += ". A generator is used up after one pass: make it anew"
        elif not abs(weight / self.nobs - 1) <= 1e-9:
            total = weight / self.weight_scale
            problem = (
                f"its weights add up to {total:.10g}, but those of the fit to {self.weight:.10g}. "
                "Pass the same weights"
            )
        elif not (isfinite(residual) and abs(residual - self._typical_residual) <= allowed):
            problem = (
                f"its residuals have a root mean square of {residual:.10g}, "
                f"but those of the fit {self._typical_residual:.10g}"
            )
        elif not abs(distances / self.nobs - self._fit.rank) <= 100 * tolerance * max(self._fit.rank, 1):
            problem = "its predictors have other values"
        else:
            return
        raise ValueError(f"the data is not what the model was fitted on: {problem}")

    @cached_property
    def _with_intercept(self) -> Basis:
        fitted = self.regression
        fit = _core.solve(fitted.moments, self.predictors, fitted.responses)
        regression = type(fitted)(fitted.summary, {"": self.predictors}, fitted.responses, fit)
        return Basis(regression, self.indicators)

    @cached_property
    def _axes(self) -> Floats:
        """The orthogonal axes as combinations of v."""
        first, n_levels, one = int(self.intercept), self.n_levels, self.n_numbers
        axes = np.eye(self.n_terms, len(self.predictors) + 2, -first - n_levels)
        axes[:first, one] = 1.0
        if n_levels:
            axes[first : first + n_levels, one] = self.maps[0, :n_levels, -2]
            axes[first : first + n_levels, one + 1 : -1] = self.maps[0, :n_levels, :n_levels]
        return axes

    @cached_property
    def _terms(self) -> Floats:
        """The fit's own whitened terms, aliased ones too, as combinations of v."""
        fit, first = self.regression.fit, int(self.intercept)
        if self._fit is fit:
            return self._axes
        rotation = kernel.rotation(fit, self._fit, np.array(self._order, dtype=np.intp))
        return np.concatenate((self._axes[:first], rotation @ self._axes[first:]))
