"""Data in memory, from any library, as named columns that stay where they lie."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from streamols._data.adapters import arrow
from streamols._data.columns import as_array, is_a
from streamols._data.errors import UnusableType


class Table(NamedTuple):
    names: tuple[str, ...]
    series: Callable[[int], Any]
    """The column at a position. It can be sliced, and `to_column` takes it."""
    n_rows: int
    named: bool = True  # by the user
    flat: bool = False  # it came as a single vector
    row_index: Any = None  # pandas's


def is_table(data: object) -> bool:
    """Whether `data` is in memory and has columns with names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return (
        (isinstance(data, Mapping) and not hasattr(data, "toarray"))  # one sparse format is a dict
        or is_a(data, "pandas", "DataFrame")
        or is_a(data, "polars", "DataFrame")
        or is_a(data, "pyarrow", "Table", "RecordBatch")
    )


def is_series(data: object) -> bool:
    return (
        is_a(data, "pandas", "Series", "Index")
        or is_a(data, "pandas.api.extensions", "ExtensionArray")
        or is_a(data, "polars", "Series")
        or is_a(data, "pyarrow", "Array", "ChunkedArray")
    )


def default_names(stem: str, width: int, flat: bool) -> tuple[str, ...]:
    return (stem,) if flat else tuple(f"{stem}{j}" for j in range(width))


def as_table(data: Any, stem: str = "x") -> Table:
    """A table, a series or an array-like. Columns without names are called after `stem`."""
    if is_a(data, "pandas", "DataFrame"):
        names = tuple(map(str, data.columns.tolist()))
        return Table(names, _pandas_columns(data), len(data), row_index=data.index)
    if is_a(data, "polars", "DataFrame"):
        return Table(tuple(data.columns), data.to_series, data.height)
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return Table(tuple(data.schema.names), partial(arrow.column, data), data.num_rows)
    if is_table(data):
        return _from_columns(data if isinstance(data, Mapping) else {n: data[n] for n in data.dtype.names})
    if is_series(data):
        name = getattr(data, "name", None)
        named = isinstance(name, str) and name != ""
        index = data.index if is_a(data, "pandas", "Series") else None
        series = _unwrap(data) if is_a(data, "pandas", "Series", "Index") else data
        return Table((str(name) if named else stem,), lambda _: series, len(data), named, True, index)
    array = as_array(data)
    if array.dtype == object and array.ndim == 0 and not np.isscalar(data) and not hasattr(data, "isoformat"):
        raise UnusableType(
            f"{stem} cannot be of type {type(data).__name__}: pass an array, a list or a table"
        )
    if array.ndim > 2:
        raise ValueError(f"{stem} must have one or two dimensions, but its shape is {array.shape}")
    flat = array.ndim < 2
    matrix = array.reshape(-1, 1) if flat else array
    return Table(default_names(stem, matrix.shape[1], flat), matrix.T.__getitem__, len(matrix), False, flat)


def _unwrap(series: Any) -> Any:
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def _pandas_columns(frame: Any) -> Callable[[int], Any]:
    # The private method takes a twentieth of the time, which is most of a small fit.
    return getattr(frame, "_get_column_array", lambda position: _unwrap(frame.iloc[:, position]))


def _from_columns(columns: Mapping[Any, Any]) -> Table:
    vectors = {str(name): as_table(values, f"column {name!r}") for name, values in columns.items()}
    n_rows = next((vector.n_rows for vector in vectors.values()), 0)
    for name, vector in vectors.items():
        if len(vector.names) != 1:
            raise ValueError(f"column {name!r} must be one-dimensional")
        if vector.n_rows != n_rows:
            raise ValueError(
                f"column {name!r} has {vector.n_rows:,} rows, but the first column has {n_rows:,}"
            )
    index = shared_index({f"column {name!r}": vector for name, vector in vectors.items()})
    series = [vector.series(0) for vector in vectors.values()]
    return Table(tuple(vectors), series.__getitem__, n_rows, row_index=index)


def shared_index(tables: Mapping[str, Table]) -> Any:
    """The pandas index of those tables that have one. Rows pair up by position, so it must be the same."""
    indexed = [(what, table.row_index) for what, table in tables.items() if table.row_index is not None]
    for what, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"the index of {what} differs from that of {indexed[0][0]}, in its labels or their order: "
                "align them with reindex(), or pass to_numpy() to pair the rows by position"
            )
    return indexed[0][1] if indexed else None


def seams(columns: Iterable[Any]) -> set[int]:
    """The rows at which some column passes from one buffer to the next."""
    found: set[int] = set()
    for series in columns:
        if hasattr(series, "chunk_lengths"):
            found.update(accumulate(series.chunk_lengths()))
        elif hasattr(series, "chunks"):
            found.update(accumulate(map(len, series.chunks)))
    return found
