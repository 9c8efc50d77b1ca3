"""Values to predict at that lie far outside the fitted data."""

from __future__ import annotations

from math import sqrt

import numpy as np

from streamols._core.rows.extended import deviations
from streamols._inference.arithmetic import quotient
from streamols._inference.curvature import kept_numeric_columns
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.prediction import OverNewRows

NEAREST, FARTHEST = 3.0, 5.0
"""In standard deviations. Between them the limit is √n, which none of n values can reach."""


Far = tuple[int, str, float]
"""A row's number, its farthest term, and how many standard deviations that lies from its mean."""


class FarRows(OverNewRows[list[Far], list[Far]]):
    def __init__(self, solution: Solution) -> None:
        super().__init__(solution, "nan")
        self.takes_arrays, observed, columns = False, solution.observed, _watched_columns(solution)
        self._names = [solution.design.names[column] for column in columns]
        self._dense = [self.places[solution.predictors.index(column)] for column in columns]
        self._means = observed.means()[columns]
        self._spreads = observed.norms()[columns] / sqrt(observed.weight * (1 - 1 / solution.nobs) or 1)
        self._limit = min(max(sqrt(solution.nobs), NEAREST), FARTHEST)

    def on_batch(self, encoded: Encoded) -> list[Far]:
        far: dict[int, Far] = {}
        for name, place, mean, spread in zip(
            self._names, self._dense, self._means, self._spreads, strict=True
        ):
            distances = quotient(deviations(encoded.dense[place], mean), spread)
            for row in np.flatnonzero(abs(distances) > self._limit).tolist():
                if row not in far or abs(distances[row]) > abs(far[row][2]):
                    far[row] = encoded.batch.first_row + row, name, float(distances[row])
        return sorted(far.values())

    def merge(self, earlier: list[Far], later: list[Far]) -> list[Far]:
        return earlier + later

    def finish(self, whole: list[Far]) -> list[Far]:
        return whole


def _watched_columns(solution: Solution) -> list[int]:
    norms = solution.observed.norms()
    columns = [column for column in kept_numeric_columns(solution) if norms[column]]
    # A square runs off sooner than its variable does, so it counts only where the variable is no term.
    design, spec = solution.design, solution.spec
    plain = {name for j in columns for name in spec.columns(design.variables(j)) if name == design.names[j]}
    return [
        j
        for j in columns
        if design.names[j] in plain or not plain.issuperset(spec.columns(design.variables(j)))
    ]
