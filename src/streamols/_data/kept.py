"""Columns that are carried along beside a table's figures, with their values unchanged."""

from decimal import Decimal
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data import periods
from streamols._data.batch import Series
from streamols._data.columns import is_a, stored_column
from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.keys import as_objects
from streamols._data.labels import Labels


def kept_array(series: Series) -> NDArray[Any]:
    """A copy. What NumPy has no type for, such as text, or whole numbers with gaps, becomes objects."""
    if is_a(series, "polars", "Series") and type(series.dtype).__name__ in ("String", "Categorical", "Enum"):
        return as_objects(series.to_list())
    try:
        column = stored_column(series, as_labels=True)
    except (UnusableCell, UnusableType):
        return _objects(series)
    if isinstance(column, Labels):
        return as_objects([*column.values, None]).take(column.codes, mode="wrap")
    if periods.frequency_of(column):
        return as_objects(as_periods(column))
    if _has_zones_or_decimals(series):
        return _objects(series)
    values, mask = np.array(column), np.ma.getmaskarray(column)
    if mask.any():
        values = values if values.dtype.kind in "fMm" else values.astype(object)
        values[mask] = None
    return values


def kept_rows(series: Series, rows: NDArray[np.int64]) -> Series:
    """Some of its rows, in the same type."""
    if not hasattr(series, "to_pylist"):
        return series[rows]
    try:
        return series.take(rows)
    except NotImplementedError:  # as for Arrow's views of strings
        return import_module("pyarrow").array([series[row].as_py() for row in rows.tolist()], series.type)


def as_periods(starts: NDArray[Any]) -> Series:
    """pandas's array of them, or else their text."""
    frequency = str(periods.frequency_of(starts))
    if find_spec("pandas") is None:
        return as_objects(periods.spelled(starts, frequency))
    return import_module("pandas").DatetimeIndex(starts).to_period(frequency).array


def _objects(series: Series) -> NDArray[Any]:
    return as_objects(series.to_pylist() if hasattr(series, "to_pylist") else list(series))


def _has_zones_or_decimals(series: Series) -> bool:
    if isinstance(series, np.ndarray):
        return series.dtype == object and any(
            isinstance(v, Decimal) or getattr(v, "tzinfo", None) for v in series
        )
    dtype = (
        series.type if hasattr(series, "to_pylist") else getattr(series.dtype, "pyarrow_dtype", series.dtype)
    )
    has_zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
    return bool(has_zone) or str(dtype).lower().startswith("decimal")
