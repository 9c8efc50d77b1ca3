"""Computed variables and conditions. Only what works row by row is allowed, so batches cannot matter.

Python's parser reads the text, and its tree is turned into calls of `operations`. Nothing is executed.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from streamols._core.threads import cut, fold
from streamols._data.batch import Mask
from streamols._data.columns import Column
from streamols._data.errors import UnusableCell, UnusableType, unknown_name
from streamols._data.labels import Labels, as_date, as_floats, missing_in
from streamols._data.source import Schema
from streamols._data.zones import lacks_offset
from streamols._model import operations
from streamols._model.operations import Value

Columns = Mapping[str, Column]
Node = Callable[[Columns], Value]

QUOTED = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'""")
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}  # fmt: skip
_LOGIC: dict[type, Callable[..., Value]] = {
    ast.And: operations.both, ast.BitAnd: operations.both, ast.Or: operations.either,
    ast.BitOr: operations.either, ast.Not: operations.negation, ast.Invert: operations.negation,
}  # fmt: skip
_SMOOTH = (np.add, np.subtract, np.negative, np.multiply, np.divide, np.power, np.square)
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}


@lru_cache(maxsize=1024)
def parse(text: str, subject: str = "the formula") -> Expression:
    return Expression(text, subject)


_STRETCH = 1 << 17  # rows, which are still in cache when they are searched for gaps


class Expression:
    """Such as `log(price)`, `I(depth ** 2)`, `C(year)` or `carat < 3 and cut != "Fair"`."""

    def __init__(self, text: str, subject: str) -> None:
        self._source = QUOTED.sub(lambda m: m[0] if m[1] is None else f"Q({m[1]!r})", text.strip())
        self._source = f"({self._source}\n)"  # so that it may span lines
        self._columns: dict[str, None] = {}
        self.valued_columns: set[str] = set()
        """Those that are more than compared with words."""
        self.zoneless_columns: set[str] = set()
        """Those that are compared with a date that has no offset."""
        self._bare_words: list[str] = []
        # Only smooth functions may take more bits in some batches: at a step, the last bit would matter.
        self._is_smooth = True
        try:
            tree = ast.parse(self._source, mode="eval").body
            self.normal_form = ast.unparse(tree)
            self.is_factor = isinstance(tree, ast.Call) and _called(tree) == "C"
            if isinstance(tree, ast.Call) and self.is_factor:
                self._is_smooth, [tree] = (
                    False,
                    _arguments(tree, 1, "; choose the reference level with the baseline option"),
                )
            self.is_column = self._column_named(tree) is not None
            self._evaluate = self._compile(tree)
        except (LookupError, SyntaxError, RecursionError) as error:
            hint = "; compare with ==, and put an odd name in backticks" * isinstance(error, SyntaxError)
            raise ValueError(f"{subject} cannot use {text}: {error.args[0]}{hint}") from None
        self.columns = tuple(self._columns)
        if not self.columns:
            raise ValueError(f"{subject} cannot use {text}: it names no column")

    def require_quotes(self, schema: Schema) -> None:
        """In `cut == Ideal`, a name that is no column may be meant as text."""
        for word in self._bare_words:
            if schema.find(word) is None and word not in schema.index_names:
                problem = unknown_name("column", word, schema.names)
                raise ValueError(f"{problem} (if it is text, put it in quotes: {word!r})")

    def evaluate(self, columns: Columns, selected: Mask | None) -> Column:
        """The value is finite, or else missing because an input is."""
        with np.errstate(all="ignore"):
            result: Column = self._evaluate(columns)
        if self.is_column or isinstance(result, Labels):
            return result
        undefined = ~np.isfinite(np.ma.getdata(result)) | np.ma.getmask(result)
        if undefined.any():
            lacks_input = reduce(np.logical_or, map(missing_in, columns.values()))
            undefined &= ~(missing_in(result) & lacks_input) & (selected is None or selected)
        if undefined.any():
            row = int(undefined.argmax())
            numbers = {name: x[row : row + 1] for name, x in columns.items() if not isinstance(x, Labels)}
            inputs = " and ".join(f"{name} is {as_floats(x)[0]:g}" for name, x in numbers.items())
            raise UnusableCell(row, f"is not a finite number where {inputs}")
        return result

    def holds(self, columns: Columns, n_rows: int, n_threads: int | None) -> Mask:
        """Where it is true, and so neither false nor missing."""
        numbers = {name: x for name, x in columns.items() if not isinstance(x, Labels)}
        if len(numbers) < len(columns) or n_rows <= _STRETCH:
            return self._holds(columns)
        holds = np.empty(n_rows, bool)

        def test(start: int, stop: int) -> None:
            for first in range(start, stop, _STRETCH):
                rows = slice(first, min(first + _STRETCH, stop))
                holds[rows] = self._holds({name: x[rows] for name, x in numbers.items()})

        fold(test, lambda *_: None, cut(n_rows, 4 * len(columns), 2 * _STRETCH), n_threads)
        return holds

    def _holds(self, columns: Columns) -> Mask:
        with np.errstate(all="ignore"):
            return np.ma.filled(operations.truth(self._evaluate(columns)), False)

    def _compile(self, node: ast.expr, is_valued: bool = True) -> Node:
        """A `LookupError` says why a node is not allowed."""
        if (name := self._column_named(node)) is not None:
            self._columns[name] = None
            self.valued_columns.update([name] * is_valued)
            return lambda columns: columns[name]
        if (constant := _constant(node)) is not None:
            return lambda _: constant
        match node:
            case ast.UnaryOp(op, operand) if type(op) in _LOGIC:
                return self._apply(_LOGIC[type(op)], [operand])
            case ast.UnaryOp(op, operand):
                return self._calculate(_ARITHMETIC[type(op)], [operand])
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._calculate(_ARITHMETIC[type(op)], [left, right])
            case ast.BinOp(left, op, right) if type(op) in _LOGIC:
                return self._apply(_LOGIC[type(op)], [left, right])
            case ast.BoolOp(op, values):
                return self._apply(_LOGIC[type(op)], values)
            case ast.Compare(left, ops, rights):
                tests = [
                    self._compare(op, *sides)
                    for op, sides in zip(ops, pairwise([left, *rights]), strict=True)
                ]
                return lambda columns: operations.both(*(test(columns) for test in tests))
            case ast.Call() if _called(node) == "I":
                return self._compile(_arguments(node, 1)[0])
            case ast.Call():
                function, arity, takes_numbers = operations.function(_called(node))
                return (self._calculate if takes_numbers else self._apply)(function, _arguments(node, arity))
        hint = "; write a power as **" * isinstance(getattr(node, "op", None), ast.BitXor)
        raise LookupError(f"{ast.unparse(node)} is not arithmetic on columns{hint}")

    def _apply(
        self, function: Callable[..., Value], operands: list[ast.expr], is_valued: bool = True
    ) -> Node:
        self._is_smooth = False
        nodes = [self._compile(operand, is_valued) for operand in operands]
        return lambda columns: function(*(node(columns) for node in nodes))

    def _calculate(self, function: Callable[..., Value], operands: list[ast.expr]) -> Node:
        self._is_smooth &= function in _SMOOTH
        nodes = [(self._compile(operand), operand) for operand in operands]

        def number(value: Value, operand: ast.expr) -> Value:
            if isinstance(value, Labels | str):
                raise UnusableType(
                    f"{ast.unparse(operand)} is text or a category, which allows only ==, != and in. If it "
                    "spells numbers or labels them, as in a Stata or SPSS file, name it in numeric"
                )
            is_widened = self._is_smooth and not isinstance(operand, ast.BinOp | ast.UnaryOp)
            return operations.number(value, is_widened)

        return lambda columns: operations.calculate(
            function, [number(n(columns), o) for n, o in nodes], self._is_smooth
        )

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Node:
        if any(isinstance(side, ast.BinOp) and type(side.op) in _LOGIC for side in (left, right)):
            raise LookupError("& and | bind tighter than a comparison: write and, or, or (a > 0) & (b > 0)")
        parts = [part for side in (left, right) for part in ast.walk(side) if isinstance(part, ast.expr)]
        if any(lacks_offset(_constant(part)) for part in parts):
            self.zoneless_columns.update(filter(None, map(self._column_named, parts)))
        if isinstance(op, ast.Eq | ast.NotEq) and _constant(left) is not None:
            left, right = right, left
        if isinstance(op, ast.Eq | ast.NotEq) and isinstance(right, ast.Name):
            self._bare_words.append(str(self._column_named(right)))
        if isinstance(op, ast.In | ast.NotIn):
            constants = list(map(_constant, getattr(right, "elts", [right])))
            if None in constants:
                raise LookupError('in takes a list of constants, such as ["a", "b"]')
        elif isinstance(op, ast.Eq | ast.NotEq) and (constant := _constant(right)) is not None:
            constants = [constant]
        elif type(op) in _COMPARISONS:
            return self._apply(partial(operations.compare, _COMPARISONS[type(op)]), [left, right])
        else:
            raise LookupError("`is` compares nothing here: write ==, or isnan(x) for a missing value")
        are_words = all(isinstance(value, str) and as_date(value) is None for value in constants)
        test = partial(operations.is_among, constants, isinstance(op, ast.NotEq | ast.NotIn))
        return self._apply(test, [left], is_valued=not are_words)

    def _column_named(self, node: ast.expr) -> str | None:
        """As it is written: the parser would turn µ into μ."""
        if isinstance(node, ast.Call) and _called(node) == "Q" and len(node.args) == 1:
            return str(node.args[0].value) if isinstance(node.args[0], ast.Constant) else None
        root = node
        while isinstance(root, ast.Attribute):  # as R's names are, such as Sepal.Length
            root = root.value
        is_name = isinstance(root, ast.Name) and (root is node or root.id != "np")
        return ast.get_source_segment(self._source, node) if is_name else None


def _called(node: ast.Call) -> str:
    return ast.unparse(node.func).removeprefix("np.")


def _arguments(node: ast.Call, arity: int, hint: str = "") -> list[ast.expr]:
    if len(node.args) != arity or node.keywords:
        raise LookupError(f"{_called(node)}() takes {arity} plain argument{'s' * (arity > 1)}{hint}")
    return node.args


def _constant(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return _CONSTANTS.get(ast.unparse(node)) if isinstance(node, ast.Attribute) else None
