"""An open result as chunks, from a driver's rows or its Arrow batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import MAXYEAR, MINYEAR
from decimal import Decimal
from functools import partial
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._data.adapters import arrow
from streamols._data.adapters.objects import has_huge_floats
from streamols._data.batch import Series
from streamols._data.errors import UnusableType
from streamols._data.memory import InMemory, frame_schema
from streamols._data.request import Request
from streamols._extras import require

BATCH_CELLS = 200_000  # each is a Python object until its batch is converted
INFINITE_DATE = "it holds an infinite date: leave those rows out in the query"
# Drivers give money as text with a currency sign, or in cents; and a time with a zone as bytes, or without
# it.
_CASTS = {"money": "numeric", "timetz": "time"}
_USE_QUERY = "pass query(connection, sql) in place of the cursor"


class Unreadable(NamedTuple):
    """Stands for a cell that the driver has no true value for."""

    problem: str


class Result(NamedTuple):
    names: tuple[str, ...]
    chunks: Callable[[Request], Iterable[InMemory]]
    """It is called at most once."""


def names_of(description: Any) -> tuple[str, ...]:
    if not description:
        raise ValueError("there are no rows to read: execute a SELECT first, or pass query(connection, sql)")
    return tuple(str(column[0]) for column in description)


def rows_per_fetch(names: Sequence[str]) -> int:
    return max(BATCH_CELLS // max(len(names), 1), 100)


def from_rows(
    names: tuple[str, ...],
    fetch: Callable[[int], Sequence[Any]],
    types: Sequence[str] = (),
    may_be_bent: bool = False,
) -> Result:
    """`types` has PostgreSQL's name for the type of each column, where Python's objects do not tell it.

    Times `may_be_bent` if they come from a cursor that `psycopg_times` did not guard.
    """

    def column(rows: Sequence[Any], position: int) -> Series:
        key = names[position] if isinstance(rows[0], Mapping) else position
        cells, declared = list(map(itemgetter(key), rows)), types[position] if types else ""
        _refuse_type(names[position], declared)
        if declared in ("date", "time", "timestamp", "timestamptz", "interval"):
            _refuse_times(names[position], declared, cells, may_be_bent)
        if declared == "bpchar":  # char(n), whose padding SQL ignores
            cells = [cell and cell.rstrip(" ") for cell in cells]
        values = from_cells(cells)
        return values.astype(np.float32) if declared == "float4" else values

    def chunks(_: Request) -> Iterator[InMemory]:
        while rows := fetch(rows_per_fetch(names)):
            yield InMemory(frame_schema(names), partial(column, rows), len(rows))
            del rows

    return Result(names, chunks)


def from_cells(cells: list[Any]) -> NDArray[Any]:
    """Plain numbers are converted here, for speed. All else is read as Python's objects are anywhere."""
    classes = set(map(type, cells))
    if float in classes and classes <= {float, NoneType}:
        return np.array(cells, np.float64)
    objects = np.fromiter(cells, object, len(cells))
    if int in classes and classes <= {int, NoneType}:
        gaps = np.equal(objects, np.array(None)) if NoneType in classes else np.False_
        whole = np.array(np.where(gaps, 0, objects).tolist() if gaps.any() else cells)
        if whole.dtype.kind == "i":
            return np.ma.MaskedArray(whole, gaps) if gaps.any() else whole
    if str in classes and not classes <= {str, NoneType}:
        objects[objects == ""] = None  # SQLite keeps the gaps of an imported CSV as empty text
    return objects


def from_arrow(names: Iterable[str], batches: Iterable[Any]) -> Result:
    names = tuple(names)

    def column(batch: Any, request: Request, position: int) -> Series:
        name, notes = names[position], batch.field(position).metadata or {}
        declared = (notes.get(b"POSTGRESQL:type") or notes.get(b"ADBC:postgresql:typname", b"")).decode()
        _refuse_type(name, declared)
        if declared in ("date", "timestamp", "timestamptz"):
            _refuse_infinite(name, batch.column(position))
        if declared == "bpchar":
            return require("pyarrow.compute", "sql").utf8_rtrim(batch.column(position), " ")
        if declared != "numeric":
            return arrow.column(batch, position)
        digits = getattr(batch.column(position), "storage", batch.column(position))  # ADBC gives it as text
        numbers = digits.cast("string").cast("float64").to_numpy(zero_copy_only=False)
        if name in request.verbatim or has_huge_floats(numbers):  # an id keeps every digit
            return from_cells([None if cell is None else Decimal(cell) for cell in digits.to_pylist()])
        return numbers

    def chunks(request: Request) -> Iterator[InMemory]:
        for batch in batches:
            yield InMemory(frame_schema(names), partial(column, batch, request), batch.num_rows)
            del batch

    return Result(names, chunks)


def _refuse_type(name: str, declared: str) -> None:
    if cast := _CASTS.get(declared):
        raise UnusableType(f"column {name!r} has the type {declared}: cast it to {cast} in the query")


def _refuse_times(name: str, declared: str, cells: list[Any], may_be_bent: bool) -> None:
    problem = next((cell.problem for cell in cells if type(cell) is Unreadable), None)
    if may_be_bent and declared == "interval":
        problem = f"the driver takes any month in its intervals for 30 days: {_USE_QUERY}"
    elif may_be_bent and any(getattr(cell, "year", None) in (MINYEAR, MAXYEAR) for cell in cells):
        problem = f"its dates in the year 1 or 9999 may stand for infinity: {_USE_QUERY}"
    if problem:
        raise UnusableType(f"cannot use column {name!r}: {problem}")


def _refuse_infinite(name: str, dates: Any) -> None:
    """ADBC gives PostgreSQL's infinity as a count near an end of its type's range."""
    n_bits = dates.type.bit_width
    counts = dates.view(f"int{n_bits}").fill_null(0).to_numpy()
    if (np.abs(counts.astype(float)) > 2.0 ** (n_bits - 2)).any():
        raise UnusableType(f"cannot use column {name!r}: {INFINITE_DATE}")
