"""A regression for each window of rows."""

from __future__ import annotations

from streamols._core.batched.estimates import Estimates
from streamols._passes.layout import Layout
from streamols._report.table import Table
from streamols._results.fits import Fits


class RollingResult(Fits):
    """The fits of `rolling`. Row i of each array is for the window that ends at row i of the data.

    >>> import streamols as so
    >>> fits = so.rolling([1, 2, 3, 4], [2, 4, 7, 10], window=2)
    >>> fits.terms, fits.nobs
    (['Intercept', 'x'], array([1, 2, 2, 2]))
    """

    def __init__(self, layout: Layout, estimates: Estimates, window: int | None) -> None:
        super().__init__(layout, estimates)
        self._window = window

    @property
    def window(self) -> int | None:
        """The rows that a window spans, or None if it expands."""
        return self._window

    @property
    def table(self) -> Table:
        """`nobs`, `rsquared`, `params` and `std_errors`, side by side."""
        windows = f"windows of {self._window:,} rows" if self._window else "expanding windows"
        return self._tabulate({}, f"{self.response} in {windows}")
