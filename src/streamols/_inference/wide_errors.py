"""Robust errors of a wide factor's levels, from the scores of the fit that absorbs it."""

from __future__ import annotations

from math import inf, nan
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamols._cached import cached
from streamols._core.residuals.basis import Basis
from streamols._inference.arithmetic import Floats
from streamols._inference.distributions import Test, f_test
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution, above_rounding
from streamols._inference.wide import WideSolution

# Shares of the largest standard error.
_SINGULAR = 1e-3
_NIL = 1e-12


class Meat(NamedTuple):
    """The products of the clusters' scores on [z, indicators], where z is the inner fit's whitened row."""

    numbers: Floats
    """z × z."""
    mixed: Floats
    """Level × z."""
    levels: NDArray[np.int32]
    clusters: NDArray[np.int32]
    scores: Floats
    """For each pair of those two that has rows, its score on the level's indicator."""

    def with_level(self, level: int) -> Floats:
        """Each indicator's product with this one."""
        own, is_own = np.zeros(self.clusters.max() + 1), self.levels == level
        own[self.clusters[is_own]] = self.scores[is_own]
        return np.bincount(self.levels, self.scores * own[self.clusters]).astype(float, copy=False)

    def squares(self) -> Floats:
        return np.bincount(self.levels, self.scores**2).astype(float, copy=False)


class LevelErrors:
    """It stands for `RobustErrors`, and finds their whole covariance only if that is asked for.

    Args:
        inner: Those of the absorbed fit.
        multiple: Turns the meat into a covariance, as it did for that fit.
        max_rank: Of the meat.
    """

    first_stages = ()
    samples = None

    def __init__(
        self, solution: WideSolution, inner: RobustErrors, meat: Meat, multiple: float, max_rank: int
    ) -> None:
        self.solution, self.inner, self.max_rank = solution, inner, max_rank
        self.ordinary, self.scale, self.df, self.label, self.note = inner[1:6]
        self._meat, self._multiple = meat, multiple

    @property
    def is_undefined(self) -> bool:
        return bool(np.isnan(self._meat.scores).any())

    @cached
    def covariance(self) -> Floats:
        from scipy.sparse import csr_array

        wide, meat, n_numbers = self.solution, self._meat, len(self._meat.numbers)
        if self.is_undefined:
            return np.broadcast_to(nan, [1 + len(wide.predictors)] * 2)
        scores = csr_array((meat.scores, (meat.clusters, meat.levels)))
        square = np.block([[meat.numbers, meat.mixed.T], [meat.mixed, (scores.T @ scores).toarray()]])
        # A basis has the constant in the baseline's stead, and puts it first.
        constant = n_numbers + wide.baseline
        square[constant] = square[n_numbers:].sum(axis=0)
        square[:, constant] = square[:, n_numbers:].sum(axis=1)
        order = np.r_[:n_numbers, constant, n_numbers:constant, constant + 1 : len(square)]
        basis = Basis(wide.fit, frozenset(wide.state.levels), wide.frequency)
        return basis.on_terms(square[np.ix_(order, order)]) * self._multiple

    def distance(self, df: int, with_others: bool) -> float | None:
        """The root of Wald's statistic for equal effects, and perhaps no other slopes. NaN if the covariance
        is singular. None unless it is that, or else diagonal in the levels and far from singular."""
        wide, meat, inner = self.solution, self._meat, self.solution.inner
        if self.is_undefined or df > self.max_rank:
            return nan
        roots = np.sqrt(meat.squares())
        spreads = roots / np.sqrt(wide.weights)
        is_diagonal = len(np.unique(meat.clusters)) == len(meat.clusters)
        if not is_diagonal or df != (wide.df_model if with_others else len(roots) - 1):
            return None
        if spreads.min() <= _SINGULAR * spreads.max():
            return nan if np.count_nonzero(spreads <= _NIL * spreads.max()) > wide.n_parameters - df else None
        mixed = meat.mixed / roots[:, None]
        variances, axes = np.linalg.eigh(meat.numbers - mixed.T @ mixed)
        if variances.min(initial=inf) <= _SINGULAR**2 * meat.numbers.trace():
            return None
        # Fit the hypothesis to the levels' mean responses and the whitened slopes, by generalized least
        # squares.
        slopes, ones = inner.fit.effects(0)[inner.kept], np.ones(len(roots))
        if with_others:
            top, bottom = np.column_stack([wide.gaps, ones]), np.column_stack([slopes, 0 * slopes])
        else:  # the slopes are free, so they can count from their estimates
            top = np.column_stack([wide.level_effects[:, 0], ones, wide.whitened_effects])
            bottom = np.eye(len(slopes), len(slopes) + 2, 2)
        top *= (wide.weights / roots / np.sqrt(wide.state.weight))[:, None]
        both = np.vstack([top, (axes / np.sqrt(variances)).T @ (bottom - mixed.T @ top)])
        return float(
            abs(np.asarray(np.linalg.qr(both[:, ::-1], "r"))[-1, -1]) / self.scale / np.sqrt(self._multiple)
        )

    def level_spreads(self) -> Floats:
        """As `Solution.spreads`, with the intercept's in the baseline's place."""
        wide, meat, baseline = self.solution, self._meat, self.solution.baseline
        # Each estimate is a combination of the scores: on its own indicator, on the baseline's, and on z.
        own, z = np.sqrt(wide.state.weight) / wide.weights, -wide.whitened_contrasts
        base = np.full(len(own), -own[baseline])
        own[baseline], base[baseline] = 0.0, own[baseline]
        parts = meat.squares(), meat.with_level(baseline), meat.mixed, meat.numbers

        def form(own: Floats, base: Floats, z: Floats, *parts: Floats) -> Floats:
            squares, crossed, mixed, numbers = parts
            with_z = 2 * (own[:, None] * mixed + base[:, None] * mixed[baseline]) + z @ numbers
            total = own * (own * squares + 2 * base * crossed) + base**2 * squares[baseline]
            return np.asarray((total + (with_z * z).sum(axis=1)) * self._multiple / wide.level_factors**2)

        variances, sizes = form(own, base, z, *parts), form(*map(np.abs, (own, base, z, *parts)))
        return above_rounding(variances, sizes, self.inner)


class RobustWideSolution(WideSolution):
    def __init__(self, errors: LevelErrors) -> None:
        wide = errors.solution
        super().__init__(
            wide.summary, wide.coding, wide.responses, wide.state, wide.inner.with_errors(errors.inner)
        )
        self._errors, self.robust = errors, cast(RobustErrors, errors)

    def __reduce__(self) -> tuple[Any, ...]:
        return RobustWideSolution, (self._errors,)

    @cached
    def dense(self) -> Solution:
        return self._errors.solution.dense

    @cached
    def spreads(self) -> Floats | float:
        return self.by_term(self._errors.level_spreads(), np.asarray(self.inner.spreads))

    def test_levels(self, gain: float, df: int, with_others: bool) -> Test | None:
        distance = self._errors.distance(df, with_others)
        return None if distance is None else f_test(distance * distance / df, df, self._errors.df)
