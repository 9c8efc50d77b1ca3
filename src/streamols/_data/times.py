"""A column of times, and lengths of time as users give them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.batch import Batch, Role
from streamols._data.extended import as_plain, is_extended
from streamols._data.labels import Labels, as_numbers, as_numpy_time

TIME = Role("time")
Duration = str | timedelta | np.timedelta64

_SECONDS: dict[str, Fraction] = {
    spelling: Fraction(str(seconds))
    for spellings, seconds in {
        "w W week weeks": 7 * 86_400,
        "d D day days": 86_400,
        "h H hr hour hours": 3600,
        "m min minute minutes": 60,
        "s sec second seconds": 1,
        "ms": "1e-3",
        "us µs": "1e-6",
        "ns": "1e-9",
        "ps": "1e-12",
        "fs": "1e-15",
        "as": "1e-18",
    }.items()
    for spelling in spellings.split()
}
_AMOUNT = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{1,30})?)\s*([^\W\d]+)\s*")


def is_duration(value: object) -> bool:
    return isinstance(value, Duration)


def in_seconds(name: str, duration: Any) -> Fraction:
    """Of a positive duration: a timedelta of any library, or text such as "30d" or "1h30m"."""
    if isinstance(duration, str):
        amounts = [] if _AMOUNT.sub("", duration) else _AMOUNT.findall(duration)
    else:
        ticks = as_numpy_time(duration)
        unit, multiple = np.datetime_data(ticks.dtype)
        amounts = [(int(ticks.astype(np.int64)) * multiple, unit)]
    if not amounts or any(unit not in _SECONDS for _, unit in amounts):
        raise ValueError(
            f"{name} is {duration!r}, but a duration looks like '30d' or '1h30m', in w, d, h, m, s, ms, us "
            "or ns. Months and years differ in length: give them in days"
        )
    seconds = sum((Fraction(amount) * _SECONDS[unit] for amount, unit in amounts), Fraction())
    if seconds <= 0:
        raise ValueError(f"{name} must be longer than zero, not {duration!r}")
    return seconds


def tick_of(times: NDArray[Any]) -> Fraction:
    """In seconds."""
    unit, multiple = np.datetime_data(times.dtype)
    return int(multiple) * _SECONDS[unit]


def read_times(batch: Batch) -> NDArray[Any]:
    """Dates, durations or numbers, perhaps masked. Text may spell them."""
    column = batch.column(TIME)
    if isinstance(column, Labels):
        column = batch.checked(TIME, as_numbers, column)
    if is_extended(column):
        column = as_plain(column)
    if column.dtype.kind == "f":
        infinite = np.ma.filled(np.isinf(column), False) & (batch.selected is None or batch.selected)
        if infinite.any():
            raise batch.fault(TIME, int(infinite.argmax()), "is infinite")
    return column


def join_times(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """A part without rows has no type."""
    parts = [part for part in parts if len(part)] or parts[:1]
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) > 1 and kinds & {*"Mm"}:
        raise ValueError("the times are of different kinds, such as dates and numbers: convert them to one")
    if len(kinds) > 1 and all(((part % 1 == 0) & (abs(part) < 2**63)).all() for part in parts):
        parts = [part.astype(np.int64) for part in parts]  # floats would round nanoseconds
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def as_ticks(times: NDArray[Any]) -> NDArray[Any]:
    """As int64 or float64, with the same differences."""
    times = np.ascontiguousarray(times, times.dtype.newbyteorder("="))
    if times.dtype.kind in "Mm":
        return times.view(np.int64)
    if times.dtype == np.uint64:
        return np.asarray(times ^ np.uint64(1 << 63)).view(np.int64)
    return times.astype(np.float64 if times.dtype.kind == "f" else np.int64, copy=False)
