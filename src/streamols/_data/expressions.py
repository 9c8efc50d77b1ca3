"""The computed variables of a formula. Only what works row by row is allowed, so chunks cannot matter."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.columns import Column
from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.labels import Labels, spell

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.BitAnd: np.logical_and, ast.And: np.logical_and,
    ast.BitOr: np.logical_or, ast.Or: np.logical_or, ast.Invert: np.logical_not, ast.Not: np.logical_not,
}  # fmt: skip
# Beside these, any of NumPy's element-wise functions of floats may be called.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "I": (lambda x: x, 1),
    "C": (lambda x: x, 1),
    "exp10": (lambda x: np.power(10.0, x), 1),
    "round": (np.rint, 1),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_QUOTED = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'""")


class Expression:
    """Such as `log(price)`, `I(depth ** 2)` or `C(year)`."""

    def __init__(self, text: str) -> None:
        self.text = text
        python = _QUOTED.sub(lambda match: match[0] if match[1] is None else f"Q({match[1]!r})", text)
        try:
            self._tree = ast.parse(python.strip(), mode="eval").body
            self.columns = tuple(dict.fromkeys(_find_columns(self._tree)))
        except (LookupError, SyntaxError) as error:
            raise ValueError(f"the formula cannot use {text}: {error.args[0]}") from None
        if not self.columns:
            raise ValueError(f"the formula cannot use {text}: it names no column")
        self.is_factor = _called(self._tree) == "C"
        if self.is_factor:
            self._tree = _apply(self._tree)[1][0]
        self.is_column = _column_named(self._tree) is not None  # it only names one
        # Only these may take more bits in some chunks: at a step, as of `round`, the last bit would matter.
        self._is_arithmetic = not self.is_factor and _is_arithmetic(self._tree)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.text == self.text

    def evaluate(self, columns: Mapping[str, Column]) -> Column:
        """A row with a missing input is missing. Any other must give a finite number."""
        if self.is_column:
            return columns[self.columns[0]]
        operands = {name: _operand(columns[name]) for name in self.columns}
        if self._is_arithmetic:
            operands = {name: x if isinstance(x, Labels) else widened(x) for name, x in operands.items()}
        with np.errstate(all="ignore"):
            result = np.asarray(self._number(self._tree, operands, keep_bool=True))
        missing = reduce(np.logical_or, map(_missing, operands.values()))
        if (undefined := ~(np.isfinite(result) | missing)).any():
            row = int(undefined.argmax())
            inputs = [f"{name} is {x[row]:g}" for name, x in operands.items() if not isinstance(x, Labels)]
            raise UnusableCell(row, f"is not a finite number where {' and '.join(inputs)}")
        return np.ma.MaskedArray(result, missing) if missing.any() else result

    def _value(self, node: ast.expr, operands: Mapping[str, Column]) -> Any:
        if (name := _column_named(node)) is not None:
            return operands[name]
        if _is_constant(node):
            return node.value if isinstance(node, ast.Constant) else _CONSTANTS[ast.unparse(node)]
        function, arguments = _apply(node)
        if function in (np.equal, np.not_equal):
            return function(*_comparable(*(self._value(argument, operands) for argument in arguments)))
        return function(*(self._number(argument, operands) for argument in arguments))

    def _number(self, node: ast.expr, operands: Mapping[str, Column], keep_bool: bool = False) -> Any:
        value = self._value(node, operands)
        if isinstance(value, Labels | str):
            raise UnusableType(f"{ast.unparse(node)} is text or a category, which allows only == and !=")
        if isinstance(value, int):
            return float(value) if abs(value) < 2**53 else np.longdouble(value)
        return value * 1.0 if np.result_type(value) == np.bool_ and not keep_bool else value


def _find_columns(node: ast.expr) -> Iterator[str]:
    if (name := _column_named(node)) is not None:
        yield name
    elif not _is_constant(node):
        for operand in _apply(node)[1]:
            yield from _find_columns(operand)


def _is_arithmetic(node: ast.expr) -> bool:
    if _column_named(node) is not None or _is_constant(node):
        return True
    function, operands = _apply(node)
    smooth = (np.add, np.subtract, np.negative, np.multiply, np.divide, np.power, np.square)
    return (function in smooth or _called(node) == "I") and all(map(_is_arithmetic, operands))


def _called(node: ast.expr) -> str | None:
    return ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else None


def _column_named(node: ast.expr) -> str | None:
    if isinstance(node, ast.Call) and _called(node) == "Q" and len(node.args) == 1:
        return str(node.args[0].value) if isinstance(node.args[0], ast.Constant) else None
    return node.id if isinstance(node, ast.Name) else None


def _is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    return isinstance(node, ast.Attribute) and ast.unparse(node) in _CONSTANTS


def _apply(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    """A node's function and arguments. A `LookupError` says why it has none."""
    match node:
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)], [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.BoolOp(op, values):
            return lambda *truths: reduce(_OPERATORS[type(op)], truths), values
        case ast.Call(_, arguments, keywords):
            return _function(str(_called(node)), len(arguments), bool(keywords)), arguments
        case ast.BinOp(op=ast.BitXor()):
            raise LookupError(f"{ast.unparse(node)} is not arithmetic on columns; write a power as **")
        case ast.Compare():
            raise LookupError("compare two values at a time, as in (0 < x) & (x < 1) or (g == 1) | (g == 2)")
    raise LookupError(f"{ast.unparse(node)} is not arithmetic on columns")


def _function(name: str, n_arguments: int, has_keywords: bool) -> Callable[..., Any]:
    ufunc = vars(np).get(name)
    if name in _FUNCTIONS:
        function, arity = _FUNCTIONS[name]
    elif isinstance(ufunc, np.ufunc) and ufunc.signature is None and _maps_floats(ufunc):
        function, arity = ufunc, ufunc.nin
    else:
        raise LookupError(
            f"{name}() is not a known function of one row, and what depends on other rows would differ "
            "from chunk to chunk. Write it out, as I(x - 5) or x + I(x**2), or add it as a column"
        )
    if n_arguments != arity or has_keywords:
        hint = "; choose the reference level with the baseline option" if name == "C" else ""
        raise LookupError(f"{name}() takes {arity} plain argument{'s' * (arity > 1)}{hint}")
    return function


def _maps_floats(ufunc: np.ufunc) -> bool:
    """Whether it takes floats, as every operand is, and gives one number."""
    return ufunc.nout == 1 and any(types.startswith("d" * ufunc.nin) for types in ufunc.types)


def _operand(column: Column) -> Column:
    return column if isinstance(column, Labels) else as_floats(column)


def as_floats(column: NDArray[Any]) -> NDArray[Any]:
    """Numbers as floats that cannot overflow, with NaN where missing; dates as days."""
    values = np.ma.getdata(column)
    if values.dtype.kind in "Mm":
        values = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "D")
    huge = values.dtype.kind in "iu" and max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53
    values = values.astype(np.longdouble if huge else np.promote_types(values.dtype, "f8"), copy=False)
    return np.where(np.ma.getmask(column), np.nan, values) if np.ma.is_masked(column) else values


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """In extended precision if the values lie far from zero, as a clock's do. Their products need it."""
    least, most = (float(end.reduce(values, initial=np.nan)) for end in (np.fmin, np.fmax))
    return values.astype(np.longdouble) if abs(most) > 1000 * (most - least) else values


def _missing(operand: Column) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = operand.codes < 0 if isinstance(operand, Labels) else np.isnan(operand)
    return missing


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two sides that are equal where these are. Labels compare with a constant, by name."""
    if isinstance(right, Labels):
        left, right = right, left
    if isinstance(left, Labels) and isinstance(right, str | int | float):
        matches = {code: 1 for code in left.used() if spell(left.values[code]) == spell(right)}
        return left.recoded(matches), 1
    if isinstance(left, Labels | str) or isinstance(right, Labels | str):
        raise UnusableType("text can be compared only with a column of text, and that only with a constant")
    return left, right
