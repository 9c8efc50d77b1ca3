"""From a tally to the effects of its factors on every column, and to the moments of what they leave.

With T the sums by level, A the effects and r = T − D'WD·A, the cross products that are left are Z'WZ − T'A −
A'r. That holds for any A, and errs by the square of A's own error. It is formed in double-double, since the
effects may explain nearly everything.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level, links, within
from streamols._core.levels.cells import Cells
from streamols._core.levels.products import products_of
from streamols._core.levels.remaining import remaining
from streamols._core.levels.schur import Schur
from streamols._core.levels.solving import MAX_ROUNDS, UNLIKE_WEIGHTS, NotConverged, Solver
from streamols._core.levels.tally import QUAD, Floats, Tally, recentred
from streamols._core.moments.moments import Moments
from streamols._core.solve.solver import solve

# A column's effects may leave an error of this share of what the other columns cannot explain of it, both
# squared.
_ERROR = 1e-21
_FIRST_ERROR = 1e-23  # of its whole sum of squares, while that is all that is known
_LEAST_LEFT = 1e-26  # of the same; what has less is aliased
_EFFECTS_ERROR = 1e-25  # of the same, where the effects have a solve of their own
_LEAST_ERROR = 1e-56  # of the same; a residual in double-double shows little less


class Absorption(NamedTuple):
    """Nothing changes it. The levels of all factors stand in one list, each factor's at its `places`."""

    moments: Moments
    """Of the rows that are no singletons."""
    within: Moments
    """With the same means, and the cross products of what the factors leave."""
    effects: Floats
    """Quad × level × record. A row's add up to its fitted value less the mean. NaN for an empty level."""
    counts: NDArray[np.int64]
    weights: Floats
    places: Sequence[slice]
    all_cells: Cells | None
    lost_cells: NDArray[np.int64]
    """One for each singleton."""
    rank: int
    """The levels, less the redundant ones."""
    spanned: Collection[int]
    """The factors that add nothing to the rank, since a finer one is there."""

    @property
    def cells(self) -> Cells | None:
        """Of the rows that are no singletons. It is a copy if there are any, so it is not kept."""
        return (
            self.all_cells.without(self.lost_cells)
            if self.all_cells and self.n_singletons
            else self.all_cells
        )

    @property
    def n_singletons(self) -> int:
        return len(self.lost_cells)

    @property
    def n_levels(self) -> list[int]:
        """That have rows."""
        return [int(np.count_nonzero(self.counts[place])) for place in self.places]


def absorb(
    tally: Tally,
    moments: Moments,
    responses: Sequence[int],
    frequency: bool,
    n_threads: int | None,
    looseness: float = 1.0,
) -> Absorption:
    """With the cells' `looseness`, effects that only light cells tie together are as exact as any."""
    tally = recentred(tally, moments)
    lead = tally.cells.lead if tally.cells else 0
    order = sorted(range(len(tally.factors)), key=lambda factor: factor == lead)  # the nodes come first
    ends = dict(zip(order, accumulate(tally.n_levels[factor] for factor in order), strict=True))
    places = [slice(ends[factor] - count, ends[factor]) for factor, count in enumerate(tally.n_levels)]
    effects = by_level.new_records(len(tally.origin) // QUAD, ends[lead])
    rest = remaining(tally, moments, places, frequency, effects)
    if tally.cells is None:
        (sums, counts, weights), units = tally.factors[0], within.units_of(moments)
        for quad, own in enumerate(effects):
            by_level.find_means(sums[quad], counts, weights, own)
        left = within.within(moments, tally.origin, products_of([(sums, effects)], units, n_threads))
    else:
        try:
            left = _refine(tally, moments, responses, effects, n_threads, looseness)
        except NotConverged:
            raise NotConverged(links.weight_ratio(tally.cells)) from None
    means = within.means_about(rest.moments, tally.origin)
    for quad, own in enumerate(effects):
        by_level.add_to_all(-means[:, QUAD * quad :][:, :QUAD].reshape(1, -1), own[places[lead]])
    effects[:, np.flatnonzero(rest.counts == 0)] = np.nan
    n_redundant, spanned = links.count_redundant(
        tally.cells, rest.lost_cells, [rest.counts[p] for p in places]
    )
    return Absorption(
        moments=rest.moments,
        within=within.with_means(left, rest.moments),
        effects=effects,
        counts=rest.counts,
        weights=rest.weights,
        places=places,
        all_cells=tally.cells,
        lost_cells=rest.lost_cells,
        rank=int(np.count_nonzero(rest.counts)) - n_redundant,
        spanned=spanned,
    )


def _refine(
    tally: Tally,
    moments: Moments,
    responses: Sequence[int],
    effects: Floats,
    n_threads: int | None,
    looseness: float,
) -> Moments:
    """Fill in the effects, and return the moments of what they leave."""
    assert tally.cells is not None
    others, schur = list(tally.factors), Schur(tally.cells, tally.n_levels, n_threads)
    lead, units = others.pop(tally.cells.lead), within.units_of(moments)
    solver = Solver(schur, np.concatenate([factor.weight_parts[:, 0] for factor in others]))
    node_sums = np.concatenate([factor.sums for factor in others], axis=1)
    of_nodes, of_lead, residuals = effects[:, : schur.n_nodes], effects[:, schur.n_nodes :], node_sums.copy()
    quad_units, totals = units.reshape(-1, QUAD), _squares(moments, units)

    def find_residual(quad: int, are_zero: bool = False) -> Floats:
        so_far = None if are_zero else of_nodes[quad]
        residuals[quad] = -schur.fit(lead.sums[quad], lead.counts, lead.weights, so_far, of_lead[quad])
        by_level.add_records(None, node_sums[quad], residuals[quad])
        return np.asarray(residuals[quad, :, :QUAD] / quad_units[quad])

    hidden = max(links.weight_ratio(tally.cells) / UNLIKE_WEIGHTS, 1.0)
    is_strict = hidden > 1 or looseness > 1

    def largest_residual(squares: Floats) -> Floats:
        """The steps may not show an error along light cells. It can exceed the residual's size by the ratio
        of the weights, but not the root of that size times the total."""
        shares = np.clip(squares / np.where(totals, totals, 1.0), 1 / hidden, 1.0)
        for_fit = np.maximum(_ERROR * squares * shares, _LEAST_ERROR * totals)
        return np.minimum(for_fit, _EFFECTS_ERROR * totals / looseness**2 if looseness > 1 else np.inf)

    left = moments

    def judge() -> tuple[NDArray[np.bool_], Floats]:
        nonlocal left
        pairs = [(lead.sums, of_lead), (node_sums, of_nodes), (of_nodes, residuals)]
        left = within.within(moments, tally.origin, products_of(pairs, units, n_threads))
        squares = np.maximum(_own_squares(left, responses, totals, units), _LEAST_LEFT * totals)
        needed = _ERROR * squares
        is_off = ~(np.concatenate([*map(solver.error_of, rounded)]) <= needed)
        if is_strict:
            is_off |= ~(
                np.concatenate([*map(solver.size_of, rounded)]) <= (largest := largest_residual(squares))
            )
            needed = np.minimum(needed, largest * solver.growth)
        return is_off & (totals > 0), needed

    rounded = [find_residual(quad, are_zero=True) for quad in range(len(effects))]
    n_rounds = MAX_ROUNDS * (3 if is_strict else 1)
    solver.refine(of_nodes, rounded, find_residual, _FIRST_ERROR * totals, quad_units, judge, n_rounds)
    return left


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
