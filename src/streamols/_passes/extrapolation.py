"""Values to predict at that lie far outside the fitted data."""

from __future__ import annotations

from math import sqrt

import numpy as np

from streamols._data.labels import as_floats
from streamols._data.opening import Data
from streamols._inference.arithmetic import Floats, quotient
from streamols._inference.curvature import kept_numeric_columns
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.prediction import Prediction
from streamols._passes.running import run

NEAREST, FARTHEST = 3.0, 5.0
"""In standard deviations. Between them the limit is √n, which none of n values can reach."""


class _Distances(Prediction):
    """Rows × terms: how many of its standard deviations each term lies from its mean."""

    def __init__(self, solution: Solution, columns: list[int]) -> None:
        super().__init__(solution, "nan")
        self.takes_arrays, observed = False, solution.observed
        self._dense = [self.places[solution.predictors.index(column)] for column in columns]
        self._means = observed.means()[columns]
        self._spreads = observed.norms()[columns] / sqrt(observed.weight * (1 - 1 / solution.nobs))

    def on_batch(self, encoded: Encoded) -> list[Floats]:
        values = np.column_stack([as_floats(encoded.dense[place]) for place in self._dense])
        return [quotient(values - self._means, self._spreads)]


def far_points(solution: Solution, points: Data) -> list[tuple[int, str, float]]:
    """For each such row: its number, its farthest term, and that one's distance from its mean."""
    norms = solution.observed.norms()
    if not (columns := [column for column in kept_numeric_columns(solution) if norms[column]]):
        return []
    # A square runs off sooner than its variable does, so it counts only where the variable is no term.
    design, spec = solution.design, solution.spec
    plain = {name for j in columns for name in spec.columns(design.variables(j)) if name == design.names[j]}
    columns = [
        j
        for j in columns
        if design.names[j] in plain or not plain.issuperset(spec.columns(design.variables(j)))
    ]
    distances = np.nan_to_num(run(_Distances(solution, columns), points))
    limit, farthest = min(max(sqrt(solution.nobs), NEAREST), FARTHEST), abs(distances).argmax(axis=1)
    return [
        (int(row), design.names[columns[farthest[row]]], float(distances[row, farthest[row]]))
        for row in np.flatnonzero((abs(distances) > limit).any(axis=1))
    ]
