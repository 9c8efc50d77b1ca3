"""Other questions to the normal equations of absorbed factors than the fit's own."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level
from streamols._core.levels.absorbing import Absorption
from streamols._core.levels.cells import Cells
from streamols._core.levels.schur import Schur
from streamols._core.levels.solving import Solver
from streamols._core.levels.tally import QUAD, Floats

_HAT_ERROR = 1e-14  # squared, of a row's leverage


class Refitting:
    """With two or more factors. Sums and effects are level × record, so they hold four columns."""

    def __init__(self, absorption: Absorption, weighted: bool, n_threads: int | None) -> None:
        cells, places, counts = absorption.cells, absorption.places, absorption.counts
        assert cells is not None
        starts, table, weights = cells.arrays()
        cells = Cells(cells.lead, starts, table, weights if weighted else None)
        self._schur = Schur(cells, [place.stop - place.start for place in places], n_threads)
        self.nodes, self._lead = slice(self._schur.n_nodes), places[cells.lead]
        sizes = absorption.weights if weighted else counts.astype(float)
        self._counts, self._solver = counts[self._lead], Solver(self._schur, sizes[self.nodes])
        self._weights = np.column_stack([sizes[self._lead], np.zeros(len(self._counts))])

    def solve(self, sums: Floats, effects: Floats, error: float) -> None:
        """Go on from the nodes' effects, until the fitted values have those sums by level."""
        nodes, lead, needed = self.nodes, self._lead, np.full(QUAD, error)

        def find_residual(_: int) -> Floats:
            residual = -self._schur.fit(
                sums[lead], self._counts, self._weights, effects[nodes], effects[lead]
            )
            by_level.add_records(None, sums[nodes], residual)
            return residual[:, :QUAD].copy()

        def judge() -> tuple[NDArray[np.bool_], Floats]:
            return ~(self._solver.error_of(residuals[0]) <= needed), needed

        residuals, units = [find_residual(0)], np.ones((1, QUAD))
        self._solver.refine(effects[None, nodes], residuals, find_residual, needed / 100, units, judge)


def hat_of_levels(absorption: Absorption, levels: NDArray[np.intp], n_threads: int | None) -> Floats:
    """The factors' part of the hat matrix, for a few rows of weight 1. `levels` is row × factor."""
    weights = absorption.weights[levels].min(axis=1)
    if levels.shape[1] == 1:
        return np.asarray((levels == levels.T) / weights)
    refitting, roots, hat = (
        Refitting(absorption, True, n_threads),
        np.sqrt(weights),
        np.empty((len(levels),) * 2),
    )
    for first in range(0, len(levels), QUAD):
        rows = np.arange(len(levels))[first : first + QUAD]
        sums, effects = by_level.new_records(2, len(absorption.counts))
        sums[levels[rows].T, rows - first] = roots[rows]
        refitting.solve(sums, effects, _HAT_ERROR)
        hat[:, rows] = effects[levels].sum(axis=1)[:, rows - first] / roots[rows]
    return hat
