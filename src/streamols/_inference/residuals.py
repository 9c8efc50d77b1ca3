"""What a pass over the residuals finds: plain data, whose size does not grow with the rows.

Counts are of observations: a row counts once, or as often as its frequency weight says.
With precision weights, all that is standardized or tested is √w·e; `residual` and `deleted` stay plain.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import nan
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamols._core.residuals.bins import Ranked
from streamols._inference.arithmetic import Floats
from streamols._inference.curvature import Square
from streamols._inference.distributions import Test

Columns = Mapping[str, NDArray[Any]]
"""Arrays of one length, by name."""

FEW_ROWS = 5_000
"""Up to so many rows are kept one by one; more are binned."""
N_WORST = 50
"""How many of the most extreme rows are kept."""


class Histogram(NamedTuple):
    """`counts[i]` values lie between `edges[i]` and `edges[i + 1]`, and the outer bins are not empty.

    Inner edges are multiples of 1/64 up to ±4. Further out the bins widen, in step with the distance.
    """

    edges: Floats
    counts: Floats


class Density(NamedTuple):
    """`counts[i, j]` points lie in bin i of x and bin j of y. An axis has up to 256 equal bins."""

    x_edges: Floats
    y_edges: Floats
    counts: Floats


@dataclass(frozen=True)
class ResidualSummary:
    """A table of rows has `row` (from 0, counted in the input), `count`, and `influence` up to `dffits`.

    Where `leverage` is 1, every column that divides by 1 − leverage is NaN. `deleted_studentized` is infinite
    where the other rows fit perfectly. In a perfect fit, all that divides by the residuals' spread is NaN.
    Where leverages are unknown there is also `slope_leverage`, the part that the slopes alone give a row. It
    and `standardized` then rank the rows, and stand in for `leverage` and `studentized` in the bins.
    """

    nobs: float
    durbin_watson: float
    skewness: float
    kurtosis: float
    press: float
    breusch_pagan: Test
    white: Test
    reset: Test
    jarque_bera: Test
    effect_sizes: Mapping[str, float]
    """For "breusch_pagan" and "white", the R² of the squared residuals. For "reset", the share of the
    residual sum of squares that the powers of the fitted value explain."""
    squares: Mapping[int, Square]
    """By the column of each numeric term that is not aliased."""
    expected_correlation: float
    """Of neighbouring residuals, from the factors' effects alone."""
    is_positive: bool
    """Whether the response is so in every row."""
    suspects: Ranked
    """The rows that pull hardest, for `sway`."""
    share_beyond_2: float
    share_beyond_3: float
    """Of the standardized residuals, in absolute value."""
    n_unit_leverage: int
    """The rows that the fit must pass through."""
    n_response_values: int
    """The distinct values of the response, counted up to 8."""
    residual_statistics: Columns
    """`statistic`, `min`, `max`, `mean`, `std` and `n`: a row for each column of `influence` but `dffits`,
    and for `standardized_fitted`, `fitted_std_error` and `adjusted_fitted`."""
    outliers: Columns
    """Up to `N_WORST` rows, by falling absolute `deleted_studentized`. None of them is NaN there."""
    influential: Columns
    """Up to `N_WORST` rows: those of leverage 1, then the others by falling `cooks_distance`."""
    reasons: Mapping[str, str]
    """A clause such as "the fit is perfect" for each field above, or column of `influence`, that has NaN."""
    histogram: Histogram | None
    """Of `standardized`, for any number of rows. None if that is NaN."""
    points: Columns | None
    """Every row in order, if there are at most `FEW_ROWS`."""
    by_fitted: Density | None
    """`fitted` × `standardized`, for more rows than that, unless `standardized` is NaN."""
    by_leverage: Density | None
    """`leverage` × `studentized`, likewise. Rows of leverage 1 are not in it."""
    is_ordered: bool
    """Whether the data has an order. If not, `row` counts the rows as they came in this pass."""

    def without_order(self) -> ResidualSummary:
        """Rows that were neighbours by chance say nothing of independence."""
        reasons = {**self.reasons, "durbin_watson": "the rows have no order, since the data was not sorted"}
        return replace(self, durbin_watson=nan, reasons=reasons, is_ordered=False)


@dataclass(frozen=True)
class Scatter:
    """The response against the only predictor if that is a number, or else against the fitted value."""

    predictor: str | None
    """The name of the term along x, or None for the fitted value. Dates are days since 1970."""
    x: Floats
    y: Floats
    """Every row if there are at most `FEW_ROWS`; or else the `N_WORST` that lie furthest from the fit."""
    density: Density | None
    """Of all rows, if there are more than `FEW_ROWS`."""
