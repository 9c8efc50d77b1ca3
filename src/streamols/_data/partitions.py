"""Dask frames and arrays, and the values beside them, as a graph of blocks that share their rows."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import isnan
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from streamols._data.chunks import Chunk, Selection, title
from streamols._data.sources import Source, rows_of
from streamols._data.streams import Piece, is_dask
from streamols._data.tables import Table, as_table
from streamols._extras import require

Graph = dict[Hashable, Any]


class Misaligned(Exception):
    """Partitions of unknown length were paired, and turned out to hold different rows."""


@dataclass(frozen=True)
class Reader:
    """Turns a partition's blocks into chunks, on the worker that has them."""

    selection: Selection
    names: tuple[str, ...]
    starts: tuple[int, ...]  # the first column of each block that is read, if an array has several
    roles: tuple[str, ...]
    is_guess: bool

    def chunks(self, number: int, blocks: Sequence[Any], *beside: Any) -> list[Chunk]:
        tables = {
            role: values if isinstance(values, Table) else as_table(values, role.lstrip("\0"))
            for role, values in zip(self.roles, beside, strict=True)
        }
        piece = Piece(self._table(blocks), locate=lambda row: f"partition {number}, row {row}")
        try:
            return list(self.selection.chunks(piece, 0, tables))
        except ValueError as error:
            if self.is_guess:
                raise Misaligned from None
            raise ValueError(f"partition {number}: {error}") from None

    def _table(self, blocks: Sequence[Any]) -> Table:
        tables = [as_table(block) for block in blocks]

        def column(place: int) -> Any:
            block = bisect_right(self.starts, place) - 1
            return tables[block].series(place - self.starts[block])

        return tables[0]._replace(names=self.names, series=column) if self.starts else tables[0]


class _Blocks(NamedTuple):
    keys: list[Any]
    lengths: list[int] | None


class Partitions:
    """`inputs[k]` holds the keys in `graph` that `reader.chunks` takes for partition k.

    Counting a frame's rows costs a pass. So collections with as many partitions are paired on trust, as
    columns of one frame can be. If the reader then finds them `Misaligned`, `align` counts and cuts them.
    """

    def __init__(self, source: Source, selection: Selection) -> None:
        self._selection, self._names = selection, source.names
        self._name = uuid4().hex
        self._beside = source.beside(selection)
        data, wanted = source.stream.collection, set(source.request(selection).columns)
        if is_dask(data) == "frame" and data.ndim == 2 and data.columns.is_unique:
            data = data[[name for name in data.columns if str(name) in wanted]]
        spread = {role: _in_one_block(source.spread[role]) for role in self._beside if role in source.spread}
        self.graph, blocks = _lower([data, *spread.values()])
        self._spread = dict(zip(spread, blocks[1:], strict=True))
        self._lengths = blocks[0].lengths
        self._starts, places = _column_blocks(data, [j for j, n in enumerate(self._names) if n in wanted])
        self._data = [[row[j] for j in places] for row in blocks[0].keys]
        if len(spread) == len(self._beside) and all(_may_pair(blocks[0], other) for other in blocks[1:]):
            is_guess = len(blocks) > 1 and any(other.lengths is None for other in blocks)
            self._pair([[row[0] for row in other.keys] for other in blocks[1:]], is_guess)
        else:
            self.align()

    def __len__(self) -> int:
        return len(self._data)

    def align(self) -> None:
        """Cut the values beside the data where the data is cut."""
        lengths, *others = self._count([_Blocks(self._data, self._lengths), *self._spread.values()])
        counted = dict(zip(self._spread, others, strict=True))
        spans = list(pairwise(accumulate(lengths, initial=0)))
        columns = []
        for role, table in self._beside.items():
            if (n_rows := sum(counted.get(role, [table.n_rows]))) != sum(lengths):
                what = "y" if role == "y" else title(role)
                raise ValueError(f"the data has {sum(lengths):,} rows, but {what} has {n_rows:,}")
            if role in counted:
                columns.append(list(self._recut(self._spread[role].keys, counted[role], spans)))
            else:
                columns.append([self.add("values", partial(_same, rows_of(table, *span))) for span in spans])
        self._pair(columns, is_guess=False)

    def add(self, label: str, function: Any, *keys: Any) -> Hashable:
        """The key of a new task. Each argument is a key, or a list of them."""
        key = (f"streamols-{label}-{self._name}", len(self.graph))
        self.graph[key] = (function, *keys)
        return key

    def compute(self, key: Hashable) -> Any:
        """On the user's scheduler: Dask's threads, unless a client or a setting names another."""
        needed, _ = require("dask.optimization", "dask").cull(self.graph, [key])
        return require("dask.delayed", "dask").Delayed(key, needed).compute(optimize_graph=False)

    def _pair(self, columns: Sequence[Sequence[Hashable]], is_guess: bool) -> None:
        self.inputs = list(zip(self._data, *columns, strict=True))
        self.reader = Reader(self._selection, self._names, self._starts, tuple(self._beside), is_guess)

    def _count(self, collections: Sequence[_Blocks]) -> list[list[int]]:
        unknown = [[self.add("count", len, row[0]) for row in c.keys] for c in collections if not c.lengths]
        counts = iter(self.compute(self.add("counts", list, unknown)) if unknown else ())
        return [collection.lengths or next(counts) for collection in collections]

    def _recut(self, keys: list[Any], lengths: list[int], spans: list[tuple[int, int]]) -> Iterator[Hashable]:
        starts = [0, *accumulate(lengths[:-1])]
        for start, stop in spans:
            first = bisect_right(starts, start) - 1
            parts = [
                self.add("cut", partial(_cut, max(start - starts[k], 0), stop - starts[k]), keys[k][0])
                for k in range(first, max(bisect_left(starts, stop), first + 1))
            ]
            yield parts[0] if len(parts) == 1 else self.add("stack", _stack, parts)


def _lower(collections: Sequence[Any]) -> tuple[Graph, list[_Blocks]]:
    """One graph, and each collection's keys by partition and block of columns.

    Collections of a kind are optimized together, so that what they share is read once, and shuffled one way.
    Dask's tuning stage is left out, since it would renumber the partitions.
    """
    to_expression = require("dask.base", "dask").collections_to_expr
    graph: Graph = {}
    blocks = {}
    for kind in ("frame", "array"):
        if not (members := [c for c in collections if is_dask(c) == kind]):
            continue
        expression = to_expression(members).simplify().lower_completely()
        graph.update(expression.__dask_graph__())
        for member, keys in zip(members, expression.__dask_keys__(), strict=True):
            known = kind == "array" and not any(map(isnan, member.chunks[0]))
            rows = [row if isinstance(row, list) else [row] for row in keys]
            blocks[id(member)] = _Blocks(rows, list(member.chunks[0]) if known else None)
    return graph, [blocks[id(collection)] for collection in collections]


def _column_blocks(data: Any, columns: Sequence[int]) -> tuple[tuple[int, ...], list[int]]:
    """The first column, and the place, of each block that holds some of these columns."""
    if is_dask(data) != "array" or data.ndim == 1 or len(data.chunks[1]) == 1:
        return (), [0]
    starts = [0, *accumulate(data.chunks[1][:-1])]
    places = sorted({bisect_right(starts, column) - 1 for column in columns})
    return tuple(starts[place] for place in places), places


def _in_one_block(values: Any) -> Any:
    return values.rechunk({1: -1}) if is_dask(values) == "array" and values.ndim == 2 else values


def _may_pair(data: _Blocks, other: _Blocks) -> bool:
    if data.lengths and other.lengths:
        return data.lengths == other.lengths
    return len(data.keys) == len(other.keys)


def _same(value: Any) -> Any:
    return value


def _cut(start: int, stop: int, block: Any) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _stack(blocks: list[Any]) -> Any:
    blocks = [block for block in blocks if len(block)]  # an empty one may have another dtype
    if hasattr(blocks[0], "iloc"):
        return require("pandas", "dask").concat(blocks)
    library: Any = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
    return library.concatenate(blocks)
