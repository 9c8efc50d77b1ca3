"""One call from a series to a regression for each of its windows."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamols._data.options import check_options
from streamols._data.sources import Source
from streamols._passes.fitting import check_model
from streamols._passes.windows import check_count, fit_windows
from streamols._results.rolling import RollingResult


def rolling(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    window: int | None,
    min_rows: int | None = None,
    formula: str | None = None,
    fit_intercept: bool = True,
    categorical: str | Sequence[str | int] = (),
    baseline: Mapping[str, Any] | None = None,
    weights: Any = None,
    weight_kind: str = "precision",
    missing: str = "drop",
    tolerance: float | None = None,
    read_options: Mapping[str, Any] | None = None,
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
        window: How many rows of the data a window spans, dropped ones included. The fits are NaN until
            that many have passed. None lets the window expand from the first row.
        min_rows: A window with fewer usable rows is NaN. By default, the number of terms.

    The other arguments are those of `regress`.
    """
    window, min_rows = check_count("window", window), check_count("min_rows", min_rows)
    options = check_options(
        fit_intercept, missing, weight_kind, categorical, baseline, tolerance, n_threads=n_threads
    )
    source = Source(data, y, weights, read_options=read_options, progress=progress)
    design, options = source.design(x, formula, options)
    check_model(design.recipe, options, has_formula=formula is not None)
    return RollingResult(*fit_windows(source, design, options, window, min_rows), window)
