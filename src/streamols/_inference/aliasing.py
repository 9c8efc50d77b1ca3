"""What cannot be estimated: some coefficients, and the predictions that would depend on them."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Sequence
from math import sqrt
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from streamols import _core
from streamols._core.rows.extended import deviations
from streamols._core.rows.sparse import SparseRows
from streamols._data.errors import listing
from streamols._data.labels import as_floats
from streamols._inference.arithmetic import Floats, hypotenuse
from streamols._inference.solution import Solution
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.sparse import summed_terms

if TYPE_CHECKING:
    from streamols._data.levels import Levels

_SLACK = 1e-6  # of a column's spread, which leaves room for float32
_STRETCH = 1 << 14  # rows, so that the temporaries stay in cache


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
        solution = solution.with_means
        moments, kept, aliased = solution.moments, solution.kept_columns, solution.aliased_columns
        fit, root_weight = _core.solve(moments, kept, aliased, solution.intercept), sqrt(moments.weight)
        means, spreads = moments.means(), solution.observed.norms() / root_weight
        _, left, totals = np.array([fit.response_norms(j) for j in range(len(aliased))]).T
        totals = spreads[aliased] * root_weight if solution.absorption else totals
        sizes = np.where(totals, totals / root_weight, np.where(means[aliased], abs(means[aliased]), 1.0))
        shares = np.random.default_rng(0).uniform(1, 2, len(aliased)) / sizes
        if solution.spec.options.tolerance:  # what that left out is not in the model at all
            shares[left > _SLACK * totals] = 0.0
        slopes = np.zeros(moments.width)
        slopes[kept] = -shares @ fit.slopes
        # Most columns have no part in it but for rounding, and need not be read.
        slopes[abs(slopes) * hypotenuse(spreads, means * (not solution.intercept)) < 1e-12] = 0.0
        slopes[aliased] = shares
        columns, (needed, places) = list(solution.predictors), solution.for_prediction
        self._slopes, self._origins = np.zeros((2, len(needed.keys)))
        self._slopes[places], self._origins[places] = slopes[columns], means[columns] * solution.intercept
        rounding = abs(slopes) @ (_SLACK * spreads + 1e-15 * abs(means))
        self._allowed = rounding + shares @ left * sqrt(moments.n_rows) / root_weight
        self.names, self.slopes = solution.aliased, slopes

    def broken_rows(self, encoded: Encoded, absorbed: Floats | None) -> list[int]:
        """Among rows encoded for prediction, given what absorbed factors explain of it in each. Those with a
        missing value are not."""
        broken, n_dense = [], len(encoded.design.dense)
        for start in range(0, encoded.rows.n_rows, _STRETCH):
            stop = min(start + _STRETCH, encoded.rows.n_rows)
            total, size = np.zeros((2, stop - start))
            total -= self._slopes[n_dense:] @ self._origins[n_dense:] + (
                0 if absorbed is None else absorbed[start:stop]
            )
            for term in self._terms(encoded, slice(start, stop)):
                total, size = total + term, size + abs(term)
            if (is_off := abs(total) > self._allowed + _SLACK * size).any():
                broken += (start + np.flatnonzero(is_off & encoded.rows.usable(start, stop))).tolist()
        return broken

    def _terms(self, encoded: Encoded, rows: slice) -> Iterator[Floats]:
        slopes, dense, first = self._slopes, encoded.dense, len(encoded.design.dense)
        columns = slopes[:first].nonzero()[0]
        if isinstance(encoded.rows, SparseRows):
            yield from summed_terms(encoded.rows, slopes, self._origins, rows)
            columns = np.intersect1d(columns, encoded.rows.dense_places)
        for j in columns.tolist():
            yield slopes[j] * deviations(dense[j][rows], self._origins[j])
        for cells, n_cells, multiplier in encoded.cells:
            term = np.append(slopes[first : first + n_cells], np.nan).take(cells[rows], mode="wrap")
            yield term if multiplier < 0 else term * as_floats(dense[multiplier][rows])
            first += n_cells


_dependencies: WeakKeyDictionary[Solution, Dependency] = WeakKeyDictionary()


def dependency_of(solution: Solution) -> Dependency | None:
    """Found once, since that takes a solve."""
    if solution.df_model == len(solution.predictors):
        return None
    return _dependencies.get(solution) or _dependencies.setdefault(solution, Dependency(solution))


def warn_aliased(solution: Solution) -> None:
    names = solution.aliased if solution.df_model < len(solution.predictors) else []
    if solution.stages:
        names = [*names, *solution.design.term_names(solution.stages.aliased, False)]
    if names:
        others = "other terms" + " and the absorbed factors" * bool(solution.absorption)
        warn(
            f"left out as aliased, being constant or a combination of {others}: {listing(names)}",
            AliasedWarning,
        )


def warn_spelled_twice(levels: Levels, names: Sequence[str]) -> None:
    """`names` are those of the levels' variables."""
    from streamols._data.spellings import spelled_twice

    for j, name in enumerate(names):
        if pair := spelled_twice(levels.dictionaries[j,]):
            _warn_of_pair(name, pair)


def warn_of_factors(design: Design) -> None:
    """The same, for named factors. Letter case counts too, as in a text file, unless they were declared."""
    from streamols._data.spellings import cased_twice, labelled_twice

    for name, factor in design.factors.items():
        if pair := labelled_twice(factor.levels):
            _warn_of_pair(name, pair)
        elif name not in design.spec.categorical and (pair := cased_twice(factor.levels)):
            _warn_of_pair(name, pair, "; if not, list it in categorical")


def _warn_of_pair(name: str, pair: Sequence[str], otherwise: str = "") -> None:
    warn(
        f"{name!r} has both {pair[0]!r} and {pair[1]!r}, which count as two levels: if "
        f"they are one, give the column the same type and spelling in every row{otherwise}"
    )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("streamols.", "functools", "contextlib")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
