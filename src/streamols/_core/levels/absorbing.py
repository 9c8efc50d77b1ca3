"""From a tally to the effects of its factors on every column, and to the moments of what they leave.

With T the sums by level, A the effects and r = T − D'WD·A, the cross products that are left are Z'WZ − T'A −
A'r. That holds for any A, and errs by the square of A's own error. It is formed in double-double, since the
effects may explain nearly everything.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level, singletons, within
from streamols._core.levels.cells import Cells
from streamols._core.levels.schur import Schur
from streamols._core.levels.solving import MAX_ROUNDS, NotConverged, Solver
from streamols._core.levels.tally import QUAD, Floats, LevelSums, Tally
from streamols._core.moments.moments import Moments
from streamols._core.solve.solver import solve
from streamols._core.threads import run_all

# A column's effects may leave an error of this share of what the other columns cannot explain of it, both
# squared.
_ERROR = 1e-21
_FIRST_ERROR = 1e-23  # of its whole sum of squares, while that is all that is known
_LEAST_LEFT = 1e-26  # of the same; what has less is aliased
_CYCLES_PER_PRODUCT = 20


class Absorption(NamedTuple):
    """Nothing changes it. The levels of all factors stand in one list, each factor's at its `places`."""

    moments: Moments
    """Of the rows that are no singletons."""
    within: Moments
    """With the same means, and the cross products of what the factors leave."""
    effects: Floats
    """Quad × level × record. A row's add up to its fitted value less the mean. NaN for a level without
    rows."""
    counts: NDArray[np.int64]
    weights: Floats
    places: Sequence[slice]
    cells: Cells | None
    n_singletons: int
    rank: int
    """The levels, less the redundant ones: those of the first two factors exactly, and one of each other."""

    @property
    def n_levels(self) -> list[int]:
        """That have rows."""
        return [int(np.count_nonzero(self.counts[place])) for place in self.places]


class OnlySingletons(ValueError):
    pass


def absorb(
    tally: Tally, moments: Moments, responses: Sequence[int], frequency: bool, n_threads: int | None
) -> Absorption:
    lead = tally.cells.lead if tally.cells else 0
    order = sorted(range(len(tally.factors)), key=lambda factor: factor == lead)  # the nodes come first
    ends = dict(zip(order, accumulate(tally.n_levels[factor] for factor in order), strict=True))
    places = [slice(ends[factor] - count, ends[factor]) for factor, count in enumerate(tally.n_levels)]
    n_rows = moments.n_rows
    if any((factor.counts == 1).any() for factor in tally.factors):
        tally, moments = _without_singletons(tally, moments, places, 1.0 if frequency else np.inf, n_threads)
    effects = by_level.new_records(len(tally.origin) // QUAD, ends[lead])
    if tally.cells is None:
        (sums, counts, weights), units = tally.factors[0], within.units_of(moments)
        for quad, own in enumerate(effects):
            by_level.find_means(sums[quad], counts, weights, own)
        left = within.within(moments, tally.origin, _products([(sums, effects)], units, n_threads))
    else:
        left = _refine(tally, moments, responses, effects, n_threads)
    counts = np.concatenate([tally.factors[factor].counts for factor in order])
    weights = np.concatenate([tally.factors[factor].weight_parts[:, 0] for factor in order])
    means = within.means_about(moments, tally.origin)
    for quad, own in enumerate(effects):
        by_level.add_to_all(-means[:, QUAD * quad :][:, :QUAD].reshape(1, -1), own[places[lead]])
    effects[:, np.flatnonzero(counts == 0)] = np.nan
    rank = int(np.count_nonzero(counts)) - _count_components(tally) - max(len(places) - 2, 0)
    return Absorption(
        moments, left, effects, counts, weights, places, tally.cells, n_rows - moments.n_rows, rank
    )


def _count_components(tally: Tally) -> int:
    """Of the graph whose edges are the cells of the first two factors."""
    if tally.cells is None:
        return 0
    fewer, more = sorted((0, 1), key=tally.n_levels.__getitem__)
    used = np.flatnonzero(tally.factors[fewer].counts)
    _, roots = tally.cells.connect(more, fewer, tally.n_levels[more], tally.n_levels[fewer], len(used) - 1)
    return int(np.count_nonzero(roots[used] == used))


def _joined(factors: Sequence[LevelSums], places: Sequence[slice]) -> LevelSums:
    whole = LevelSums.zeros(len(factors[0].sums), max(p.stop for p in places), factors[0].weights is not None)
    for factor, place in zip(factors, places, strict=True):
        factor.copy_into(whole.part(place))
    return whole


def _without_singletons(
    tally: Tally, moments: Moments, places: Sequence[slice], most_weight: float, n_threads: int | None
) -> tuple[Tally, Moments]:
    whole, firsts = _joined(tally.factors, places), np.array([place.start for place in places], np.intp)
    levels, cells = singletons.remove(tally.cells, firsts, *whole, most_weight)
    if len(levels) == moments.n_rows:
        raise OnlySingletons
    weights = None if whole.weights is None else whole.weights[levels]
    rows = LevelSums(whole.sums.take(levels, axis=1), np.ones(len(levels), np.int64), weights)
    values, total = np.zeros_like(rows.sums), LevelSums.zeros(len(rows.sums), 1, True)
    nowhere = np.zeros(len(levels), np.int32)
    assert total.weights is not None
    by_level.add_weights(nowhere, rows.weight_parts, total.weights)
    for quad, sums in enumerate(rows.sums):
        by_level.find_means(sums, rows.counts, weights, values[quad])
        by_level.add_records(nowhere, sums, total.sums[quad])
    products = _products([(rows.sums, values)], within.units_of(moments), n_threads)
    log_weight = float(np.log(rows.weight_parts[:, 0]).sum())
    moments = within.without_rows(
        moments, tally.origin, products, total.sums, total.weights[0], len(levels), log_weight
    )
    empty = np.flatnonzero(whole.counts == 0)
    whole.sums[:, empty] = 0.0
    if whole.weights is not None:
        whole.weights[empty] = 0.0
    return Tally(
        tally.origin, [*map(whole.part, places)], tally.cells and tally.cells.without(cells)
    ), moments


def _refine(
    tally: Tally, moments: Moments, responses: Sequence[int], effects: Floats, n_threads: int | None
) -> Moments:
    """Fill in the effects: float64 finds each correction, from a residual that is exact."""
    assert tally.cells is not None
    others, schur = list(tally.factors), Schur(tally.cells, tally.n_levels, n_threads)
    lead, units = others.pop(tally.cells.lead), within.units_of(moments)
    solver = Solver(schur, np.concatenate([factor.weight_parts[:, 0] for factor in others]))
    node_sums = np.concatenate([factor.sums for factor in others], axis=1)
    of_nodes, of_lead, residuals = effects[:, : schur.n_nodes], effects[:, schur.n_nodes :], node_sums.copy()
    quad_units, totals = units.reshape(-1, QUAD), _squares(moments, units)

    def find_residual(quad: int, so_far: Floats | None) -> None:
        residuals[quad] = -schur.fit(lead.sums[quad], lead.counts, lead.weights, so_far, of_lead[quad])
        by_level.add_records(None, node_sums[quad], residuals[quad])

    def rounded(quad: int) -> Floats:
        return np.asarray(residuals[quad, :, :QUAD] / quad_units[quad])

    allowed, unfinished = _FIRST_ERROR * totals, list(range(len(effects)))
    for quad in unfinished:
        find_residual(quad, None)
    for _ in range(MAX_ROUNDS):
        for quad in unfinished:
            goal = np.where(own := allowed[QUAD * quad :][:QUAD], own, np.inf)
            solver.correct(of_nodes[quad], rounded(quad), goal, quad_units[quad])
            find_residual(quad, of_nodes[quad])
        pairs = [(lead.sums, of_lead), (node_sums, of_nodes), (of_nodes, residuals)]
        left = within.within(moments, tally.origin, _products(pairs, units, n_threads))
        needed = _ERROR * np.maximum(_own_squares(left, responses, totals, units), _LEAST_LEFT * totals)
        errors = np.concatenate([solver.error_of(rounded(quad)) for quad in range(len(effects))])
        is_off = ~(errors <= needed) & (totals > 0)
        if not (unfinished := np.flatnonzero(is_off.reshape(-1, QUAD).any(axis=1)).tolist()):
            return left
        allowed = needed / 100
    raise NotConverged


def _squares(moments: Moments, units: Floats) -> Floats:
    squares = np.zeros(len(units))
    squares[: moments.width] = (moments.norms() / units[: moments.width]) ** 2
    return squares


def _own_squares(left: Moments, responses: Sequence[int], totals: Floats, units: Floats) -> Floats:
    """What the other columns leave of each, in any model of them. An aliased one counts whole."""
    own, columns = _squares(left, units), [j for j in range(left.width) if j not in responses]
    fit = solve(left, columns, responses)
    inverses = (fit.error_factors()[1:] * units[columns]) ** 2
    for target, (response, slopes) in enumerate(zip(responses, fit.slopes, strict=True)):
        own[response] = (fit.response_norms(target)[1] / units[response]) ** 2
        if totals[response]:
            least = max(own[response], _LEAST_LEFT * totals[response])
            inverses += (slopes * units[columns] / units[response]) ** 2 / least
    own[columns] = np.where(np.isnan(inverses), own[columns], 1 / inverses)
    return own


def _products(pairs: Sequence[tuple[Floats, Floats]], units: Floats, n_threads: int | None) -> Floats:
    """The lower triangle of Σ leftᵀ·right, as `within` takes it."""
    n_quads = len(units) // QUAD
    out = by_level.new_records(n_quads, len(units))

    def add(i: int, j: int) -> None:
        rows, columns = slice(QUAD * i, QUAD * (i + 1)), slice(QUAD * j, QUAD * (j + 1))
        for left, right in pairs:
            by_level.add_products(left[i], units[rows], right[j], units[columns], out[j, rows])

    tasks = [partial(add, i, j) for i in range(n_quads) for j in range(i + 1)]
    run_all(tasks, _CYCLES_PER_PRODUCT * pairs[0][0].shape[1], n_threads)
    return out
