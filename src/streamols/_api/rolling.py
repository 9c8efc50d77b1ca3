"""A regression for each window of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

from streamols._api.fits import Fits, read_only
from streamols._api.fitting import many_design
from streamols._data.batch import KEY, Role
from streamols._data.opening import Data, StatedOptions
from streamols._data.times import TIME, Duration
from streamols._inference.arithmetic import Floats
from streamols._inference.many import estimate_each
from streamols._model.design import Design, columns_of
from streamols._model.options import Columns, check_count, check_options
from streamols._model.reach import Reach, check_lengths, reach_of
from streamols._passes.comparing import run_first
from streamols._passes.windows import History, Holding, Timeline
from streamols._report.table import Table

Length = float | Duration


def rolling(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    window: Length | EllipsisType | None = ...,
    min_rows: int | None = None,
    by: Any = None,
    on: Any = None,
    half_life: Length | None = None,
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
        window: How many rows a window spans, dropped ones included, but none that `where` leaves out. With
            `on` it is a length of time, such as "30d" or a timedelta, and the window is (t - window, t], up
            to the row itself. None lets the window expand from the first row.
        min_rows: A window with fewer usable rows is NaN. By default it is the number of terms, and a window
            of rows must also be full.
        by: A column's name, or a key for each row, or a list of several. Windows stay within each group,
            whose rows may interleave.
        on: A column's name, or a time for each row. Times must not fall within a group. If they are plain
            numbers, `window` and `half_life` are in their unit.
        half_life: A row of age a weighs 0.5 ** (a / half_life). It is in rows, or with `on` in time, and
            needs no `window`.

    The other arguments are those of `regress`.
    """
    if window is ...:
        if half_life is None:
            raise TypeError("rolling needs a window or a half_life; window=None expands from the first row")
        window = None
    check_lengths(window, half_life, on is not None)
    min_rows = check_count("min_rows", min_rows)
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
    keys = [] if by is None else by if rows.lists_columns("by", by) else [by]
    roles = {Role(KEY.part, j): key for j, key in enumerate(keys)}
    if roles or on is not None:
        rows = rows.with_roles({**roles, TIME: on})
    design = many_design(rows, x, options, "rolling")
    history, _ = run_first(Holding(design, rows.source.n_rows is None, [*roles], on is not None), rows)
    summary = history.summary
    if not summary.n_rows and summary.moments.n_excluded > history.n_excluded:
        raise ValueError("no row can be used: each lacks its key, its time or a value, or is left out")
    if history.n_excluded:
        summary.require_rows()
    summary.require_meant()
    return RollingResult(history, window, half_life, min_rows)


class RollingResult(Fits):
    """The fits of `rolling`. Row i of each array is for the window that ends at row i of the data.

    >>> import streamols as so
    >>> fits = so.rolling([1, 2, 3, 4], [2, 4, 7, 10], window=2)
    >>> fits.terms, fits.nobs
    (['Intercept', 'x'], array([1, 2, 2, 2]))
    >>> fits.forecast
    array([nan, nan,  6., 10.])
    """

    # Older pickles lack these.
    _half_life: Length | None = None
    _index: Any = None
    _reach: Reach | None = None

    def __init__(
        self, history: History, window: Length | None, half_life: Length | None, min_rows: int | None
    ) -> None:
        design, timeline = history.summary.design, Timeline(history)
        reach = reach_of(window, half_life, timeline.times)
        if reach.n_rows:
            _require_room(design, reach.n_rows, min_rows)
        windows = timeline.windows(reach, n_early=0 if min_rows else (reach.n_rows or 1) - 1)
        estimates = timeline.spread(estimate_each(design, partial(timeline.solve, windows), min_rows))
        super().__init__(design, estimates, history.n_excluded)
        self._window, self._half_life = reach.n_rows or window, half_life
        self._reach, self._index = reach, timeline.index()

    @property
    def window(self) -> Length | None:
        """The rows or the time that a window spans, or None if it expands."""
        return self._window

    @property
    def half_life(self) -> Length | None:
        """The age at which a row has half its weight, or None."""
        return self._half_life

    @property
    def residual_std(self) -> Floats:
        """Each fit's standard error of the estimate."""
        return self._optional(self._estimates.residual_std)

    @property
    def forecast(self) -> Floats:
        """Each row's prediction from the window before it, which ends at the previous row of its group."""
        return self._optional(self._estimates.forecast)

    @property
    def table(self) -> Table:
        """`nobs`, `rsquared`, `params`, `std_errors`, `residual_std` and `forecast`, side by side."""
        reach, window = self._reach or Reach(1), self._window
        title = f"windows of {window:,} rows" if window and reach.n_rows else f"windows of {window}"
        title = f"{self.response} in {'expanding windows' if window is None else title}"
        if reach.half_life:
            title += f", with a half-life of {self._half_life}" + " rows" * (not reach.ages_in_time)
        return self._tabulate({}, title, ("residual_std", "forecast"), self._index)

    @property
    def _counts_rows(self) -> bool:
        return super()._counts_rows and self._half_life is None

    def _optional(self, values: Floats) -> Floats:
        return read_only(values if len(values) == len(self) else np.full(len(self), np.nan))


def _require_room(design: Design, n_rows: int, min_rows: int | None) -> None:
    if min_rows and min_rows > n_rows and not design.spec.frequency:
        raise ValueError(f"min_rows is {min_rows:,}, but a window has only {n_rows:,} rows")
    if n_rows < (n_terms := len(columns_of(design.coding)) + design.spec.intercept):
        raise ValueError(
            f"a window of {n_rows:,} is too short for {n_terms:,} terms: it needs a row for each"
        )
