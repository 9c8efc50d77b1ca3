"""Linear combinations of the coefficients: which of them the rows determine, and how well."""

from __future__ import annotations

from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._core.solve import hypotheses
from streamols._inference.arithmetic import Floats, quotient
from streamols._inference.solution import Solution

_TRACE = 1e-6  # of a column's length, which leaves room for float32
_SLACK = 1e-10


class Estimates(NamedTuple):
    estimate: Floats
    std_error: Floats
    t: Floats


def are_estimable(solution: Solution, weights: Floats) -> NDArray[np.bool_]:
    """Whether each row of weights gives the same, whichever of some dependent terms is left out.

    It does if it depends on its other weights as each aliased column does on the other columns.
    """
    if solution.kept.all():
        return np.ones(len(weights), bool)
    first, moments = int(solution.intercept), solution.moments
    kept, aliased, is_kept = solution.kept_columns, solution.aliased_columns, solution.kept[first:]
    fit = _core.solve(moments, kept, aliased, solution.intercept)
    left = np.array([fit.response_norms(j)[1] for j in range(len(aliased))])
    lengths = fit.column_norms()
    totals = solution.observed.norms()[aliased] if solution.absorption else lengths[len(kept) :]
    # What `tolerance` left out depends on nothing: it is not in the model at all.
    is_unused = (left > _TRACE * totals) & bool(solution.spec.options.tolerance)
    slopes = fit.slopes
    slopes[(abs(slopes) * lengths[: len(kept)] <= _TRACE * totals[:, None]) | is_unused[:, None]] = 0.0

    own = weights[:, first:]
    origins = weights[:, :1] * first * moments.means()[list(solution.predictors)]
    centred = own - origins
    rounding = _SLACK * abs(centred) + 1e-15 * abs(origins)
    gaps = centred[:, ~is_kept] - centred[:, is_kept] @ slopes.T
    holds = abs(gaps) <= rounding[:, ~is_kept] + rounding[:, is_kept] @ abs(slopes).T
    return np.asarray((holds | (is_unused & (own[:, ~is_kept] == 0))).all(axis=1))


def estimate(solution: Solution, weights: Floats, values: Floats) -> Estimates:
    """Of each row of weights, with t against its value. Aliased terms count as 0."""
    weights = np.where(solution.kept, weights, 0.0)
    sizes = np.nan_to_num(abs(solution.params) + solution.fit.error_factors())
    directions = np.zeros(weights.shape)
    gaps, factors = np.zeros((2, len(weights)))
    for i in np.flatnonzero(weights.any(axis=1)):
        # The core gives (estimate − value) / factor, free of the cancellation in a float64 product with the
        # covariance. Two values that lie far enough apart tell the estimate and the factor.
        row, far = weights[i : i + 1], abs(weights[i]) @ sizes
        directions[i : i + 1], gaps[i : i + 1] = hypotheses.whiten(solution.fit, 0, row, np.zeros(1))
        factors[i] = far / (gaps[i] - hypotheses.whiten(solution.fit, 0, row, np.array([far]))[1][0])
    spreads = solution.residual_std if solution.robust is None else solution.robust_spreads(directions)
    departures = solution.above_noise(gaps - quotient(values, factors))
    t = quotient(departures, spreads if solution.norms[2] else nan)
    return Estimates(solution.above_noise(gaps) * factors, factors * spreads, t)


def correlations(solution: Solution) -> Floats:
    """Of the coefficients. It does not go through their covariance, which can overflow."""
    loadings = solution.loadings
    inner = (loadings if solution.robust is None else loadings @ solution.whitened_covariance) @ loadings.T
    sizes = np.sqrt(np.where(np.isnan(solution.std_errors), nan, inner.diagonal()))
    return np.clip(quotient(inner + inner.T, 2 * np.outer(sizes, sizes)), -1.0, 1.0)
