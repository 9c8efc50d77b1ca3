"""What a pass over the residuals gathers, and how two such findings join."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.bins import Grid, Ranked
from streamols._core.residuals.bulk import Bulk
from streamols._core.residuals.bulk import merge as merge_bulk

_Floats = NDArray[np.float64]
_ABSENT: Any = None

N_RESPONSE_VALUES = 8
N_SUSPECTS = 12


class Powers(NamedTuple):
    """With r the standardized residual and t its typical value, d = r − t and q = r² − t²; u is the centred
    fitted value. Their products are summed over the observations.

    The sums of the residual e and the fitted value v are weighted. There v is centred if there is an
    intercept, v·u stands in for v², and v·u² for v³.
    """

    d1: float
    d2: float
    d3: float
    d4: float
    u1: float
    u2: float
    u3: float
    u4: float
    q_u1: float
    q_u2: float
    e_v2: float
    e_v3: float
    v4: float
    v5: float
    v6: float
    press: float
    steps: float
    n_unit_leverage: float


class Sums(NamedTuple):
    powers: Powers
    statistics: _Floats  # for each measure: the count, and the sum and the squares about its typical value
    power_sums: _Floats  # of a row's vector times the square and the cube of the fitted value, weighted
    square_sums: _Floats  # of its vector in `Basis.centred` times q, without precision weights
    gram: _Floats  # of that vector without the weights, if they are precision weights; else empty
    histogram: _Floats  # of r, for `read_histogram`
    squares: _Floats  # for each number: its square times itself, the residual and the row's vector, weighted


class Findings(NamedTuple):
    """In the units of a `Basis`. Rows are numbered from the first that was read, and the worst come first."""

    n_read: int
    n_worst: int
    n_points: int
    totals: _Floats
    grids: tuple[Grid, ...]
    outliers: Ranked
    points: Ranked
    # The rest comes only from `survey`.
    influential: Ranked = _ABSENT
    suspects: Ranked = _ABSENT  # as suspects.pxd tells
    sums: Sums = _ABSENT
    bulk: Bulk | None = None
    least: _Floats = _ABSENT
    greatest: _Floats = _ABSENT
    least_response: float = inf
    ends: tuple[float, ...] = ()  # the first and the last r
    response_values: frozenset[float] = frozenset()  # a few distinct ones


def worst_first(ranked: Ranked, n_worst: int) -> Ranked:
    order = np.lexsort((ranked.rows, -ranked.keys))[:n_worst]
    return Ranked._make(column[order] for column in ranked)


def merge(earlier: Findings, later: Findings) -> Findings:
    def joined(first: Ranked, second: Ranked) -> Ranked:
        second = second._replace(rows=second.rows + earlier.n_read)
        return Ranked._make(map(np.concatenate, zip(first, second, strict=True)))

    with np.errstate(all="ignore"):  # data other than the fitted may overflow; it is refused later
        both = earlier._replace(
            n_read=earlier.n_read + later.n_read,
            totals=earlier.totals + later.totals,
            grids=tuple(map(Grid.merged, earlier.grids, later.grids)),
            outliers=worst_first(joined(earlier.outliers, later.outliers), earlier.n_worst),
        )
        if len(earlier.points.rows) <= earlier.n_points:
            both = both._replace(points=joined(earlier.points, later.points))
        if earlier.sums is _ABSENT:
            return both
        return both._replace(
            influential=worst_first(joined(earlier.influential, later.influential), earlier.n_worst),
            suspects=worst_first(joined(earlier.suspects, later.suspects), N_SUSPECTS),
            sums=_added(earlier, later),
            bulk=merge_bulk(earlier.bulk, later.bulk),
            least=np.minimum(earlier.least, later.least),
            greatest=np.maximum(earlier.greatest, later.greatest),
            least_response=min(earlier.least_response, later.least_response),
            ends=(earlier.ends or later.ends)[:1] + (later.ends or earlier.ends)[1:],
            response_values=frozenset(
                sorted(earlier.response_values | later.response_values)[:N_RESPONSE_VALUES]
            ),
        )


def _added(earlier: Findings, later: Findings) -> Sums:
    pairs: Any = zip(earlier.sums, later.sums, strict=True)
    powers, *others = (np.add(first, second) for first, second in pairs)
    if earlier.ends and later.ends:
        powers[Powers._fields.index("steps")] += np.square(later.ends[0] - earlier.ends[1])
    return Sums(Powers(*powers.tolist()), *others)
