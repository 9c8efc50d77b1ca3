"""NumPy arrays and Python objects, which is where the other adapters end."""

import sys
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Complex, Integral, Real
from types import UnionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.extended import from_numbers
from streamols._data.labels import Labels, as_numpy_time

Column = NDArray[Any] | Labels

_KINDS: dict[str, type | UnionType] = {
    "text": str | bytes,
    "date": date | np.datetime64,
    "duration": timedelta | np.timedelta64,
    "number": Real | Decimal | np.bool_,
}
_NULL_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}


def from_numpy(array: NDArray[Any], as_labels: bool = False) -> Column:
    kind = array.dtype.kind
    if kind in "Mm" and np.datetime_data(array.dtype)[0] in ("Y", "M", "generic"):
        return array.astype("M8[D]" if kind == "M" else "m8[s]")
    if kind in "fiubMm":
        return array
    if kind in "OUST":
        return _from_strings(array) or from_objects(array.tolist(), as_labels)
    if kind == "c":
        raise UnusableType("Complex data not supported")
    raise UnusableType(f"its dtype {array.dtype} holds neither real numbers, dates nor text")


def has_huge_floats(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and bool((np.abs(array) >= np.float64(2**53)).any())


def is_null(value: Any) -> bool:
    return type(value).__name__ in _NULL_TYPES or bool(value != value)


def _kind_of(cls: type) -> str:
    if cls.__name__ in _NULL_TYPES:
        return "null"
    return next((kind for kind, classes in _KINDS.items() if issubclass(cls, classes)), "other")


def _from_strings(cells: NDArray[Any]) -> Labels | None:
    """A short cut for a long column of nothing but text, where pandas is at hand."""
    pandas = sys.modules.get("pandas")
    if pandas is None or len(cells) < 1000 or np.ma.isMA(cells) or type(cells[0]) is not str:
        return None
    with suppress(TypeError):  # an unhashable cell
        # The None keeps pandas from its table for C strings, which end at the first NUL.
        codes, values = pandas.factorize(np.concatenate([cells.astype(object, copy=False), [None]]))
        if all(type(value) is str for value in values):
            return Labels(codes[:-1], values.tolist())
    return None


def from_objects(cells: list[Any], as_labels: bool) -> Column:
    classes = set(map(type, cells))
    if Decimal in classes:
        cells = [int(cell) if isinstance(cell, Decimal) and _is_whole(cell) else cell for cell in cells]
        classes = set(map(type, cells))
    if time in classes and not as_labels:
        cells = [_since_midnight(cell) if isinstance(cell, time) else cell for cell in cells]
        classes = set(map(type, cells))
    odd = {cls for cls in classes if _kind_of(cls) == "other"}
    if any(issubclass(cls, Complex) for cls in odd):
        raise UnusableType("Complex data not supported")
    if odd := {cls for cls in odd if not (as_labels and issubclass(cls, Hashable))}:
        row, cell = next((row, cell) for row, cell in enumerate(cells) if type(cell) in odd)
        raise UnusableCell(
            row, f"is a {type(cell).__name__}, but an argument must be a string, date or number"
        )
    most = 2**63 if classes == {int} else 2**53
    has_long_ids = as_labels and int in classes and any(type(c) is int and abs(c) >= most for c in cells)
    if all(_kind_of(cls) == "number" for cls in classes) and not has_long_ids:
        return _from_numbers(cells, classes)
    codes = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    labels = Labels(np.fromiter(map(codes.get, cells), np.int32, len(cells)), list(codes))
    kept = {code: code for value, code in codes.items() if not is_null(value)}
    labels = labels._replace(codes=labels.recoded(kept)[:])
    present = [value for value in codes if not is_null(value)]
    kinds = {_kind_of(cls) for cls in set(map(type, present))}
    if kinds == {"text"} or has_long_ids or (as_labels and (len(kinds) > 1 or "other" in kinds)):
        return labels
    if len(kinds) > 1:
        raise _odd_one_out(cells, present)
    filled = [present[0] if is_null(value) else value for value in codes] if present else [0] * len(codes)
    if kinds <= {"number"}:
        distinct: Any = _from_numbers(filled, set(map(type, filled)))
    else:
        distinct = from_numpy(np.array([as_numpy_time(value) for value in filled]))
    return np.ma.MaskedArray(distinct[labels.codes], labels.codes < 0)


def _since_midnight(clock: time) -> timedelta:
    return datetime.combine(date.min, clock, None) - datetime.min


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number.adjusted() < 309 and number == number.to_integral_value()


def _from_numbers(cells: list[Any], classes: set[type]) -> NDArray[Any]:
    if classes <= {bool, np.bool_}:
        return np.array(cells, dtype=bool)
    if all(issubclass(cls, Integral) for cls in classes) and (array := np.array(cells)).dtype.kind in "iu":
        return array
    return from_numbers(cells)


def _odd_one_out(cells: list[Any], present: list[Any]) -> UnusableCell:
    kinds = [_kind_of(type(value)) for value in present]
    usual = max(dict.fromkeys(kinds), key=kinds.count)
    odd = next(value for value, kind in zip(present, kinds, strict=True) if kind != usual)
    row = next(row for row, cell in enumerate(cells) if cell is odd)
    return UnusableCell(
        row, f"is {odd!r}, among {usual} values: correct it, or name the column in categorical"
    )
