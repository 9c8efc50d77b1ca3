"""Every form of `data`, as a stream of tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamols._data.columns import is_a
from streamols._data.request import Request
from streamols._data.tables import Table, as_table, is_series, is_table
from streamols._extras import require

if TYPE_CHECKING:
    from streamols._data.files import FileRows, FileTable
    from streamols._data.files.options import Reading


class Piece(NamedTuple):
    """Consecutive rows, with the response and the weights that came along with them."""

    table: Table
    y: Table | None = None
    weights: Table | None = None
    locate: Callable[[int], str] | None = None  # where a row stands in a file
    progress: float | None = None  # the share of the data that is read


class Stream(NamedTuple):
    first: Piece
    """Shows the names. It may have no rows."""
    read: Callable[[Request], Iterable[Piece]]
    in_memory: bool = False
    files: tuple[os.PathLike[str], ...] = ()
    collection: Any = None
    """Dask's. It is not `read`: `partitions` takes it apart."""
    reading: Reading | None = None
    preview: Callable[[], Iterable[Piece]] | None = None
    """What can be seen beforehand of a stream that `read` uses up."""

    def peek(self, name: str) -> Iterable[Piece]:
        """At least this column, from its first row on. It uses nothing up."""
        if self.collection is None:
            return self.preview() if self.preview else self.read(Request([name]))
        place = self.first.table.names.index(name)
        column = self.collection.iloc[:, [place]] if self.collection.ndim == 2 else self.collection
        return (as_piece(column.partitions[k].compute()) for k in range(column.npartitions))


def open_stream(data: Any, read_options: Any = None) -> Stream:
    if _is_path(data):
        from streamols._data.files import open_files

        earlier, changes = read_options if isinstance(read_options, tuple) else (None, read_options)
        data = open_files(data, changes, earlier=earlier)
    elif read_options and not isinstance(read_options, tuple):
        raise ValueError("read_options apply only to files")
    if is_a(data, "streamols._data.files", "FileTable"):
        return _from_files(data)
    if is_dask(data):
        return Stream(Piece(dask_header(data)), lambda _: (), collection=data)
    if is_a(data, "polars", "LazyFrame"):
        return _from_lazy_frame(data)
    if not (is_table(data) or is_series(data)):
        if hasattr(data, "__arrow_c_stream__"):
            return _from_arrow_stream(data)
        if _holds_chunks(data):
            return _from_chunks(data)
    piece = Piece(as_table(data))
    return Stream(piece, lambda _: [piece], in_memory=True)


def as_piece(chunk: Any) -> Piece:
    """A table or an array, or a tuple (X, y) or (X, y, weights)."""
    if not isinstance(chunk, tuple):
        return Piece(as_table(chunk))
    if len(chunk) not in (2, 3):
        raise ValueError(f"a chunk must be a table, (X, y) or (X, y, weights), not a tuple of {len(chunk)}")
    weights = as_table(chunk[2], "weights") if len(chunk) == 3 and chunk[2] is not None else None
    return Piece(as_table(chunk[0]), as_table(chunk[1], "y"), weights)


def is_dask(data: object) -> str | None:
    """The kind of a Dask collection: "array" or "frame"."""
    if not hasattr(type(data), "__dask_graph__"):
        return None
    if is_a(data, "dask.array", "Array"):
        return "array"
    return "frame" if is_a(data, "dask.dataframe", "DataFrame", "Series") else None


def dask_header(collection: Any, stem: str = "x") -> Table:
    """The columns of a Dask collection, with no rows."""
    if is_dask(collection) == "frame":
        return as_table(collection._meta, stem)
    if not collection.ndim:
        raise ValueError(f"{stem} must have one or two dimensions, but it is a single value")
    if np.isnan(collection.shape[1:]).any():
        raise ValueError(f"the number of columns of {stem} is unknown: call its compute_chunk_sizes() first")
    return as_table(np.empty((0, *collection.shape[1:]), collection.dtype), stem)


def _is_path(data: object) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    if not isinstance(first, str | os.PathLike):
        return False
    from streamols._data.files import is_path

    return is_path(data)


def _holds_chunks(data: object) -> bool:
    """A list may hold chunks or rows. A row's items are scalars."""
    if not isinstance(data, list | tuple | range):
        return isinstance(data, Iterable) and not hasattr(data, "__array__") and not hasattr(data, "toarray")
    first = data[0] if data else None
    if isinstance(first, tuple) and first:
        return hasattr(first[0], "__len__") and not isinstance(first[0], str | bytes)
    return is_table(first) or (isinstance(first, np.ndarray) and first.ndim == 2)


def _header(names: Iterable[str]) -> Piece:
    return Piece(Table(tuple(names), lambda _: np.empty(0), 0))


def _from_chunks(chunks: Iterable[Any]) -> Stream:
    pieces = map(as_piece, chunks)
    if (first := next(pieces, None)) is None:
        raise ValueError("the data has no chunks. A generator is used up after one pass: make it anew")
    # Only the names are kept, so that the first chunk is freed like any other.
    header = Piece(_bare(first.table), first.y and _bare(first.y), first.weights and _bare(first.weights))
    stream = _read_once(header, [first], pieces)
    return (
        stream._replace(preview=lambda: map(as_piece, chunks)) if isinstance(chunks, list | tuple) else stream
    )


def _read_once(header: Piece, held: list[Piece], rest: Iterator[Piece]) -> Stream:
    return Stream(header, lambda _: chain((held.pop() for _ in range(len(held))), rest), preview=held.copy)


def _bare(table: Table) -> Table:
    return table._replace(series=lambda _: np.empty(0), row_index=None)


def _from_lazy_frame(frame: Any) -> Stream:
    def read(request: Request) -> Iterator[Piece]:
        return map(as_piece, frame.select(list(map(_exactly, request.columns))).collect_batches())

    return Stream(_header(frame.collect_schema().names()), read)


def _exactly(name: str) -> Any:
    """polars reads `*` and `^…$` as patterns."""
    import re

    return f"^{re.escape(name)}$" if name == "*" or name.startswith("^") else name


def _from_arrow_stream(data: Any) -> Stream:
    reader = require("pyarrow", "files").RecordBatchReader.from_stream(data)
    pieces = map(as_piece, reader)
    return _read_once(_header(reader.schema.names), list(islice(pieces, 1)), pieces)


def _from_files(files: FileTable) -> Stream:
    def as_file_piece(batch: FileRows) -> Piece:
        return Piece(as_table(batch.frame), locate=batch.locate, progress=batch.progress)

    return Stream(
        _header(files.names),
        lambda request: map(as_file_piece, files.batches(request)),
        files=files.paths,
        reading=files.reading,
    )
