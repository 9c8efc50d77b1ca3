"""A fit that names the levels of a wide factor, found from the fit that absorbs it.

With β the other slopes, a level's effect is ȳ − x̄·β of its rows, and its estimate that less the baseline's.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot, sqrt
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._cached import cached
from streamols._core import Fit, Moments
from streamols._core.levels import by_level, indicators, within
from streamols._core.solve.correlation import correlate
from streamols._inference.arithmetic import Floats, length, quotient, squared
from streamols._inference.distributions import Test, f_test
from streamols._inference.penalty import NO_PENALTY
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution, solve
from streamols._model.design import Coding, columns_of
from streamols._model.summary import Summary
from streamols._model.terms import Terms

if TYPE_CHECKING:
    from streamols._model.by_level import ByLevel

_MIN_DIGITS = 12  # with fewer, the two routes could disagree on what is aliased
_CANCELLATION = 1000  # effects may be this many times the response's spread, and still be added in float64


def solve_quickly(
    summary: Summary,
    coding: Coding | None = None,
    responses: Sequence[int] | None = None,
    slopes_only: bool = False,
) -> Solution:
    """As `solve`, but by level if there is a wide factor."""
    design = summary.design
    if design.wide and (wide := _solve_wide(summary, coding, responses or design.responses)):
        return wide
    return solve(summary, coding, responses, None, NO_PENALTY, slopes_only)


def with_rows(solution: Solution, later: Summary) -> Solution:
    """The same terms, with the levels that the later rows bring."""
    summary = solution.summary.followed_by(later)
    design = summary.design
    coding = Terms(design, solution.spec.intercept).code(solution.coding)
    return solve_quickly(summary, coding, [design.places[solution.design.keys[solution.responses[0]]]])


def _solve_wide(summary: Summary, coding: Coding | None, responses: Sequence[int]) -> WideSolution | None:
    """None where the dense route must decide."""
    design, name = summary.design, str(summary.design.wide)
    coding = design.coding if coding is None else coding
    if not design.spec.intercept or design.spec.options.tolerance or coding.get(name) != design.coding[name]:
        return None
    state = summary.by_level
    if not (state and state.level_weights.all() and (absorbing := state.absorbing(design))):
        return None
    narrow, tallies = absorbing
    others = {term: tuple(state.locate(own)[0].tolist()) for term, own in coding.items() if term != name}
    targets = state.locate(responses)[0].tolist()
    if -1 in (*columns_of(others), *targets):
        return None
    inner = solve(Summary(narrow, ((narrow, state.others),), tallies=tallies), others, targets)
    if (
        not (inner.df_resid and inner.norms[1])
        or min(map(inner.fit.digits, range(len(targets)))) < _MIN_DIGITS
    ):
        return None
    return WideSolution(summary, coding, responses, state, inner)


def surveyed(solution: Solution) -> Solution:
    """The fit as which a survey of the residuals sees the rows. It absorbs a wide factor."""
    return solution.inner if isinstance(solution, WideSolution) else solution


class WideSolution(Solution):
    """What it does not answer itself comes from `dense`, whose time follows the cube of the levels."""

    def __init__(
        self, summary: Summary, coding: Coding, responses: Sequence[int], state: ByLevel, inner: Solution
    ) -> None:
        self.summary, self.coding, self.responses = summary, coding, responses
        self.design, self.spec, self.predictors = summary.design, summary.design.spec, columns_of(coding)
        self.intercept, self.penalty, self.stages, self.absorption = True, NO_PENALTY, None, None
        self.state, self.inner, self.robust = state, inner, None
        assert inner.absorption is not None
        self.effects, self.weights = inner.absorption.effects, state.level_weights
        """The effects are each level's means less those of all rows."""
        self.name = str(self.design.wide)
        self.baseline = self.design.factors[self.name].levels.index(self.design.baselines[self.name])
        levels = state.locate(self.predictors)[1]
        self._sources = np.where(levels >= 0, levels, len(self.weights) + np.cumsum(levels < 0) - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return WideSolution, (self.summary, self.coding, self.responses, self.state, self.inner)

    @cached
    def dense(self) -> Solution:
        return solve(self.summary, self.coding, self.responses)

    @property
    def fit(self) -> Fit:  # type: ignore[override]
        return self.dense.fit

    @property
    def moments(self) -> Moments:  # type: ignore[override]
        return self.dense.moments

    def with_errors(self, robust: RobustErrors | None) -> Solution:
        return self.dense.with_errors(robust)

    @property
    def observed(self) -> ByLevel:
        return self.state

    @property
    def nobs(self) -> float:
        return self.inner.nobs

    @property
    def is_weighted(self) -> bool:
        return self.inner.is_weighted

    @property
    def log_weight(self) -> float:
        return self.inner.log_weight

    @property
    def digits(self) -> float:
        return self.inner.digits

    @property
    def df_model(self) -> int:
        return self.inner.n_parameters - 1

    @property
    def aliased_positions(self) -> list[int]:
        return np.flatnonzero(~self.kept[1:]).tolist()

    @cached
    def norms(self) -> tuple[float, float, float]:
        explained, unexplained, _ = self.inner.norms
        return hypot(explained, length(np.sqrt(self.weights) * self.gaps)), unexplained, self.inner.total_norm

    @property
    def slopes(self) -> Floats:
        return self._estimates[:, 1:].copy()

    @property
    def constants(self) -> list[float]:
        return cast(list[float], self._estimates[:, 0].tolist())

    @cached
    def params(self) -> Floats:
        return np.where(self.kept, self._estimates[0], np.nan)

    @cached
    def whitened_contrasts(self) -> Floats:
        """Level × the inner fit's whitened predictors."""
        return indicators.whitened(self.inner.fit, self._contrasts)

    @cached
    def whitened_effects(self) -> Floats:
        return indicators.whitened(self.inner.fit, self.effects)

    @cached
    def level_factors(self) -> Floats:
        """The error factor of each level, with the intercept's in the baseline's place."""
        own = 1 / self.weights
        own[self.baseline] = 0.0
        return np.asarray(
            np.sqrt(own + 1 / self.weights[self.baseline] + (self.whitened_contrasts**2).sum(1))
        )

    @property
    def error_factors(self) -> Floats:
        return self.by_term(self.level_factors, self.inner.error_factors)

    @property
    def lengths(self) -> Floats:
        return self.state.norms()[list(self.predictors)]

    def zero_order(self) -> Floats:
        """Each predictor's correlation with the response."""
        inner, norms = self.inner, self.state.norms()[self.state.levels]
        columns = np.array(inner.predictors, np.intp)
        others, _ = correlate(self.state.others, columns, np.full_like(columns, inner.responses[0]), True)
        return self.by_term(self.weights * self.gaps / norms / self.norms[2], others)[1:]

    def factor_gain(self) -> tuple[float, int]:
        """The root of the sum of squares that the factor adds to the other terms, and the rank that it adds.

        That is the distance between the two fits, which unlike a difference of their sums does not cancel.
        """
        inner = self.inner
        without = _core.solve(self.state.others, inner.predictors, inner.responses[:1])
        between = self._residuals(self.effects, without, 0)
        inside = (self.weights * between) @ self.whitened_effects
        return hypot(length(np.sqrt(self.weights) * between), length(inside)), self.df_model - without.rank

    def test_levels(self, gain: float, df: int, with_others: bool) -> Test | None:
        """That the factor adds nothing, perhaps with the other terms. None if only the dense fit can tell."""
        return f_test(float(squared(quotient(gain / sqrt(df), self.residual_std))), df, self.df_resid)

    @cached
    def level_effects(self) -> Floats:
        """Level × response: what it adds to the inner fit through the means."""
        return np.array(
            [self._residuals(self.effects, self.inner.fit, j) for j in range(len(self.responses))]
        ).T

    @cached
    def cancels(self) -> bool:
        """Whether a prediction would lose digits as the sum of those two."""
        spreads = self.state.others.norms()[list(self.inner.responses)] / sqrt(self.state.weight)
        return bool((abs(self.level_effects) > _CANCELLATION * spreads).any())

    @cached
    def gaps(self) -> Floats:
        """Of each level's mean response from that of all rows."""
        response = np.zeros((2, self.state.others.width))
        response[0, self.inner.responses[0]] = 1.0
        return by_level.combine(self.effects, response)

    @cached
    def _contrasts(self) -> Floats:
        """Each level's means less the baseline's; in the baseline's place, its own."""
        table, means = self.effects.copy(), within.means_about(self.state.others, 0 * self.state.tally.origin)
        for quad, own in enumerate(table):
            baseline = own[self.baseline, None].copy()
            by_level.add_to_all(-baseline, own)
            own[self.baseline] = means.reshape(2, len(table), -1)[:, quad].ravel()
            by_level.add_to_all(baseline, own[self.baseline, None])
        return table

    @cached
    def _estimates(self) -> Floats:
        """Response × term, 0 where aliased."""
        fit = self.inner.fit
        return np.array(
            [self.by_term(self._residuals(self._contrasts, fit, j), own) for j, own in enumerate(fit.slopes)]
        )

    def moves(self, of_slopes: Floats, levels: NDArray[np.intp], roots: Floats) -> Floats:
        """Row × term: how far a unit of some rows' weighted residuals moves each, in its error factor.

        It takes the same of the inner fit's slopes, and the rows' levels and root weights."""
        moves, slopes = [], np.zeros((2, self.state.others.width))
        for own, level, root in zip(of_slopes, levels, roots, strict=True):
            slopes[0, list(self.inner.predictors)] = np.nan_to_num(-own * self.inner.error_factors)
            of_levels = by_level.combine(self._contrasts, slopes)
            if level == self.baseline:
                of_levels -= root / self.weights[level]
                of_levels[level] += root / self.weights[level]
            of_levels[level] += root / self.weights[level]
            moves.append(self.by_term(of_levels / self.level_factors, own))
        return np.reshape(moves, (len(levels), len(self.predictors) + 1))

    def _residuals(self, table: Floats, fit: Fit, target: int) -> Floats:
        """y − x·β for each level of a table."""
        slopes = np.zeros((2, self.state.others.width))
        slopes[:, list(fit.predictors)], slopes[0, self.inner.responses[target]] = -fit.line(target)[0], 1.0
        return by_level.combine(table, slopes)

    def by_term(self, of_levels: Floats, of_others: Floats) -> Floats:
        """The intercept takes the baseline's."""
        return np.append(of_levels[self.baseline], np.concatenate([of_levels, of_others])[self._sources])
