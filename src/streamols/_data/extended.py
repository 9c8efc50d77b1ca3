"""Numbers that need more than float64's 53 bits, such as long ids and the squares of clocks.

They have about 104, on every platform. `_core/rows/extended.pyx` says how they are stored.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.extended import add, divide, floor_divide, from_column, log_to_base, multiply, power
from streamols._data.errors import UnusableType
from streamols._data.labels import Labels, as_floats

Numbers: TypeAlias = Any
"""A column or a constant, of float64 or extended."""

HUGE = 2**53  # from here on, float64 skips whole numbers
_E = complex(np.e, 1.4456468917292502e-16)
_FAR = 1000  # times their range from zero, beyond which values lose too many digits in a product


def choose(condition: Numbers, then: Numbers, otherwise: Numbers) -> Numbers:
    return np.where(np.isnan(condition), np.nan, np.where(condition, then, otherwise))


def is_extended(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "c"


def extend(value: Any) -> Numbers:
    """A column or a constant, with all of its digits."""
    if isinstance(value, int):
        return from_numbers([value]).astype(complex)[0]
    return from_column(value) if np.ndim(value) else np.complex128(value)


def from_numbers(cells: Sequence[Any]) -> NDArray[Any]:
    """Python's numbers as float64, unless that would round a whole one."""
    try:
        floats = np.array(cells, dtype=np.float64)
    except OverflowError:
        raise UnusableType("it holds a number beyond the range of float64") from None
    huge = np.flatnonzero(abs(floats) >= HUGE).tolist()
    lows = [cells[row] - int(floats[row]) if type(cells[row]) is int else 0 for row in huge]
    if not any(lows):
        return floats
    numbers = floats.astype(complex)
    numbers.imag[huge] = lows
    return numbers


def unrounded(column: NDArray[Any]) -> Numbers:
    """`as_floats`, or extended if the column's numbers need it."""
    values = np.ma.getdata(column)
    if values.dtype.kind in "iu":
        needs_more = max(int(values.max(initial=0)), -int(values.min(initial=0))) >= HUGE
    else:
        needs_more = values.itemsize > 8
    return from_column(column) if needs_more else as_floats(column)


def widened(column: NDArray[Any]) -> Numbers:
    """Extended also if the values lie far from zero, as a clock's do. Their products need it."""
    if is_extended(values := unrounded(column)):
        return values
    least, most = (float(end.reduce(values, initial=np.nan)) for end in (np.fmin, np.fmax))
    return from_column(column) if abs(most) > _FAR * (most - least) else values


def as_plain(column: NDArray[Any]) -> NDArray[Any]:
    """Extended numbers as int64, masked where missing, if that holds them all; else rounded to float64."""
    floats = as_floats(column)
    numbers = np.where(gaps := np.isnan(floats), 0, np.ma.getdata(column))
    if not (abs(numbers.real) < 2**63).all() or (numbers.real % 1).any():
        return floats
    return np.ma.MaskedArray(numbers.real.astype(np.int64) + numbers.imag.astype(np.int64), gaps)


def calculate(function: Callable[..., Any], operands: Sequence[Numbers], is_smooth: bool = True) -> Numbers:
    """NumPy's function, in extended precision if an operand is and the function has such a form.

    Unless the whole calculation `is_smooth`, only rows that need more bits get them. At a step the last bit
    matters, so it must not depend on the other rows.
    """
    if not any(map(is_extended, operands)):
        return function(*operands)
    if function not in _FUNCTIONS:
        return function(*map(np.real, operands))
    operands = [x if is_extended(x) else np.asarray(x, complex) for x in operands]
    result = _FUNCTIONS[function](*operands)
    holds = np.isfinite(result)
    if not is_smooth:
        holds &= sum((x.imag != 0) | (abs(x.real) >= HUGE) for x in operands) > 0
    return result if holds.all() else np.where(holds, result, function(*map(np.real, operands)))


def labels_of(column: NDArray[Any]) -> Labels:
    """Whole numbers keep every digit."""
    distinct, codes = np.unique(column, return_inverse=True)
    parts = zip(distinct.real.tolist(), distinct.imag.tolist(), strict=True)
    values = [int(hi) + int(lo) if hi.is_integer() and lo.is_integer() else hi for hi, lo in parts]
    return Labels(codes, values).without(np.isnan(column))


def _rounded(rounding: np.ufunc, x: Numbers) -> Numbers:
    whole = rounding(x.real)
    return add(whole + 0j, np.where(whole == x.real, rounding(x.imag), 0.0) + 0j)


def _nearest(x: Numbers) -> Numbers:
    """The low part settles a tie of the high one."""
    return _rounded(np.rint, np.where(x.real % 1 == 0.5, x.real + np.sign(x.imag) / 2, x))


def _signed_as(sign: Numbers, x: Numbers) -> Numbers:
    return np.where(sign.real < 0, -x, x)


def _size(x: Numbers) -> Numbers:
    return _signed_as(x, x)


def _modulo(x: Numbers, y: Numbers) -> Numbers:
    return add(x, -multiply(floor_divide(x, y), y))


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Numbers]] = {
    np.add: add,
    np.subtract: lambda x, y: add(x, -y),
    np.multiply: multiply,
    np.divide: divide,
    np.power: power,
    np.square: lambda x: multiply(x, x),
    np.sqrt: lambda x: power(x, extend(0.5)),
    np.log: lambda x: log_to_base(x, extend(_E)),
    np.log2: lambda x: log_to_base(x, extend(2)),
    np.log10: lambda x: log_to_base(x, extend(10)),
    np.floor_divide: floor_divide,
    np.mod: _modulo,
    np.fmod: lambda x, y: _signed_as(x, _modulo(_size(x), _size(y))),
    np.trunc: lambda x: _signed_as(x, _rounded(np.floor, _size(x))),
    np.absolute: _size,
    np.fabs: _size,
    np.floor: partial(_rounded, np.floor),
    np.ceil: partial(_rounded, np.ceil),
    np.rint: _nearest,
    # These move or order values, which NumPy does part by part.
    **{f: f for f in (np.negative, np.positive, np.maximum, np.minimum, np.fmax, np.fmin, np.clip, choose)},
    **{f: f for f in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)},
}
