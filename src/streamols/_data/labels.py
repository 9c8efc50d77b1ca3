"""Categories: a chunk's codes, and the levels that a model has seen."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched.distinct import number_words
from streamols._data.errors import UnusableCell

_UNITS = ("m8[D]", "m8[h]", "m8[m]", "m8[s]", "m8[ms]", "m8[us]")


class Labels(NamedTuple):
    """A column as codes into its distinct values. The code -1 is missing; a value may go unused."""

    codes: NDArray[np.integer[Any]]
    values: Sequence[Any] | NDArray[Any]
    declared: bool = False  # the order of the values is the user's choice

    def used(self) -> list[int]:
        """The codes that occur."""
        seen = np.zeros(len(self.values) + 1, dtype=bool)
        head = 16 * len(seen) + 1000  # often enough to meet them all
        seen[self.codes[:head]] = True
        if not seen[:-1].all():
            seen[self.codes[head:]] = True
        return np.flatnonzero(seen[:-1]).tolist()

    def recoded(self, new_codes: dict[int, int]) -> NDArray[np.int32]:
        """The codes translated. Those that are not listed become missing."""
        if len(new_codes) == len(self.values) and all(old == new for old, new in new_codes.items()):
            return self.codes.astype(np.int32, copy=False)
        lookup = np.full(len(self.values) + 1, -1, dtype=np.int32)
        lookup[list(new_codes)] = list(new_codes.values())
        return lookup.take(self.codes, mode="wrap")


def spell(value: Any) -> str:
    """A level's name, which is also its identity: 4 and 4.0 are one level, whatever a chunk's dtype."""
    if isinstance(value, str | int):
        return str(value)
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, date | timedelta):
        value = as_numpy_time(value)
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, np.timedelta64):  # in the largest unit that holds it
        return str(next((coarse for unit in _UNITS if (coarse := value.astype(unit)) == value), value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_numpy_time(value: Any) -> Any:
    """A date or a duration of any library. One with a time zone is taken to UTC."""
    if hasattr(value, "to_numpy"):  # pandas keeps nanoseconds
        return value.to_numpy()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.timedelta64(value) if isinstance(value, timedelta | np.timedelta64) else np.datetime64(value)


def in_order(levels: Iterable[str]) -> list[str]:
    """Sorted as numbers if they all are, else as text."""
    ordered = sorted(levels)
    try:
        return sorted(ordered, key=float) if all(math.isfinite(float(v)) for v in ordered) else ordered
    except ValueError:
        return ordered


class Factor(NamedTuple):
    """The levels of a variable, in an order that does not depend on which came first."""

    levels: tuple[str, ...]
    declared: tuple[str, ...] = ()  # an order other than the sorted one, with levels not yet seen

    @classmethod
    def of(cls, levels: Iterable[str], declared: Sequence[str] = ()) -> Factor:
        rank = {level: place for place, level in enumerate(declared)}
        ordered = sorted(in_order(set(levels)), key=lambda level: rank.get(level, len(rank)))
        return cls(tuple(ordered), tuple(declared))

    def union(self, other: Factor) -> Factor:
        declared = max(self.declared, other.declared, key=lambda order: (len(order), order))
        return self if self == other else Factor.of(self.levels + other.levels, declared)


def declared_order(labels: Labels) -> list[str]:
    """Categories that are merely sorted, as `astype("category")` leaves each chunk's, declare nothing."""
    order = [spell(value) for value in labels.values] if labels.declared else []
    return [] if order == in_order(order) else order


def label_numbers(column: NDArray[Any]) -> Labels:
    """Take each distinct number or date for a level."""
    values = np.ma.getdata(column)
    missing = np.ma.getmask(column)
    if values.dtype.kind in "fMm":
        missing = missing | np.isnan(values)
    if values.dtype.kind == "f" and (infinite := np.isinf(values) & ~missing).any():
        raise UnusableCell(int(infinite.argmax()), "is infinite")
    distinct: Sequence[Any] | NDArray[Any]
    if values.dtype.kind in "iu" and len(values) and int(values.max()) - int(least := values.min()) < 1 << 16:
        distinct = range(int(least), int(values.max()) + 1)  # spares a sort
        codes = np.subtract(values, least, dtype=np.int32, casting="unsafe")
    else:
        codes, firsts = number_values(values)
        distinct = values[firsts]
    return Labels(np.where(missing, -1, codes) if np.any(missing) else codes, distinct)


def number_values(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """A code for each distinct number or date, and a row that has it."""
    if values.dtype.kind == "f":
        values = values + 0  # -0 and 0 are one
    if values.itemsize > 8:
        _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
        return codes, firsts
    return number_words(values.view(f"u{values.itemsize}").astype(np.uint64, copy=False))
