"""What cannot be estimated: some coefficients, and the predictions that would depend on them."""

import sys
import warnings
from collections.abc import Sequence
from math import sqrt

import numpy as np

from streamols import _core
from streamols._data.batch import Mask
from streamols._data.errors import listing
from streamols._data.labels import as_floats
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded

_SLACK = 1e-6  # of a column's spread, which leaves room for float32


class AliasedWarning(UserWarning):
    """Some terms are combinations of others, and were left out of the fit; or a prediction depends on those.

    >>> import warnings
    >>> import streamols as so
    >>> with warnings.catch_warnings(action="ignore", category=so.AliasedWarning):
    ...     so.regress([[1, 2], [2, 4], [4, 8]], [3, 5, 8]).aliased
    ['x1']
    """


class Dependency:
    """A combination of the predictors that is constant in the fitted rows, and in all that they can predict.

    Each aliased column gives one. Their sum with arbitrary weights holds only where each of them does.
    """

    def __init__(self, solution: Solution) -> None:
        moments, kept, aliased = solution.moments, solution.kept_columns, solution.aliased_columns
        fit, root_weight = _core.solve(moments, kept, aliased, solution.intercept), sqrt(moments.weight)
        means, spreads = moments.means(), moments.norms() / root_weight
        _, left, totals = np.array([fit.response_norms(j) for j in range(len(aliased))]).T
        sizes = np.where(totals, totals / root_weight, np.where(means[aliased], abs(means[aliased]), 1.0))
        shares = np.random.default_rng(0).uniform(1, 2, len(aliased)) / sizes
        if solution.spec.options.tolerance:  # what that left out is not in the model at all
            shares[left > _SLACK * totals] = 0.0
        slopes = np.zeros(moments.width)
        slopes[kept], slopes[aliased] = -shares @ fit.slopes, shares
        columns, (needed, places) = list(solution.predictors), solution.for_prediction
        self._slopes, self._origins = np.zeros((2, len(needed.keys)))
        self._slopes[places], self._origins[places] = slopes[columns], means[columns] * solution.intercept
        rounding = abs(slopes) @ (_SLACK * spreads + 1e-15 * abs(means))
        self._allowed = rounding + shares @ left * sqrt(moments.n_rows) / root_weight
        self.names = solution.aliased

    def is_broken(self, encoded: Encoded) -> Mask:
        """For each row, encoded for prediction. Those with a missing value are not."""
        slopes, origins, start = self._slopes, self._origins, len(encoded.dense)
        total, size = np.full(encoded.rows.n_rows, -slopes[start:] @ origins[start:]), 0.0
        terms = [slopes[j] * (as_floats(encoded.dense[j]) - origins[j]) for j in range(start) if slopes[j]]
        for cells, n_cells, multiplier in encoded.cells:
            term = np.append(slopes[start : start + n_cells], np.nan).take(cells, mode="wrap")
            terms.append(term if multiplier < 0 else term * as_floats(encoded.dense[multiplier]))
            start += n_cells
        for term in terms:
            total, size = total + term, size + abs(term)
        is_off: Mask = abs(total) > self._allowed + _SLACK * size
        return is_off & encoded.rows.usable(0, len(total))


def warn_aliased(names: Sequence[str]) -> None:
    if names:
        warn(
            f"left out as aliased, being constant or a combination of other terms: {listing(names)}",
            AliasedWarning,
        )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("streamols.", "functools", "contextlib")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
