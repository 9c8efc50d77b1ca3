"""What the rows leave open about absorbed effects: a constant can pass from one factor to another."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from streamols._core.levels import by_level
from streamols._core.levels.absorbing import Absorption
from streamols._core.levels.refitting import Refitting
from streamols._core.levels.tally import QUAD, Floats

_ERROR = 1e-18  # squared, in the smallest level
_MAX_SWEEPS = 200
_SETTLED = 1e-15  # of the largest effect


def free_directions(absorption: Absorption, n_threads: int | None) -> Floats:
    """Level × 4: random changes of the effects that change no fitted row. So they add up to zero in just
    those rows that can be estimated. Their size is about 1 over the root of the levels that move together."""
    counts = absorption.counts
    zeros, changes = by_level.new_records(2, len(counts))
    if absorption.all_cells is not None:
        refitting = Refitting(absorption, False, n_threads)  # weights would only make the same answer harder
        changes[refitting.nodes, :QUAD] = np.random.default_rng(0).standard_normal(
            (refitting.nodes.stop, QUAD)
        )
        refitting.solve(zeros, changes, _ERROR * counts[counts > 0].min())
    return np.where(counts[:, None] > 0, changes[:, :QUAD], 0.0)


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
