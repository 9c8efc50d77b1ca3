from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.residuals.bins import Grid, Ranked
from streamols._core.residuals.bulk import Bulk
from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]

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
    influential: Ranked
    sums: Sums
    bulk: Bulk | None
    least: _Floats
    greatest: _Floats
    ends: tuple[float, ...]  # the first and the last r
    response_values: frozenset[float]  # a few distinct ones

def survey(data: Rows, basis: Basis, n_worst: int, n_points: int, start: int, stop: int) -> Findings:
    """It keeps up to `n_points` rows, or with 0 counts them in grids."""

def scatter(
    data: Rows, basis: Basis, by_predictor: bool, n_worst: int, n_points: int, start: int, stop: int
) -> Findings:
    """Of the response against the first predictor, or against the fitted value."""

def merge(earlier: Findings, later: Findings) -> Findings: ...
