"""A regression for each window of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from streamols._api.fits import Fits
from streamols._api.fitting import many_design
from streamols._data.opening import Data, StatedOptions
from streamols._inference.many import estimate_each
from streamols._model.design import columns_of
from streamols._model.options import Columns, check_count, check_options
from streamols._passes.comparing import run_first
from streamols._passes.windows import History, Holding
from streamols._report.table import Table


def rolling(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    window: int | None,
    min_rows: int | None = None,
    formula: str | None = None,
    where: str | None = None,
    fit_intercept: bool = True,
    categorical: Columns = (),
    numeric: Columns = (),
    baseline: Mapping[str, Any] | None = None,
    weights: Any = None,
    weight_kind: str = "precision",
    missing: str = "drop",
    tolerance: float | None = None,
    read_options: StatedOptions = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> RollingResult:
    """Fit the window of rows that ends at each row. Each is as accurate as a fresh fit of its rows.

    >>> import streamols as so
    >>> so.rolling([1, 2, 3, 4], [2, 4, 7, 10], window=2).params
    array([[nan, nan],
           [ 0.,  2.],
           [-2.,  3.],
           [-2.,  3.]])

    Args:
        window: How many rows of the data a window spans, dropped ones included, but none that
            `where` leaves out. The fits are NaN until that many have passed. None lets the window expand
            from the first row.
        min_rows: A window with fewer usable rows is NaN. By default, the number of terms.

    The other arguments are those of `regress`.
    """
    window, min_rows = check_count("window", window), check_count("min_rows", min_rows)
    options = check_options(
        formula,
        where,
        fit_intercept,
        missing,
        categorical,
        numeric,
        baseline,
        n_threads,
        weight_kind,
        tolerance,
    )
    rows = Data(data, y, weights, read_options=read_options, progress=progress)
    design = many_design(rows, x, options, "rolling")
    if window and min_rows and min_rows > window and not design.spec.frequency:
        raise ValueError(f"min_rows is {min_rows:,}, but a window has only {window:,} rows")
    history, _ = run_first(Holding(design, copies=rows.source.n_rows is None), rows)
    summary = history.summary
    if summary.moments.n_excluded:
        summary.require_rows()
    summary.require_meant()
    if window and window < (n_terms := len(columns_of(summary.design.coding)) + design.spec.intercept):
        raise ValueError(
            f"a window of {window:,} is too short for {n_terms:,} terms: it needs a row for each"
        )
    return RollingResult(history, window, min_rows)


class RollingResult(Fits):
    """The fits of `rolling`. Row i of each array is for the window that ends at row i of the data.

    >>> import streamols as so
    >>> fits = so.rolling([1, 2, 3, 4], [2, 4, 7, 10], window=2)
    >>> fits.terms, fits.nobs
    (['Intercept', 'x'], array([1, 2, 2, 2]))
    """

    def __init__(self, history: History, window: int | None, min_rows: int | None) -> None:
        design, self._window = history.summary.design, window
        estimates = history.spread(estimate_each(design, partial(history.solve, window), min_rows))
        super().__init__(design, estimates, history.summary.moments.n_excluded)

    @property
    def window(self) -> int | None:
        """The rows that a window spans, or None if it expands."""
        return self._window

    @property
    def table(self) -> Table:
        """`nobs`, `rsquared`, `params` and `std_errors`, side by side."""
        windows = f"windows of {self._window:,} rows" if self._window else "expanding windows"
        return self._tabulate({}, f"{self.response} in {windows}")
