"""Dask collections, and the values beside them, as a graph of blocks that share their rows."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from math import isnan
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from streamols._data.batch import Batch, Role, Series
from streamols._data.columns import is_sparse
from streamols._data.memory import InMemory, Joined, in_memory, is_dask, require_rows
from streamols._data.request import Request
from streamols._data.source import Schema
from streamols._extras import require


class Misaligned(Exception):
    """Partitions of unknown length were paired, and turned out to hold different rows."""


@dataclass(frozen=True)
class Reader:
    """Turns a partition's blocks into a batch, on the worker that has them."""

    request: Request
    names: tuple[str, ...]
    starts: tuple[int, ...]  # the first column of each block that is read, if an array has several
    roles: tuple[Role, ...]
    is_guess: bool = False
    first_rows: tuple[int, ...] = ()  # of each partition, if they were counted

    def batch(self, number: int, blocks: Sequence[Any], *values: Any) -> Batch:
        beside = {
            role: part if isinstance(part, InMemory) else in_memory(part, role.part)
            for role, part in zip(self.roles, values, strict=True)
        }
        try:
            data = self._side_by_side([in_memory(block) for block in blocks])
            for name in self.request.columns:
                data.schema.resolve(name)
            [batch] = Joined(data, beside).batches(self.request)
        except ValueError as error:
            if self.is_guess:
                raise Misaligned from None
            raise ValueError(f"partition {number}: {error}") from None
        first_row = self.first_rows[number] if self.first_rows else 0
        return batch._replace(first_row=first_row, locate=lambda row: f"partition {number}, row {row}")

    def _side_by_side(self, blocks: Sequence[InMemory]) -> InMemory:
        def series(position: int) -> Series:
            block = bisect_right(self.starts, position) - 1
            return blocks[block].series(position - self.starts[block])

        return InMemory(Schema(self.names), series, blocks[0].n_rows) if self.starts else blocks[0]


class _Blocks(NamedTuple):
    keys: list[Any]
    lengths: list[int] | None


class Graph:
    """`inputs[k]` holds the keys of the blocks that `reader.batch` takes for partition k.

    Counting a frame's rows costs a pass. So collections with as many partitions are paired on trust, as
    columns of one frame can be. If the reader then finds them `Misaligned`, `align` counts and cuts them.
    """

    def __init__(self, data: Any, schema: Schema, beside: Mapping[Role, Any], request: Request) -> None:
        self._name, self._beside = uuid4().hex, beside
        wanted = {*request.columns, *request.verbatim}
        if is_dask(data) == "frame" and data.ndim == 2 and data.columns.is_unique:
            data = data[[name for name in data.columns if str(name) in wanted]]
        spread = {role: _in_one_block(values) for role, values in beside.items() if is_dask(values)}
        self._tasks, (own, *others) = _lower([data, *spread.values()])
        self._spread = dict(zip(spread, others, strict=True))
        starts, places = _column_blocks(data, [j for j, name in enumerate(schema.names) if name in wanted])
        self._data = _Blocks([[row[j] for j in places] for row in own.keys], own.lengths)
        is_guess = bool(others) and any(blocks.lengths is None for blocks in (own, *others))
        self.reader = Reader(request, schema.names, starts, tuple(beside), is_guess)
        if (
            len(spread) == len(beside)
            and all(_may_pair(own, other) for other in others)
            and not request.numbered
        ):
            self._pair([[row[0] for row in other.keys] for other in others])
        else:
            self.align()

    def align(self) -> None:
        """Cut the values beside the data where the data is cut."""
        lengths, *others = self._count([self._data, *self._spread.values()])
        counted = dict(zip(self._spread, others, strict=True))
        bounds = tuple(accumulate(lengths, initial=0))
        spans, columns = list(pairwise(bounds)), []
        for role, values in self._beside.items():
            require_rows(bounds[-1], role, sum(counted[role]) if role in counted else values.n_rows)
            if role in counted:
                columns.append(list(self._recut(self._spread[role].keys, counted[role], spans)))
            else:
                columns.append([self.add("values", partial(_same, values.rows(*span))) for span in spans])
        self.reader = replace(self.reader, is_guess=False, first_rows=bounds)
        self._pair(columns)

    def add(self, label: str, function: Callable[..., object], *keys: object) -> Hashable:
        """The key of a new task. Each argument is a key, or a list of them."""
        key = (f"streamols-{label}-{self._name}", len(self._tasks))
        self._tasks[key] = (function, *keys)
        return key

    def compute(self, key: Hashable) -> Any:
        """On the user's scheduler: Dask's threads, unless a client or a setting names another."""
        needed, _ = require("dask.optimization", "dask").cull(self._tasks, [key])
        return require("dask.delayed", "dask").Delayed(key, needed).compute(optimize_graph=False)

    def _pair(self, columns: Sequence[Sequence[Hashable]]) -> None:
        self.inputs = list(zip(self._data.keys, *columns, strict=True))

    def _count(self, collections: Sequence[_Blocks]) -> list[list[int]]:
        unknown = [
            [self.add("count", _count_rows, row[0]) for row in c.keys] for c in collections if not c.lengths
        ]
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


def _lower(collections: Sequence[Any]) -> tuple[dict[Hashable, Any], list[_Blocks]]:
    """One graph, and each collection's keys by partition and block of columns.

    Collections of a kind are optimized together, so that what they share is read once, and shuffled one way.
    Dask's tuning stage is left out, since it would renumber the partitions.
    """
    to_expression = require("dask.base", "dask").collections_to_expr
    graph: dict[Hashable, Any] = {}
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


def _count_rows(block: Any) -> int:
    return int(block.shape[0])  # a sparse matrix has no len


def _cut(start: int, stop: int, block: Any) -> Any:
    if is_sparse(block):  # values beside the data are read whole anyway
        block = block.toarray() if hasattr(block, "toarray") else block.todense()
    return getattr(block, "iloc", block)[start:stop]


def _stack(blocks: list[Any]) -> Any:
    blocks = [block for block in blocks if len(block)]  # an empty one may have another dtype
    if hasattr(blocks[0], "iloc"):
        return require("pandas", "dask").concat(blocks)
    library: Any = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
    return library.concatenate(blocks)
