"""The pass that lists the rows of a small fit."""

from __future__ import annotations

import numpy as np

from streamols import _core
from streamols._core.residuals import scatter
from streamols._data.batch import WEIGHT
from streamols._data.labels import as_floats
from streamols._inference.arithmetic import Floats
from streamols._model.encoding import Encoded
from streamols._passes.second import SecondPass

Listed = tuple[Floats, Floats]
"""The totals that show whether these are the fitted rows, and the rows so far."""


class Listing(SecondPass[Listed, Floats]):
    """For each row that was used: its first numeric term, response, weight and fitted value."""

    takes_arrays = False

    def on_batch(self, encoded: Encoded) -> Listed:
        solution, rows = self.solution, encoded.rows
        totals = scatter.scatter(rows, solution.basis, scatter.Response(False), 1, 0, 0, rows.n_rows).totals
        used = np.flatnonzero(rows.usable(0, rows.n_rows))[: solution.moments.n_rows]
        first = next((j for j in solution.predictors if j < len(encoded.dense)), 0)
        weights = encoded.numbers.get(WEIGHT, np.broadcast_to(1.0, rows.n_rows))
        fitted = _core.predict(solution.fit, rows, solution.predictors, True)[:, 0]
        columns = encoded.dense[first], encoded.dense[solution.responses[0]], weights, fitted
        return totals, np.array([as_floats(column[used]) for column in columns], float)

    def merge(self, earlier: Listed, later: Listed) -> Listed:
        return earlier[0] + later[0], np.hstack([earlier[1], later[1]])[:, : self.solution.moments.n_rows]

    def finish(self, whole: Listed) -> Floats:
        self.solution.basis.require_fitted_rows(whole[0])
        return whole[1]
