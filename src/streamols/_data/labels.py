"""A column as codes into its distinct values, and how such a value is spelled."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.codes import Recoded, first_rows
from streamols._data.errors import UnusableCell

_UNITS = ("m8[D]", "m8[h]", "m8[m]", "m8[s]", "m8[ms]", "m8[us]")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_ISO_DATE = re.compile(
    r"\d{4}-\d\d(-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?(?P<zone>Z|[-+][\d:]+)?)?)?", re.ASCII
)


coding_threads: ContextVar[int | None] = ContextVar("coding_threads", default=1)
"""How many threads may turn a column into codes; None for the default number."""


@contextmanager
def coding_on(n_threads: int | None) -> Iterator[None]:
    token = coding_threads.set(n_threads)
    try:
        yield
    finally:
        coding_threads.reset(token)


class Labels(NamedTuple):
    """A column as signed codes into its distinct values. The code -1 is missing; a value may go unused."""

    codes: NDArray[np.integer[Any]]
    values: Sequence[Any] | NDArray[Any]
    declared: bool = False  # the order of the values is the user's choice

    def used(self) -> list[int]:
        """The codes that occur."""
        return np.flatnonzero(first_rows(self.codes, len(self.values)) >= 0).tolist()

    def recoded(self, new_codes: dict[int, int]) -> Recoded:
        """The codes, translated as they are read. Those that are not listed become missing."""
        places = np.full(len(self.values), -1, dtype=np.int32)
        places[list(new_codes)] = list(new_codes.values())
        return Recoded(self.codes, places)

    def without(self, rows: NDArray[np.bool_] | np.bool_) -> Labels:
        """With these rows missing. A single False stands for none."""
        return self._replace(codes=self.codes | -rows.view(np.int8)) if rows.any() else self

    def without_empty(self) -> Labels:
        """With empty text as missing."""
        with suppress(TypeError):  # pandas's NA does not compare
            if "" not in self.values:
                return self
        kept = [code for code, value in enumerate(self.values) if not isinstance(value, str) or value]
        codes = self.recoded({old: new for new, old in enumerate(kept)})[:]
        return Labels(codes, [self.values[code] for code in kept], self.declared)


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


def as_date(text: str) -> np.datetime64 | None:
    """Of ISO 8601 text, from a month to a nanosecond. A time with an offset is taken to UTC."""
    if not (match := _ISO_DATE.fullmatch(text.strip())):
        return None
    try:
        moment: np.datetime64 = as_numpy_time(datetime.fromisoformat(match[0]) if match["zone"] else match[0])
    except ValueError:
        return None
    return moment + np.timedelta64(0, "D")


def as_numbers(labels: Labels) -> NDArray[Any]:
    """The numbers, or else the dates, that the labels are or spell."""
    texts = {code: spell(labels.values[code]) for code in labels.used()}
    are_numbers = any(map(_NUMBER.fullmatch, texts.values())) or not texts
    values = {
        code: (float(text) if _NUMBER.fullmatch(text) else None) if are_numbers else as_date(text)
        for code, text in texts.items()
    }
    if words := [code for code, value in values.items() if value is None]:
        row = int(np.isin(labels.codes, words).argmax())
        problem = "which spells no number" + ("" if are_numbers else " and no date such as 2024-01-31")
        raise UnusableCell(row, f"is {texts[labels.codes[row]]!r}, {problem}")
    distinct = np.array([*values.values(), np.nan if are_numbers else np.datetime64("NaT")])
    return distinct.take(labels.recoded({code: place for place, code in enumerate(values)})[:], mode="wrap")


def missing_in(column: NDArray[Any] | Labels) -> NDArray[np.bool_] | np.bool_:
    """Which rows are missing. It may be a single False."""
    if isinstance(column, Labels):
        return column.codes < 0
    mask = np.ma.getmask(column)
    if column.dtype.kind not in "fcMm":
        return mask
    gaps: NDArray[np.bool_] = np.isnan(np.ma.getdata(column))
    return gaps if mask is np.ma.nomask else gaps | mask


def as_floats(column: NDArray[Any]) -> NDArray[Any]:
    """Numbers rounded to float64, with NaN where missing; dates as days."""
    values = np.ma.getdata(column)
    if values.dtype.kind in "Mm":
        values = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "D")
    values = values.real.astype(np.float64, copy=False)  # an extended number's high part
    return np.where(np.ma.getmask(column), np.nan, values) if np.ma.is_masked(column) else values
