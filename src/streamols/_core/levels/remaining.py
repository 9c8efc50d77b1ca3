"""What remains of some rows without their singletons. Those are fitted exactly, so they change only the
counts, the means and the total variation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level, singletons, within
from streamols._core.levels.products import products_of
from streamols._core.levels.tally import Floats, LevelSums, Tally
from streamols._core.moments.moments import Moments


class OnlySingletons(ValueError):
    pass


class Remaining(NamedTuple):
    moments: Moments
    counts: NDArray[np.int64]
    weights: Floats
    """Like the counts, for the levels of all factors."""
    lost_cells: NDArray[np.int64]


def remaining(
    tally: Tally, moments: Moments, places: Sequence[slice], frequency: bool, scratch: Floats
) -> Remaining:
    """`scratch` has a record of zeros for each quad and level, and is left so."""
    n_levels, weighted = scratch.shape[1], tally.factors[0].weights is not None
    whole = LevelSums(
        scratch[:0], np.zeros(n_levels, np.int64), np.zeros((n_levels, 2)) if weighted else None
    )
    if has_any := any((factor.counts == 1).any() for factor in tally.factors):
        whole = whole._replace(sums=scratch)
    for factor, place in zip(tally.factors, places, strict=True):
        factor._replace(sums=factor.sums[: len(whole.sums)]).copy_into(whole.part(place))
    lost_cells = np.empty(0, np.int64)
    if has_any:
        firsts = np.array([place.start for place in places], np.intp)
        levels, lost_cells = singletons.remove(tally.cells, firsts, *whole, 1.0 if frequency else np.inf)
        if len(levels) == moments.n_rows:
            raise OnlySingletons
        weights = None if whole.weights is None else whole.weights[levels]
        rows = LevelSums(scratch.take(levels, axis=1), np.ones(len(levels), np.int64), weights)
        moments, scratch[:] = _without(moments, tally.origin, rows), 0.0
    return Remaining(moments, whole.counts, whole.weight_parts[:, 0] * (whole.counts > 0), lost_cells)


def _without(moments: Moments, origin: Floats, rows: LevelSums) -> Moments:
    values, totals = np.zeros_like(rows.sums), by_level.new_records(len(rows.sums), 1)
    weight, everywhere = np.zeros((1, 2)), np.zeros(len(rows.counts), np.int32)
    by_level.add_weights(everywhere, rows.weight_parts, weight)
    for quad, sums in enumerate(rows.sums):
        by_level.find_means(sums, rows.counts, rows.weights, values[quad])
        by_level.add_records(everywhere, sums, totals[quad])
    products = products_of([(rows.sums, values)], within.units_of(moments), 1)
    log_weight = float(np.log(rows.weight_parts[:, 0]).sum())
    return within.without_rows(moments, origin, products, totals, weight[0], len(rows.counts), log_weight)
