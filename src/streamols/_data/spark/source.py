"""A Spark frame as a source."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from streamols._core import threads
from streamols._data.batch import Batch
from streamols._data.memory import frame_schema, in_memory
from streamols._data.request import Request
from streamols._data.source import Part, Source
from streamols._data.spark import jobs, plan
from streamols._extras import require

_TABLE_BYTES = 1 << 24  # a worker holds so much of its partition at a time


class _Table(NamedTuple):
    """Consecutive rows of a partition, as Arrow holds them."""

    start: int
    rows: Any


class _Reader(NamedTuple):
    """Turns the tables of the selected columns into batches, on a worker or on the driver."""

    request: Request
    names: Sequence[str]

    def batch(self, number: int, table: _Table, first_row: int) -> Batch:
        [batch] = in_memory(table.rows.rename_columns(self.names)).batches(self.request)
        start = table.start
        return batch._replace(
            first_row=first_row, locate=lambda row: f"partition {number}, row {start + row}"
        )


class SparkFrame(Source):
    def __init__(self, frame: Any) -> None:
        if frame.isStreaming:
            raise ValueError(
                "a streaming Spark frame has no end: pass each of its batches to partial_fit, in foreachBatch"
            )
        self._frame, self.schema = frame, frame_schema(tuple(frame.columns))
        self.is_ordered = plan.is_sorted(frame)

    def batches(self, request: Request) -> Iterator[Batch]:
        frame, reader, empty = self._open(request)
        n_rows = 0
        for number, table in jobs.stream(frame, _tables):
            yield reader.batch(number, table, n_rows)
            n_rows += len(table.rows)
        if not n_rows:
            yield empty

    def fold(
        self, request: Request, work: Callable[[Batch], Part], merge: Callable[[Part, Part], Part], bar: bool
    ) -> Part:
        frame, reader, empty = self._open(request)
        nothing = work(empty)  # first, so that a column of the wrong type costs no job
        if request.numbered:
            with _pinned(frame):
                job = partial(_sum, reader, work, merge, _spans(jobs.gather(frame, _count)))
                total = jobs.reduce_in_tree(frame, job, merge)
        else:
            total = jobs.reduce_in_tree(frame, partial(_sum, reader, work, merge, None), merge)
        return nothing if total is None else total

    def _open(self, request: Request) -> tuple[Any, _Reader, Batch]:
        """The columns that are asked for, their reader, and a batch of no rows."""
        names = list(dict.fromkeys((*request.columns, *request.verbatim)))
        self.schema.require_unique(names)
        frame = plan.selected(self._frame, [self.schema.positions[name] for name in names])
        reader = _Reader(request, names)
        return frame, reader, reader.batch(0, _Table(0, plan.empty_table(frame, names)), 0)


@contextmanager
def _pinned(frame: Any) -> Iterator[None]:
    """Each job of a sort samples its own bounds, so only a stored frame is cut twice in the same places."""
    level = frame.storageLevel
    if level.useMemory or level.useDisk:
        yield
        return
    frame.persist()
    try:
        yield
    finally:
        frame.unpersist()


def _spans(counts: Mapping[int, int]) -> dict[int, range]:
    """The numbers of each partition's rows."""
    stops = accumulate(counts.values())
    return {number: range(stop - n, stop) for (number, n), stop in zip(counts.items(), stops, strict=True)}


def _count(_: int, records: Iterable[Any]) -> Iterator[int]:
    yield sum(map(len, records))


def _tables(_: int, records: Iterable[Any]) -> Iterator[_Table]:
    """Spark's own batches are too short to be worth a part each."""
    joined = require("pyarrow", "spark").Table.from_batches
    held, start, n_bytes = [], 0, 0
    for record in filter(len, records):
        held.append(record)
        if (n_bytes := n_bytes + record.get_total_buffer_size()) >= _TABLE_BYTES:
            yield _Table(start, joined(held).combine_chunks())
            held, start, n_bytes = [], start + sum(map(len, held)), 0
    if held:
        yield _Table(start, joined(held).combine_chunks())


def _sum(
    reader: _Reader,
    work: Callable[[Batch], Part],
    merge: Callable[[Part, Part], Part],
    spans: Mapping[int, range] | None,
    number: int,
    records: Iterable[Any],
) -> Iterator[Part | Exception]:
    span, n_rows = (spans or {}).get(number, range(0)), 0

    def add(earlier: Part | None, table: _Table) -> Part:
        nonlocal n_rows
        n_rows += len(table.rows)
        with threads.alone():
            later = work(reader.batch(number, table, span.start + table.start))
            return later if earlier is None else merge(earlier, later)

    totals = [*jobs.in_turn(add, _tables(number, records))]
    if spans is not None and n_rows != len(span) and not (totals and isinstance(totals[0], Exception)):
        totals = [ValueError("the Spark frame changed while it was read: checkpoint it, and try again")]
    yield from totals
