"""What remains of some rows without their singletons. Those are fitted exactly, so they change only the
counts, the means and the total variation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level, singletons, within
from streamols._core.levels.products import products_of
from streamols._core.levels.tally import QUAD, Floats, LevelSums, LostDigits, Tally
from streamols._core.moments.moments import Moments

_LEAST_KEPT = 1e-10  # of a column's length; double-double then has twelve digits of its square
_ROUNDING = 1e-14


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
        former_counts = whole.counts.copy()
        levels, lost_cells = singletons.remove(tally.cells, firsts, *whole, 1.0 if frequency else np.inf)
        if len(levels) == moments.n_rows:
            raise OnlySingletons
        weights = None if whole.weights is None else whole.weights[levels]
        rows = LevelSums(scratch.take(levels, axis=1), np.ones(len(levels), np.int64), weights)
        before, moments = moments.norms(), _without(moments, tally.origin, rows)
        for column in np.flatnonzero(moments.norms() < _LEAST_KEPT * before).tolist():
            if moments.norms()[column] or _varies(whole, former_counts, column):
                raise LostDigits(
                    column,
                    "has an outlier in a row that is alone in its level. Such a singleton is not fitted, but "
                    f"it is summed, and the other rows have under {_LEAST_KEPT**2:.0e} of the sum of squares",
                )
        scratch[:] = 0.0
    return Remaining(moments, whole.counts, whole.weight_parts[:, 0] * (whole.counts > 0), lost_cells)


def _varies(whole: LevelSums, former_counts: NDArray[np.int64], column: int) -> bool:
    """Do the means of the remaining levels differ? They tell a constant from a column whose sum of squares is
    lost. Those that lost rows have the rounding of these."""
    sums, kept = whole.sums[column // QUAD, :, column % QUAD], whole.counts > 0
    weights = whole.weight_parts[kept, 0]
    means, shrank = sums[kept] / weights, (whole.counts < former_counts)[kept]
    errors = _ROUNDING * (abs(means) + shrank * _ROUNDING * abs(sums).max() / weights)
    return bool((means - errors).max() > (means + errors).min())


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
