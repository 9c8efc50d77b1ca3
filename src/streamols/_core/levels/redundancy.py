"""What the rows leave open about absorbed effects: a constant can pass from one factor to another."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from streamols._core.levels import by_level
from streamols._core.levels.absorbing import Absorption
from streamols._core.levels.cells import Cells
from streamols._core.levels.schur import Schur
from streamols._core.levels.solving import MAX_ROUNDS, NotConverged, Solver
from streamols._core.levels.tally import QUAD, Floats

_ERROR = 1e-18  # squared, in the smallest level
_MAX_SWEEPS = 200
_SETTLED = 1e-15  # of the largest effect


def free_directions(absorption: Absorption, n_threads: int | None) -> Floats:
    """Level × 4: random changes of the effects that change no fitted row. So they add up to zero in just
    those rows that can be estimated. Their size is about 1 over the root of the levels that move together."""
    cells, places, counts = absorption.cells, absorption.places, absorption.counts
    changes = by_level.new_records(len(counts))
    if cells is None:
        return changes[:, :QUAD]
    cells = Cells(cells.lead, *cells.arrays()[:2], None)  # weights would only make the same answer harder
    schur = Schur(cells, [place.stop - place.start for place in places], n_threads)
    nodes, lead = slice(schur.n_nodes), places[cells.lead]

    def fit() -> Floats:
        zeros = np.zeros_like(changes[lead])
        return schur.fit(zeros, counts[lead], None, changes[nodes], changes[lead])

    changes[nodes, :QUAD] = np.random.default_rng(0).standard_normal((schur.n_nodes, QUAD))
    allowed = np.full(QUAD, _ERROR * counts[counts > 0].min())
    solver = Solver(schur, counts[nodes].astype(float))
    for _ in range(MAX_ROUNDS):
        if (solver.error_of(residual := -fit()[:, :QUAD]) <= allowed).all():
            return np.where(counts[:, None] > 0, changes[:, :QUAD], 0.0)
        solver.correct(changes[nodes], residual, allowed / 100, np.ones(QUAD))
    raise NotConverged


def normalised(absorption: Absorption, effects: Floats) -> Floats:
    """Column × level. A factor's have a weighted mean of zero within each set of its levels that no row of an
    earlier factor connects with another set; that factor takes the difference. Sweeps that do not settle
    change no row's sum, and leave free directions too, by which the caller knows to warn."""
    effects, places, cells = np.nan_to_num(effects), absorption.places, absorption.all_cells
    if cells is None:
        return effects
    sizes, sets = [place.stop - place.start for place in places], {}
    for earlier, later in combinations(range(len(places)), 2):
        partners, own = cells.connect(earlier, later, sizes[earlier], sizes[later], absorption.lost_cells)
        sets[earlier, later] = own[partners], own
    for column in effects:
        for later in reversed(range(1, len(places))):
            weights, own_effects = absorption.weights[places[later]], column[places[later]]
            for _ in range(_MAX_SWEEPS):
                moved = 0.0
                for earlier in range(later):
                    theirs, own = sets[earlier, later]
                    totals = np.bincount(own, weights)
                    means = np.bincount(own, weights * own_effects) / np.where(totals, totals, 1.0)
                    own_effects -= means[own]
                    column[places[earlier]] += means[theirs]
                    moved = max(moved, abs(means).max())
                if moved <= _SETTLED * abs(column).max():
                    break
    return effects
