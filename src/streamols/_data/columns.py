"""One column, from any library, as a NumPy array (perhaps masked) or as labels."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.adapters import arrow, pandas, polars
from streamols._data.adapters.objects import Column, from_numpy, has_huge_floats
from streamols._data.labels import Labels
from streamols._data.sparse import SparseColumn

__all__ = ["Column", "as_array", "is_a", "is_sparse", "plain_numbers", "stored_column", "to_column"]


def is_a(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing the library."""
    return _descends(value.__class__, library, classes)


@lru_cache(maxsize=1024)
def _descends(cls: type, library: str, classes: tuple[str, ...]) -> bool:
    module = sys.modules.get(library)
    return module is not None and issubclass(cls, tuple(getattr(module, name, ()) for name in classes))


def is_sparse(data: object) -> bool:
    """Whether it is one of SciPy's sparse arrays or matrices, or of those that Dask prefers."""
    return is_a(data, "scipy.sparse", "spmatrix", "sparray") or is_a(data, "sparse", "SparseArray")


def as_array(values: Any) -> NDArray[Any]:
    """An array-like as an array, with no copy if it is one and no loss if it is a list."""
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    has_masks = isinstance(values, list | tuple) and values and is_a(values[0], "numpy.ma", "MaskedArray")
    try:
        array = np.ma.array(values) if has_masks else np.asarray(values)
    except ValueError:
        raise ValueError("the rows of the data differ in length") from None
    # NumPy turns numbers that stand beside text into text, and whole numbers beside floats into floats.
    if isinstance(values, list | tuple) and (array.dtype.kind in "US" or has_huge_floats(array)):
        return np.array(values, dtype=object)
    return array


def plain_numbers(series: Any) -> NDArray[Any] | None:
    """The column where it lies, if it is one buffer of numbers that needs no conversion."""
    if isinstance(series, np.ndarray):
        return series if series.dtype.kind in "fiub" else None
    if is_a(series, "polars", "Series"):
        is_plain = type(series.dtype).__name__ in polars.NUMBERS and series.n_chunks() == 1
        return series.to_numpy() if is_plain and not series.null_count() else None
    if is_a(series, "pyarrow", "ChunkedArray"):
        is_plain = str(series.type) in arrow.NUMBERS and series.num_chunks == 1
        return series.to_numpy() if is_plain and not series.null_count else None
    return None


def to_column(series: Any, as_labels: bool = False) -> Column:
    """Numbers stay where they lie; dates are datetime64 and durations timedelta64.

    With `as_labels`, numbers and text may mix. Empty text is missing, as it has to be in a CSV.
    """
    column = stored_column(series, as_labels)
    return column.without_empty() if isinstance(column, Labels) else column


def stored_column(series: Any, as_labels: bool) -> Column:
    if isinstance(series, np.ndarray):
        return from_numpy(series, as_labels)
    if type(series) is SparseColumn:
        return series.unpacked()
    if (numbers := plain_numbers(series)) is not None:
        return numbers
    if is_a(series, "pandas.api.extensions", "ExtensionArray"):
        return pandas.from_pandas(series, as_labels)
    if is_a(series, "polars", "Series"):
        return polars.from_polars(series, as_labels)
    return arrow.from_arrow(series, as_labels)
