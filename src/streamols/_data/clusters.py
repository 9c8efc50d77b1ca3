"""A column of cluster labels, as keys that mean the same in every chunk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.chunks import Chunk
from streamols._data.labels import Labels, spell

CLUSTER = "\0cluster"


def cluster_keys(chunk: Chunk) -> tuple[NDArray[Any], Any]:
    """Keys, and each row's index among them or -1 if it is missing. None stands for 0, 1, 2 and so on.

    Numbers and dates become int64 without a sort; text becomes objects. Keys may repeat.
    """
    column = chunk.column(CLUSTER, as_labels=True)
    if isinstance(column, Labels):
        return _from_values(column.values), column.codes
    values, missing = np.ma.getdata(column), np.ma.getmask(column)
    if values.dtype.kind in "fMm":
        missing = missing | np.isnan(values)
    return _from_numbers(values), np.where(missing, -1, np.arange(len(values))) if np.any(missing) else None


def _from_values(values: Any) -> NDArray[Any]:
    kinds = set(map(type, values))
    if all(issubclass(kind, int | float | np.number) for kind in kinds):
        numbers = np.asarray(values)
        if numbers.dtype != object:
            return _from_numbers(numbers)
    return np.fromiter(values if kinds == {str} else map(spell, values), object, len(values))


def _from_numbers(values: NDArray[Any]) -> NDArray[np.int64]:
    """4 and 4.0 get one key, as do equal dates in different units. Other floats go by their bits."""
    if values.dtype.kind in "Mm":
        unit, count = np.datetime_data(values.dtype)
        if unit in ("W", "D", "h", "m", "s", "ms", "us"):  # distant dates wrap around, and stay distinct
            nanoseconds = np.ones(1, f"m8[{count}{unit}]").astype("m8[ns]").view(np.int64)
            return values.astype(np.int64) * nanoseconds
    if values.dtype.kind != "f":
        return np.asarray(values, dtype=np.int64)
    floats = values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        whole = floats.astype(np.int64)
    return np.where(whole == floats, whole, floats.view(np.int64))
