"""Data in memory, from any library, and values in memory that run beside other data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streamols._data.adapters import arrow
from streamols._data.batch import KEPT, Batch, Name, Role, Series, Y
from streamols._data.columns import as_array, is_a, is_sparse
from streamols._data.errors import UnusableType
from streamols._data.reading import Reading
from streamols._data.request import Request
from streamols._data.source import Schema, Source
from streamols._data.sparse import SparseColumn, compressed
from streamols._data.zones import holds_zoned, unclear_zone


class InMemory(Source):
    """Columns that stay where they lie. `series` gives the one at a position."""

    n_rows: int

    def __init__(
        self, schema: Schema, series: Callable[[int], Series], n_rows: int, row_labels: Any = None
    ) -> None:
        self.schema, self.series, self.n_rows, self.row_labels = schema, series, n_rows, row_labels

    def batches(self, request: Request) -> Iterator[Batch]:
        wanted: dict[Name, str] = {name: name for name in request.columns}
        wanted |= {Role(KEPT.part, j): name for j, name in enumerate(request.verbatim)}
        self.schema.require_unique(wanted.values())
        columns = {name: self.series(self.schema.positions[column]) for name, column in wanted.items()}
        batch = Batch(columns, self.n_rows, row_labels=self.row_labels)
        for name in request.zoneless:
            if holds_zoned(batch, name):
                raise unclear_zone(name)
        yield batch

    def rows(self, start: int, stop: int) -> InMemory:
        """It holds only these rows, so it can travel to a worker."""
        series = [self.series(position)[start:stop] for position in range(len(self.schema.names))]
        labels = None if self.row_labels is None else self.row_labels[start:stop]
        return InMemory(self.schema, series.__getitem__, stop - start, labels)


class Joined(Source):
    """Any data, with values that pair up with its rows by position."""

    def __init__(self, data: Source, beside: Mapping[Role, InMemory]) -> None:
        self._data, self._beside = data, beside
        self.schema = with_beside(data.schema, {role: values.schema for role, values in beside.items()})
        self.replayable, self.n_rows = data.replayable, data.n_rows
        self.has_end, self.paths = data.has_end, data.paths

    @property
    def reading(self) -> Reading | None:
        return self._data.reading

    def is_typed(self, name: str) -> bool:
        return self._data.is_typed(name)

    def has_only_labels(self, name: str) -> bool:
        return self._data.has_only_labels(name)

    def batches(self, request: Request) -> Iterator[Batch]:
        stop = 0
        if self.n_rows is not None:
            self._require_rows(self.n_rows)
        for batch in self._data.batches(request):
            start, stop = stop, stop + batch.n_rows
            columns, labels = dict(batch.columns), {"the data": batch.row_labels}
            for role, whole in self._beside.items():
                if stop > whole.n_rows:
                    raise ValueError(f"the data has more rows than the {whole.n_rows:,} values of {role}")
                values = whole if whole.n_rows == batch.n_rows else whole.rows(start, stop)
                for j in range(len(values.schema.names)):
                    columns[Role(role.part, role.number + j)] = values.series(j)
                labels[str(role)] = values.row_labels
            yield batch._replace(columns=columns, row_labels=_shared(labels))
            del batch, columns
        self._require_rows(stop)

    def _require_rows(self, n_rows: int) -> None:
        for role, values in self._beside.items():
            require_rows(n_rows, role, values.n_rows)


def require_rows(n_rows: int, role: Role, n_values: int) -> None:
    if n_values != n_rows:
        raise ValueError(f"the data has {n_rows:,} rows, but {role} has {n_values:,}")


def with_beside(schema: Schema, beside: Mapping[Role, Schema]) -> Schema:
    for role, values in beside.items():
        if role != Y and not values.flat:
            raise ValueError(f"{role} must be one-dimensional, with a value for each row")
    return _with_beside(schema, (*schema.beside.items(), *beside.items()))


@lru_cache(maxsize=64)
def _with_beside(schema: Schema, beside: tuple[tuple[Role, Schema], ...]) -> Schema:
    return replace(schema, beside=dict(beside))


def is_table(data: object) -> bool:
    """Whether `data` is in memory and has columns with names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return (
        (isinstance(data, Mapping) and not is_sparse(data))  # one sparse format is a dict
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


def is_dask(data: object) -> str | None:
    """The kind of a Dask collection: "array" or "frame"."""
    if is_a(data, "dask.array", "Array"):
        return "array"
    return "frame" if is_a(data, "dask.dataframe", "DataFrame", "Series") else None


@lru_cache(maxsize=64)
def array_schema(stem: str, width: int, flat: bool) -> Schema:
    return Schema((stem,) if flat else tuple(f"{stem}{j}" for j in range(width)), False, flat)


@lru_cache(maxsize=64)
def frame_schema(names: tuple[str, ...]) -> Schema:
    """A frame that was read from pandas's or Dask's files may still have their index."""
    return Schema(names, index=frozenset(filter(arrow.UNNAMED_INDEX.fullmatch, names)))


def in_memory(data: Any, stem: str = "x") -> InMemory:
    """A table, a series or an array-like. Columns without names are called after `stem`."""
    if is_table(data):
        return _from_table(data)
    if type(data) is not np.ndarray and is_series(data):
        name = getattr(data, "name", None)
        named = isinstance(name, str) and name != ""
        labels = data.index if is_a(data, "pandas", "Series") else None
        series = _unwrap(data) if is_a(data, "pandas", "Series", "Index") else data
        return InMemory(
            Schema((str(name) if named else stem,), named, True), lambda _: series, len(data), labels
        )
    if type(data) is not np.ndarray and is_sparse(data):
        rows = compressed(data, stem)
        schema = array_schema(stem, rows.n_columns, len(data.shape) < 2)
        return InMemory(schema, partial(SparseColumn, rows, range(rows.n_rows)), rows.n_rows)
    array = as_array(data)
    if array.dtype == object and array.ndim == 0 and not np.isscalar(data) and not hasattr(data, "isoformat"):
        kind = type(data).__name__
        raise UnusableType(f"{stem} cannot be of type {kind}: pass an array, a list or a table")
    if array.ndim > 2:
        raise ValueError(f"{stem} must have one or two dimensions, but its shape is {array.shape}")
    matrix = array.reshape(-1, 1) if array.ndim < 2 else array
    return InMemory(array_schema(stem, matrix.shape[1], array.ndim < 2), matrix.T.__getitem__, len(matrix))


def _from_table(data: Any) -> InMemory:
    if is_a(data, "pandas", "DataFrame"):
        # The private method takes a twentieth of the time, which is most of a small fit.
        series = getattr(data, "_get_column_array", lambda position: _unwrap(data.iloc[:, position]))
        schema = frame_schema(tuple(map(str, data.columns.tolist())))
        if index_names := tuple([str(name) for name in data.index.names if name is not None]):
            schema = replace(schema, index_names=index_names)
        return InMemory(schema, series, len(data), data.index)
    if is_a(data, "polars", "DataFrame"):
        return InMemory(frame_schema(tuple(data.columns)), data.to_series, data.height)
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        stored = data.schema
        schema = frame_schema(tuple(stored.names))
        if stored.metadata:
            schema = replace(schema, index=arrow.index_columns(stored))
        return InMemory(schema, partial(arrow.column, data), data.num_rows)
    columns = data if isinstance(data, Mapping) else {name: data[name] for name in data.dtype.names}
    vectors = {str(name): in_memory(values, f"column {name!r}") for name, values in columns.items()}
    n_rows = next((vector.n_rows for vector in vectors.values()), 0)
    for name, vector in vectors.items():
        if len(vector.schema.names) != 1:
            raise ValueError(f"column {name!r} must be one-dimensional")
        if vector.n_rows != n_rows:
            raise ValueError(
                f"column {name!r} has {vector.n_rows:,} rows, but the first column has {n_rows:,}"
            )
    labels = _shared({f"column {name!r}": vector.row_labels for name, vector in vectors.items()})
    series = [vector.series(0) for vector in vectors.values()].__getitem__
    return InMemory(frame_schema(tuple(vectors)), series, n_rows, labels)


def _unwrap(series: Any) -> Series:
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def _shared(indexes: Mapping[str, Any]) -> Any:
    """The pandas index of those that have one. Rows pair up by position, so it must be the same."""
    indexed = [(what, index) for what, index in indexes.items() if index is not None]
    for what, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"the index of {what} differs from that of {indexed[0][0]}, in its labels or their order: "
                "align them with reindex(), or pass to_numpy() to pair the rows by position"
            )
    return indexed[0][1] if indexed else None
