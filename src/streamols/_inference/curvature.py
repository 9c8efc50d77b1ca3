"""The test of each numeric term's square, as one more predictor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import hypot, nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments
from streamols._core.residuals.findings import Findings
from streamols._inference.arithmetic import Floats, hypotenuse
from streamols._inference.residual_tests import Outcome, added_terms, undefined
from streamols._inference.solution import Solution

# What the predictors leave of a square's sum of squares, in float64 sums:
_CLEAR = 1e-6  # enough for about eight digits
_USABLE = 1e-10
_ROUNDING = 1e-13
_ONE_ROW = 0.9  # of n², which Σt⁴ reaches only if a single row makes up t's variance
# And of its length, in exact sums:
_NOTHING = 1e-14
_LITTLE = 1e-4

SPANNED = "the predictors already span the square"


class Square(NamedTuple):
    outcome: Outcome
    spanned_by: tuple[int, ...] = ()
    """The columns that make it up, as `age_squared` does for `age`."""
    is_rough: bool = False
    """Whether exact sums would give it more digits."""


def kept_numeric_columns(solution: Solution) -> list[int]:
    """Of the terms that have no factor."""
    return [column for column in solution.kept_columns if column < len(solution.design.dense)]


def from_findings(solution: Solution, findings: Findings) -> Iterator[tuple[int, Square]]:
    """The residuals are orthogonal to the predictors, so only the squares need those taken out."""
    basis, sums = solution.basis, findings.sums.squares
    known = (basis.on_axes(sums[:, 2:].T) ** 2).sum(axis=0) / basis.nobs
    for number, column in enumerate(basis.predictors[basis.n_levels :]):
        if column >= len(solution.design.dense):
            continue
        whole, product = sums[number, :2].tolist()
        left = whole - float(known[number])
        if left > _USABLE * whole:
            share = product**2 / left / (float(findings.totals[2]) or nan)
            yield column, Square(added_terms(share, 1, basis.df_resid), is_rough=left < _CLEAR * whole)
        elif whole > _ONE_ROW * basis.nobs**2 or abs(left) > _ROUNDING * whole:
            reason = "the predictors span the square, or so nearly that the rest is lost in rounding"
            yield column, Square(undefined(reason), is_rough=True)
        else:
            parts = (sums[number, 2:][: len(basis.loadings)] @ basis.loadings)[basis.intercept :]
            spanning = _spanning(solution.predictors, parts, sqrt(whole * basis.nobs))
            yield column, Square(undefined(SPANNED), spanning)


def from_moments(
    solution: Solution, observed: Moments, within: Moments, n_added: int, n_squares: int
) -> Iterator[Square]:
    """The squares are the first of the columns that were added before the design's.

    A partial correlation is symmetric, so one fit of all squares on the predictors and the response serves.
    """
    if not n_squares:
        return
    *kept, response = (n_added + j for j in (*solution.kept_columns, solution.responses[0]))
    intercept = solution.spec.intercept
    fit = _core.solve(within, [*kept, response], range(n_squares), intercept)
    sizes = hypotenuse(observed.norms(), observed.means() * sqrt(observed.weight))
    for j in range(n_squares):
        added = float(fit.effects(j)[-1])
        left = hypot(added, fit.response_norms(j)[1])
        if left > _LITTLE * sizes[j] or (
            left > _NOTHING * sizes[j]
            and _core.solve(within, [*kept, j], [response], intercept).rank > len(kept)
        ):
            yield Square(added_terms((added / left) ** 2, 1, solution.df_resid))
        else:
            parts = (fit.slopes[j] / fit.error_factors()[intercept:])[:-1]
            yield Square(undefined(SPANNED), _spanning(solution.kept_columns, parts, sizes[j]))


def _spanning(columns: Sequence[int], parts: Floats, size: float) -> tuple[int, ...]:
    return tuple(columns[j] for j in np.flatnonzero(abs(parts) > _LITTLE * size).tolist())
