"""A penalty on the slopes, and the fits that follow from one state as it changes."""

from __future__ import annotations

from collections.abc import Sequence
from sys import float_info
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Fit, Moments
from streamols._inference.arithmetic import Floats, hypotenuse

# A grid of alphas ends at this share of the one that leaves no term, as scikit-learn's does.
_LASSO_RANGE = 1e-3
# A ridge's starts at this multiple of the terms' largest sum of squares. It ends where it is this small
# beside both the largest and the least.
_HEAVY_RIDGE, _BESIDE_LARGEST, _BESIDE_LEAST = 100.0, 1e-8, 1e-4
# Each ridge needs a factor of its own, but its path has no corners.
_N_LASSOS, _N_RIDGES = 100, 30
_LEAST_PRODUCT = float_info.min / _LASSO_RANGE


class Problem(NamedTuple):
    """What a penalty is put on."""

    moments: Moments
    predictors: Sequence[int]
    responses: Sequence[int]
    intercept: bool
    observed: Moments
    """Before any factor was absorbed. They give the total weight, and the columns' variances."""

    def lengths(self, columns: Sequence[int]) -> Floats:
        """About the means, or without an intercept about zero."""
        moments = self.moments
        about = 0.0 if self.intercept else moments.means() * np.sqrt(moments.weight)
        lengths: Floats = hypotenuse(moments.norms(), about)
        return lengths[list(columns)]


def underflows(lengths: Floats, partners: Floats, weight: float) -> bool:
    """Whether the products of some columns with others are lost, as sums or as means."""
    longest, other = float(lengths.max(initial=0.0)), float(partners.max(initial=0.0))
    return min(longest, other) > 0 and longest * other / max(weight, 1.0) < _LEAST_PRODUCT


class Penalty(NamedTuple):
    alpha: float = 0.0
    l1_ratio: float = 0.0
    per_row: bool = False
    """Whether it is added to half the mean squared error, as the lasso's is, and not to the sum of
    squares."""
    positive: bool = False
    standardize: bool = False

    def __bool__(self) -> bool:
        return self.alpha > 0 or self.positive

    def solve(
        self, problem: Problem, tolerance: float = 0.0, slopes_only: bool = False, n_threads: int | None = 1
    ) -> Fit:
        lasso, ridge = self._weights(problem, self.alpha) if self.alpha else (0.0, 0.0)
        if not (lasso or self.positive or (ridge and self.standardize)):
            return _core.solve(*problem[:4], tolerance, min(ridge, float_info.max), slopes_only, n_threads)
        from streamols._core.solve.penalized import Penalized

        return Penalized(*problem[:4], self._spreads(problem), self.positive).solve(lasso, ridge)

    def path(self, problem: Problem, alphas: Floats) -> Floats:
        """Response × alpha × predictor. The alphas must fall."""
        from streamols._core.solve.penalized import Penalized

        parts = []
        if len(heavy := alphas[alphas > 0]):
            weights = np.array([self._weights(problem, alpha) for alpha in heavy.tolist()])
            solver = Penalized(*problem[:4], self._spreads(problem), self.positive)
            parts.append(solver.path(*weights.T.copy()))
        if n_free := len(alphas) - len(heavy):  # no penalty settles what the input's rounding leaves open
            parts += [self._replace(alpha=0.0).solve(problem, slopes_only=True).slopes[:, None]] * n_free
        return np.concatenate(parts, axis=1)

    def grid(self, problem: Problem, count: int | None) -> Floats:
        """Falling alphas, from next to no fit to next to least squares."""
        from streamols._core.solve.penalized import lasso_for_no_terms

        count = count or (_N_LASSOS if self.per_row else _N_RIDGES)
        spreads, weight = self._spreads(problem), problem.observed.weight
        lengths = problem.lengths(problem.predictors) / spreads
        partners = problem.lengths(problem.responses) if self.l1_ratio else lengths
        if underflows(lengths, partners, weight if self.per_row else 1.0):
            raise ValueError(
                "the alphas for values so small are below float64: give the columns another unit"
            )
        if self.l1_ratio:
            most = lasso_for_no_terms(*problem[:4], spreads, self.positive) / weight / self.l1_ratio
            least = most * _LASSO_RANGE
        else:
            squares = lengths**2 / (weight if self.per_row else 1)
            most = _HEAVY_RIDGE * squares.max(initial=0.0)
            least = min(
                _BESIDE_LARGEST * squares.max(initial=0.0),
                _BESIDE_LEAST * squares[squares > 0].min(initial=most),
            )
        if not np.isfinite(most):
            raise ValueError("the alphas for values so large exceed float64: give the columns another unit")
        return np.geomspace(most, least, count) if least > 0 else np.geomspace(1.0, _LASSO_RANGE, count)

    def _weights(self, problem: Problem, alpha: float) -> tuple[float, float]:
        """Of Σ |b| and of ½·Σ b², beside half the sum of squares."""
        weight = problem.observed.weight if self.per_row else 1.0
        return alpha * self.l1_ratio * weight, alpha * (1 - self.l1_ratio) * weight

    def _spreads(self, problem: Problem) -> Floats:
        if not self.standardize:
            return np.ones(len(problem.predictors))
        deviations = problem.observed.norms()[list(problem.predictors)] / np.sqrt(problem.observed.weight)
        return np.where(deviations > 0, deviations, 1.0)


NO_PENALTY = Penalty()
