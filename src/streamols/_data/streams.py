"""Data that comes a chunk at a time: an iterable, a lazy frame or an Arrow stream."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np

from streamols._data.adapters import arrow
from streamols._data.batch import WEIGHT, Batch, Y
from streamols._data.columns import is_a, is_sparse
from streamols._data.errors import unknown_name
from streamols._data.memory import InMemory, Joined, frame_schema, in_memory, is_table
from streamols._data.request import Request
from streamols._data.source import Schema, Source
from streamols._extras import require

_USED_UP = "A generator or a reader is used up after one pass: make it anew"
_unfinished: WeakSet[object] = WeakSet()
"""The iterators that a call has begun to read. If that call failed, their first rows are gone."""


class Stream(Source):
    """Each chunk is checked against the schema, and then read as data in memory."""

    def batches(self, request: Request) -> Iterator[Batch]:
        row = None
        for chunk in self._chunks(request):
            self._check(chunk.schema, request, f"the chunk at row {row or 0}")
            [batch] = chunk.batches(request)
            yield batch._replace(first_row=row or 0)
            row = (row or 0) + batch.n_rows
            del chunk, batch  # before the next is made
        if row is None and not self.replayable:
            raise ValueError(f"the data has no rows. {_USED_UP}")
        if row is None:
            yield from InMemory(self.schema, lambda _: np.empty(0), 0).batches(request)

    @abstractmethod
    def _chunks(self, request: Request) -> Iterable[Source]: ...

    def _check(self, chunk: Schema, request: Request, place: str) -> None:
        first = self.schema
        if not first.named and len(chunk.names) != len(first.names):
            raise ValueError(f"{place} has {len(chunk.names)} columns, but the first had {len(first.names)}")
        if not first.named and chunk.named:
            raise ValueError(f"{place} has named columns, but the first was an array")
        for name in (*request.columns, *request.verbatim):
            if name not in chunk.positions:
                raise unknown_name(f"column in {place} called", name, chunk.names)
        if request.complete and (more := [name for name in chunk.names if name not in first.positions]):
            raise ValueError(
                f"{place} has the column {more[0]!r}, but the first had not: name the predictors"
            )
        before, now = (schema.beside[Y].names if Y in schema.beside else () for schema in (first, chunk))
        if len(before) != len(now) or (before != now and set(before) == set(now)):
            raise ValueError(f"y must have the {len(before)} column(s) of the first chunk, in every chunk")


class Chunks(Stream):
    """Tables or arrays, or tuples (X, y) or (X, y, weights)."""

    def __init__(self, chunks: Iterable[Any]) -> None:
        self._all, self._rest = chunks, iter(chunks)
        self.replayable = self._rest is not chunks
        _begin(self._rest)
        if (first := next(self._rest, None)) is None:
            _finish(self._rest)
            raise ValueError(f"the data has no chunks. {_USED_UP}")
        self._held = [first]
        self.schema = _open_chunk(first, None).schema

    def _chunks(self, request: Request) -> Iterator[Source]:
        if self._held:
            yield _open_chunk(self._held.pop(), None)  # let go, so that it is freed like any other
        else:
            self._rest = iter(self._all)
        yield from map(partial(_open_chunk, first=self.schema), self._rest)
        _finish(self._rest)


class LazyFrame(Stream):
    def __init__(self, frame: Any) -> None:
        self._frame, self.schema = frame, frame_schema(tuple(frame.collect_schema().names()))

    def _chunks(self, request: Request) -> Iterable[Source]:
        names = dict.fromkeys((*request.columns, *request.verbatim))
        # polars reads `*` and `^…$` as patterns.
        exact = [f"^{re.escape(name)}$" if name == "*" or name.startswith("^") else name for name in names]
        return map(in_memory, self._frame.select(exact).collect_batches())


class ArrowStream(Stream):
    """Anything with `__arrow_c_stream__`. A DuckDB relation runs its query anew for each pass."""

    def __init__(self, data: Any) -> None:
        self._data, self.replayable = data, is_a(data, "duckdb", "DuckDBPyRelation")
        self._open = require("pyarrow", "files").RecordBatchReader.from_stream
        if self.replayable:
            self.schema = frame_schema(tuple(data.columns))
        else:
            self._reader = data if is_a(data, "pyarrow", "RecordBatchReader") else self._open(data)
            self.schema = Schema(
                tuple(self._reader.schema.names), index=arrow.index_columns(self._reader.schema)
            )

    def _chunks(self, request: Request) -> Iterator[Source]:
        if self.replayable:
            with self._open(self._data) as reader:
                yield from map(in_memory, reader)
        else:
            _begin(self._reader)
            yield from map(in_memory, self._reader)
            _finish(self._reader)


def holds_chunks(data: object) -> bool:
    """A list may hold chunks or rows. A row's items are scalars."""
    if not isinstance(data, list | tuple | range):
        return isinstance(data, Iterable) and not hasattr(data, "__array__") and not is_sparse(data)
    first: Any = data[0] if data else None
    if isinstance(first, tuple) and first:
        return hasattr(first[0], "__len__") and not isinstance(first[0], str | bytes)
    is_array = isinstance(first, np.ndarray) or is_sparse(first)
    return is_table(first) or (is_array and getattr(first, "ndim", 0) == 2)


def _open_chunk(chunk: Any, first: Schema | None) -> Source:
    if isinstance(chunk, tuple) and len(chunk) not in (2, 3):
        raise ValueError(f"a chunk must be a table, (X, y) or (X, y, weights), not a tuple of {len(chunk)}")
    X, *others = chunk if isinstance(chunk, tuple) else (chunk,)
    data = in_memory(X)
    if first and not (first.named or data.schema.named) and len(first.names) == len(data.schema.names):
        data = InMemory(Schema(first.names, False), data.series, data.n_rows)  # a vector is one column too
    roles = zip((Y, WEIGHT), others, strict=False)
    beside = {role: in_memory(values, role.part) for role, values in roles if values is not None}
    return Joined(data, beside) if beside else data


def _begin(iterator: object) -> None:
    with suppress(TypeError):  # the built-in iterators cannot be remembered
        if iterator in _unfinished:
            raise ValueError(f"a call that failed has read some of these rows. {_USED_UP}")
        _unfinished.add(iterator)


def _finish(iterator: object) -> None:
    with suppress(TypeError):
        _unfinished.discard(iterator)
