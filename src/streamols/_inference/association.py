"""Correlations of all kinds, and collinearity."""

from __future__ import annotations

from math import hypot, nan, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments
from streamols._core.solve import correlation
from streamols._inference.arithmetic import Floats, hypotenuse, quotient
from streamols._inference.distributions import t_two_tails
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._model.design import columns_of
from streamols._model.terms import Terms

if TYPE_CHECKING:
    from streamols._model.by_level import ByLevel


class PartialCorrelation(NamedTuple):
    """A correlation with other variables held fixed, and its two-tailed test."""

    r: float
    df: float
    pvalue: float


def _correlate(moments: Moments | ByLevel, a: Any, b: Any, centred: bool = True) -> tuple[Floats, Floats]:
    """For each pair of columns, r and √(1 − r²)."""
    a, b = np.asarray(a, np.intp), np.asarray(b, np.intp)
    if not isinstance(moments, Moments):
        columns = np.union1d(a, b)
        moments, a, b = moments.take(columns.tolist()), columns.searchsorted(a), columns.searchsorted(b)
    return correlation.correlate(moments, a, b, centred)


def correlations(solution: Solution, a: Any, b: Any) -> tuple[Floats, Floats]:
    """Pearson's r for pairs of columns, and its two-tailed p."""
    r, rest = _correlate(solution.observed, a, b)
    df = np.maximum(cases_of(solution, a, b) - 2, 0)
    return r, t_two_tails(quotient(r * np.sqrt(df), rest), df)


def cases_of(solution: Solution, a: Any, b: Any) -> Any:
    """Those behind the correlation of each pair of columns, or one number for all."""
    pairs = solution.summary.pairs if solution.spec.gap_rule == "pairwise" else None
    return pairs.cases(a, b, solution.frequency) if pairs else solution.nobs


def partial_correlation(whole: Solution, a: str, b: str, control: object) -> PartialCorrelation:
    """Absorbed factors are always held fixed."""
    terms = Terms(whole.design, intercept=True)
    first, second, held = terms.column(a), terms.column(b), columns_of(terms.code(terms.check(control)))
    if first == second or {first, second}.intersection(held):
        raise ValueError(f"{a!r} and {b!r} must differ, and neither may be among the control variables")
    fit = _core.solve(whole.within, (*held, first), [second], not whole.absorption)
    solution = Solution(whole.summary, {"": (*held, first)}, [second], fit, whole.within)
    effect = float(solution.above_noise(solution.fit.effects(0))[-1])
    df = max(solution.df_resid - (not solution.kept[-1]), 0)
    if not solution.kept[-1]:
        return PartialCorrelation(nan, df, nan)
    r = quotient(effect, hypot(effect, solution.norms[1]))
    return PartialCorrelation(float(r), df, float(t_two_tails(solution.tvalues[-1], df)))


def unit_free(solution: Solution) -> dict[str, Floats]:
    """Of each term, the figures that do not depend on units. Uncentred if there is no intercept."""
    first, (_, unexplained, total) = int(solution.intercept), solution.norms
    # The intercept has none of these figures: it borrows the response's place, and is then blanked.
    columns = np.array([solution.responses[0]] * first + [*solution.predictors], np.intp)
    response = np.array([solution.responses[0]] * len(columns), np.intp)
    if isinstance(solution, WideSolution):
        zero_order = np.append(nan, solution.zero_order())
    else:
        zero_order, _ = correlation.correlate(solution.within, columns, response, solution.intercept)
    lengths, parts = np.empty(len(columns)), solution.parts
    lengths[first:] = solution.lengths
    lengths[:first] = parts[:first] = zero_order[:first] = nan
    inflation = np.maximum(solution.error_factors * lengths, 1.0) ** 2
    if solution.stages:  # the terms' own spreads; and no share of the response is theirs alone
        own = _core.solve(
            solution.within, solution.predictors, solution.responses, solution.intercept
        ).column_norms()
        lengths[first:], total, parts[:] = own[:-1], own[-1], nan
    return {
        "beta": solution.params * lengths / (total or nan),
        "zero_order": zero_order,
        "partial": parts / hypotenuse(parts, unexplained) if unexplained else quotient(parts, abs(parts)),
        "part": parts / (total or nan),
        "tolerance": 1.0 / inflation,
        "vif": inflation,
    }


def durbin_watson(solution: Solution) -> float | None:
    """The sums hold the steps of √w·e, which are not those of repeated rows."""
    if not solution.observed.serial:
        return None
    statistic = correlation.durbin_watson(solution.fit, 0)
    return nan if statistic is not None and solution.repeats_rows else statistic


def collinearity(solution: Solution) -> tuple[Floats, Floats]:
    """The singular values of the design at unit length, falling, and each term's variance proportions.

    An SVD gets only its larger values to full relative accuracy, so the smaller come from the inverse's.
    """
    kept = solution.kept
    proportions = np.full((kept.sum(), len(kept)), nan)
    if not kept.any():
        return np.empty(0), proportions
    root, loadings = (matrix[np.ix_(kept, kept)] for matrix in (_unit_root(solution), solution.loadings))
    axes, values, _ = np.linalg.svd(root)
    if values[0] > 1e3 * values[-1]:
        inverse = loadings / np.einsum("ij,ji->i", loadings, root)[:, None]
        _, reciprocals, small_axes = np.linalg.svd(inverse)
        smaller = quotient(1.0, reciprocals[::-1])
        # Change over where both are good, and not between values so close that their axes mix.
        loss = np.maximum(quotient(values[0], values[:-1]), smaller[1:] / smaller[0])
        split = 1 + np.nanargmin(quotient(loss, abs(1 - quotient(smaller[1:], values[:-1]))))
        values[split:], axes[:, split:] = smaller[split:], small_axes[::-1].T[:, split:]
    # Equal values, as a factor's levels give, have no axes of their own, so they share alike.
    starts = np.flatnonzero(np.r_[True, values[1:] < values[:-1] * (1 - 1e-10)])
    counts = np.diff(starts, append=len(values))
    shares = np.add.reduceat((loadings @ axes).T ** 2, starts) / counts[:, None]
    proportions[:, kept] = shares.repeat(counts, axis=0)
    return values, proportions


def _unit_root(solution: Solution) -> Floats:
    """R for which RᵀR is the cross products about zero, the constant's too, of columns of length 1."""
    root = solution.fit.root()
    if not solution.intercept:
        return root
    levels = solution.moments.means()[list(solution.predictors)] * sqrt(solution.moments.weight)
    spreads = solution.fit.column_norms()[:-1]
    lengths = hypotenuse(levels, spreads)
    return np.block(
        [[1.0, quotient(levels, lengths)], [np.zeros((len(root), 1)), root * quotient(spreads, lengths)]]
    )
