"""How far a factor's effects alone make neighbouring residuals unlike, as they do in a sorted panel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._inference.arithmetic import Floats, quotient
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.second import SecondPass

_NEGLIGIBLE = 0.005  # levels for each row


class _Run(NamedTuple):
    shared: float
    ends: NDArray[np.intp]
    """Factor × the first and the last row's level. Empty if there is no row."""


class Neighbouring(SecondPass[_Run, float]):
    """Two rows of a level of T have an entry of 1/T in the hat matrix, and their residuals covary by minus
    that.

    The total is the correlation that independent errors would leave. Weights are taken to be even in a level.
    """

    takes_arrays = False

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self._listed = listed_factors(solution)
        self._shares = [*level_shares(solution)]

    def on_batch(self, encoded: Encoded) -> _Run:
        rows = encoded.rows
        codes = [
            *(rows.keys if self.solution.absorption else ()),
            *(encoded.codes[n][:] for n in self._listed),
        ]
        is_used = rows.usable(0, rows.n_rows)
        for own, shares in zip(codes, self._shares, strict=True):
            is_used = is_used & (own >= 0) & np.isfinite(shares.take(own, mode="clip"))
        levels = np.array(codes, np.intp)[:, is_used]
        return _Run(self._shared(levels), levels[:, [0, -1]] if levels.size else levels)

    def merge(self, earlier: _Run, later: _Run) -> _Run:
        if not (earlier.ends.size and later.ends.size):
            return earlier if earlier.ends.size else later
        ends = np.hstack([earlier.ends, later.ends])
        return _Run(earlier.shared + later.shared + self._shared(ends[:, 1:3]), ends[:, [0, 3]])

    def finish(self, whole: _Run) -> float:
        return -whole.shared / (self.solution.df_resid or 1)

    def _shared(self, levels: NDArray[np.intp]) -> float:
        """Where neighbours share several factors' levels, those are mostly nested, and the finest counts."""
        entries = [
            np.where(own[1:] == own[:-1], shares[own[1:]], 0.0)
            for own, shares in zip(levels, self._shares, strict=True)
        ]
        return float(np.max(entries, axis=0).sum())


def matters(solution: Solution) -> bool:
    n_levels = solution.n_absorbed + sum(
        len(solution.design.factors[n].levels) for n in listed_factors(solution)
    )
    return n_levels > _NEGLIGIBLE * solution.nobs and not solution.repeats_rows


def listed_factors(solution: Solution) -> list[str]:
    """Those that have an effect for each level."""
    design = solution.design
    return [name for name in design.factors if name in solution.coding and (name,) in design.crossed]


def level_shares(solution: Solution) -> Iterator[Floats]:
    """For each factor, 1/T of each level."""
    design, observed = solution.design, solution.observed
    if absorption := solution.absorption:
        yield from (quotient(1.0, absorption.counts[place]) for place in absorption.places)
    for name in listed_factors(solution):
        columns = [design.places[((name, level),)] for level in design.factors[name].levels]
        yield np.minimum(quotient(1.0, observed.means()[columns] * observed.n_rows), 1.0)
