"""What an expression may do to columns. A missing number is NaN, and a missing truth is masked."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamols._data import extended
from streamols._data.errors import UnusableType
from streamols._data.extended import extend, is_extended
from streamols._data.labels import Labels, as_date, as_numbers, missing_in, spell

Value: TypeAlias = Any
"""A column, or a constant."""


def function(name: str) -> tuple[Callable[..., Value], int, bool]:
    """With its number of arguments, and whether those must be numbers."""
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    ufunc = vars(np).get(name)
    is_simple = isinstance(ufunc, np.ufunc) and ufunc.signature is None and ufunc.nout == 1
    if ufunc and is_simple and any(types.startswith("d" * ufunc.nin) for types in ufunc.types):
        return ufunc, ufunc.nin, True
    if name in ("C", "factor"):
        raise LookupError("a factor is written C(x), and stands as a term or in an interaction")
    raise LookupError(
        f"{name}() is not a known function of one row, and what depends on other rows would differ "
        "from chunk to chunk. Write it out, as I(x - 5) or x + I(x**2), or add it as a column"
    )


def number(value: Value, is_widened: bool = False) -> Value:
    if isinstance(value, np.ndarray):
        if is_widened and value.dtype.kind in "Mm":  # in days, a difference would lose its nanoseconds
            return extend(value)
        return extended.widened(value) if is_widened else extended.unrounded(value)
    return extend(value) if isinstance(value, int) and abs(value) >= extended.HUGE else value * 1.0


def calculate(function: Callable[..., Value], numbers: Sequence[Value], is_smooth: bool) -> Value:
    result = extended.calculate(function, numbers, is_smooth)[()]
    return _missing_with(result, *numbers) if result.dtype == bool and function is not np.isfinite else result


def truth(value: Value) -> Value:
    if isinstance(value, Labels):
        value = is_among([True], False, value) if {*map(spell, value.values)} <= {"True", "False"} else None
    if getattr(value, "dtype", None) == np.bool_:
        return value
    if (
        value is None
        or isinstance(value, str)
        or ((zero_one := number(value)) * (1 - zero_one) != 0)[~np.isnan(zero_one)].any()
    ):
        raise UnusableType("a condition must be true or false: compare the column with something")
    return _missing_with(zero_one == 1, zero_one)


def negation(value: Value) -> Value:
    return ~truth(value)


def both(*values: Value) -> Value:
    """As in SQL: false if any is false, else missing if any is missing."""
    truths = list(map(truth, values))
    possible = reduce(np.logical_and, (np.ma.filled(t, True) for t in truths))
    if not any(map(np.ma.is_masked, truths)):
        return possible
    return np.ma.MaskedArray(possible, possible & reduce(np.logical_or, map(np.ma.getmask, truths)))


def either(*values: Value) -> Value:
    return negation(both(*map(negation, values)))


def compare(relation: np.ufunc, left: Value, right: Value) -> Value:
    """Columns compare in their own types, so that no digit and no nanosecond is lost.

    A month, such as '2024-01', stands for all of its days.
    """
    if relation in (np.equal, np.not_equal) and any(isinstance(side, Labels) for side in (left, right)):
        if isinstance(left, Labels) and isinstance(right, Labels):
            return _missing_with(relation(*_numbered_alike(left, right)), left, right)
        if any(np.all(missing_in(side)) for side in (left, right) if isinstance(side, np.ndarray)):
            return _missing_with(np.zeros(_is_missing(left).shape, bool), left, right)
    for labels, text in ((left, right), (right, left)):
        if isinstance(labels, Labels) and isinstance(text, str) and as_date(text) is None and labels.used():
            raise UnusableType("text and categories have no order here: write x in ['a', 'b']")
    left, right = (as_numbers(side) if isinstance(side, Labels) else side for side in (left, right))
    is_monthly = _is_month(left) or _is_month(right)
    left, right = _comparable(left, right), _comparable(right, left)
    if is_monthly and all(np.asarray(side).dtype.kind == "M" for side in (left, right)):
        left, right = left.astype("M8[M]"), right.astype("M8[M]")
    if len(kinds := {np.asarray(side).dtype.kind for side in (left, right)}) > 1 and kinds & {"M", "m"}:
        if kinds == {"M", "m"}:
            raise UnusableType("a date cannot be compared with a duration")
        left, right = number(left), number(right)
    if is_extended(left) or is_extended(right):
        left, right = extend(left), extend(right)
    return _missing_with(
        relation(*(np.ma.getdata(s) if np.ndim(s) else s for s in (left, right))), left, right
    )


def is_among(constants: Sequence[Value], is_negated: bool, value: Value) -> Value:
    if isinstance(value, Labels):
        found = _each_label(value, _matcher(constants), False)
    elif len(constants) == 1 or np.asarray(value).dtype.kind in "mc" or any(map(_is_month, constants)):
        found = np.ma.getdata(either(*(compare(np.equal, value, constant) for constant in constants)))
    else:
        data = np.ma.getdata(value)
        found = np.isin(
            data,
            np.array(
                [_comparable(c, value) for c in constants], data.dtype if data.dtype.kind == "f" else None
            ),
        )
    return _missing_with(found != is_negated, value)


def _matcher(constants: Sequence[Value]) -> Callable[[str], bool]:
    """Text finds a label by its spelling; a number or a date finds the labels that spell it in any way."""
    words = {spell(c) for c in constants if isinstance(c, str | bool)}
    words |= {str(int(c)) for c in constants if isinstance(c, bool)}
    values = {_meaning(spell(c)) for c in constants if not isinstance(c, str) or as_date(c) is not None}
    months = {word.strip() for word in words if _is_month(word)}

    def matches(label: str) -> bool:
        if label in words or not values:
            return label in words
        meaning = _meaning(label)
        if not words and isinstance(meaning, str):
            raise UnusableType(
                f"the text or label {label!r} is compared with a number: compare the column with text in "
                "quotes, or name it in numeric if it has codes behind its labels, as in an SPSS file"
            )
        return meaning in values or (str(meaning)[:7] in months and as_date(label) is not None)

    return matches


def _meaning(label: str) -> Decimal | str:
    """The same for 1 and 01, or for a day and its midnight, as it is where a file holds them as text."""
    with suppress(InvalidOperation):
        if "_" not in label and (number := Decimal(label)).is_finite():
            return number
    return label if (date := as_date(label)) is None else spell(date)


def _numbered_alike(*columns: Labels) -> list[NDArray[Any]]:
    """Labels that mean the same get the same number."""
    numbers: dict[Decimal | str, int] = {}
    return [
        _each_label(c, lambda label: numbers.setdefault(_meaning(label), len(numbers)), -1) for c in columns
    ]


def _each_label(labels: Labels, function: Callable[[str], Any], missing: Any) -> NDArray[Any]:
    """For each row, the function of its label's spelling. It sees only the labels that occur."""
    results, used = np.full(len(labels.values) + 1, missing), labels.used()
    results[used] = [function(spell(labels.values[code])) for code in used]
    return results.take(labels.codes, mode="wrap")


def _is_month(value: Value) -> bool:
    return isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d", value.strip()) is not None


def _comparable(side: Value, other: Value) -> Value:
    """A constant in the terms of what it is compared with."""
    is_date = isinstance(other, np.ndarray) and other.dtype.kind == "M"
    if isinstance(side, np.ndarray | np.datetime64) or not (is_date or isinstance(side, str)):
        return side
    if is_date and isinstance(side, str) and (date := as_date(side)) is not None:
        return date
    if is_date:
        raise UnusableType(f"a date compares with text such as '2024-01-31', not with {side!r}")
    if np.all(missing_in(np.asarray(other))) and np.ndim(other):  # a column without values has no type
        return np.nan
    if np.asarray(other).dtype.kind == "m":
        raise UnusableType(f"a duration compares with a number of days, such as 30 or 0.5, not with {side!r}")
    raise UnusableType(
        f"the text {side!r} is compared with numbers: leave out its quotes, or declare the column categorical"
    )


def _missing_with(truths: Value, *operands: Value) -> Value:
    missing = reduce(
        np.logical_or, [missing_in(x) for x in operands if isinstance(x, np.ndarray | Labels)] or [np.False_]
    )
    return np.ma.MaskedArray(truths, missing) if np.any(missing) else truths


def _is_missing(value: Value) -> Value:
    rows = value.codes if isinstance(value, Labels) else np.asanyarray(value)
    return np.broadcast_to(missing_in(value if isinstance(value, Labels) else rows), rows.shape)


_FUNCTIONS: dict[str, tuple[Callable[..., Value], int, bool]] = {
    "exp10": (lambda x: np.power(10.0, x), 1, True),
    "round": (np.rint, 1, True),
    "clip": (np.clip, 3, True),
    "where": (extended.choose, 3, True),
    "isnan": (_is_missing, 1, False),
    "logical_and": (both, 2, False),
    "logical_or": (either, 2, False),
}
