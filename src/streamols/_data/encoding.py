"""A chunk as the core's `Rows`, laid out by a design."""

from __future__ import annotations

from functools import reduce
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core import BadCell, Rows
from streamols._data.chunks import WEIGHTS, Chunk, title
from streamols._data.columns import plain_numbers
from streamols._data.design import Design
from streamols._data.errors import MAX_TERMS, UnusableType, listing, too_many_terms
from streamols._data.expressions import as_floats, widened
from streamols._data.labels import Factor, Labels, declared_order, label_numbers, spell
from streamols._data.recipe import Recipe, Term

_PROBLEMS = {
    "infinite": "is infinite (inf)",
    "negative": "is negative",
    "missing": "is missing (NaN or null); missing='drop' leaves such rows out",
}


class Encoded:
    """`with Encoded(...) as rows` turns the core's complaint about a cell into an error with names.

    While fitting, the design grows by whatever the chunk holds. Afterwards it is `fixed`, and a level outside
    it is an error, or with `drop_unseen` a missing value.
    """

    def __init__(self, chunk: Chunk, design: Design, fixed: bool, drop_unseen: bool = False) -> None:
        self._chunk = chunk
        self.numbers: dict[str, NDArray[Any]] = {}
        self._labels: dict[str, Labels] = {}
        recipe = design.recipe
        for name in (*recipe.predictors, *recipe.responses, *[WEIGHTS] * (WEIGHTS in chunk.series)):
            is_factor = name in recipe.categorical or (fixed and name in design.factors)
            if not is_factor and (numbers := plain_numbers(chunk.series.get(name))) is not None:
                self.numbers[name] = numbers
                continue
            may_be_factor = not fixed and chunk.named and name != WEIGHTS and name not in recipe.responses
            self._read(name, recipe, is_factor, may_be_factor)
        dates = frozenset([name for name, values in self.numbers.items() if values.dtype.kind in "Mm"])
        for name in dates - design.dates if fixed else dates & {WEIGHTS}:
            raise UnusableType(f"{title(name)} holds dates, where the model takes plain numbers")
        levels = {name: self._spell_levels(name, fixed) for name in self._labels}
        if not fixed and (levels or design.factors or dates != design.dates):
            # With no usable row there are no levels; a stand-in keeps the layout whole.
            factors = {
                n: Factor.of(v.values() or [""], declared_order(self._labels[n])) for n, v in levels.items()
            }
            if factors != design.factors or dates != design.dates:
                design = Design(recipe, factors, dates)
        self.design = design
        self._codes = {name: self._recode(name, levels[name], drop_unseen) for name in levels}
        self.rows = Rows(
            [self._product(term) for term in design.dense],
            self.numbers.get(WEIGHTS),
            [self._cells(term) for term in design.crossed],
        )

    def __enter__(self) -> Rows:
        return self.rows

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, BadCell):
            keys = self.design.keys
            names = [name for name, _ in keys[error.column]] if error.column < len(keys) else [WEIGHTS]
            name = next((name for name in names if self._is_at_fault(name, error.row)), ":".join(names))
            raise self._chunk.fault(name, error.row, _PROBLEMS[error.problem]) from None

    def _is_at_fault(self, name: str, row: int) -> bool:
        if name in self._codes:
            return bool(self._codes[name][row] < 0)
        return not np.isfinite(as_floats(self.numbers[name][row : row + 1])[0])

    def _read(self, name: str, recipe: Recipe, is_factor: bool, may_be_factor: bool) -> None:
        chunk = self._chunk
        if name in chunk.series:
            column = chunk.column(name, is_factor)
        else:
            expression = recipe.expressions[name]
            inputs = {c: chunk.column(c, is_factor and expression.is_column) for c in expression.columns}
            column = chunk.checked(name, expression.evaluate, inputs)
        if not isinstance(column, Labels):
            if is_factor:
                self._labels[name] = chunk.checked(name, label_numbers, column)
            else:
                self.numbers[name] = column
        elif is_factor or may_be_factor:
            self._labels[name] = column
        elif (present := column.codes >= 0).any():
            row = int(present.argmax())
            hint = (
                "" if chunk.named or name in (WEIGHTS, *recipe.responses) else "; or name it in categorical"
            )
            problem = (
                f"is the text or category {column.values[column.codes[row]]!r}, but must be a number{hint}"
            )
            raise chunk.fault(name, row, problem, UnusableType)
        else:
            self.numbers[name] = np.full(chunk.n_rows, np.nan)

    def _spell_levels(self, name: str, fixed: bool) -> dict[int, str]:
        labels = self._labels[name]
        used = labels.used()
        if len(used) > MAX_TERMS + 1 and not fixed:
            raise too_many_terms(f"column {name!r} has at least {len(used):,} levels, as ids would")
        return {code: spell(labels.values[code]) for code in used}

    def _recode(self, name: str, levels: dict[int, str], drop_unseen: bool) -> NDArray[np.int32]:
        places = {level: place for place, level in enumerate(self.design.factors[name].levels)}
        labels = self._labels[name]
        unseen = [code for code, level in levels.items() if level not in places]
        if unseen and not drop_unseen:
            row = int(np.isin(labels.codes, unseen).argmax())
            problem = (
                f"is {levels[labels.codes[row]]!r}, a level unseen in fitting; those are {listing(places)}"
            )
            raise self._chunk.fault(name, row, problem)
        return labels.recoded({code: places.get(level, -1) for code, level in levels.items()})

    def _product(self, term: Term) -> NDArray[Any]:
        if len(term) <= 1:
            return self.numbers[term[0]] if term else np.broadcast_to(1.0, self._chunk.n_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            factors = [widened(as_floats(self.numbers[name])) for name in term]
            # Infinity times zero must stay an error, not become a missing value.
            return np.where(
                reduce(np.logical_or, map(np.isinf, factors)), np.inf, reduce(np.multiply, factors)
            )

    def _cells(self, term: Term) -> tuple[NDArray[np.int32], int, int]:
        design = self.design
        first, *others = (name for name in term if name in self._codes)
        codes, size = self._codes[first], len(design.factors[first].levels)
        for name in others:
            more = self._codes[name]
            codes = np.where((codes | more) < 0, np.int32(-1), codes + np.int32(size) * more)
            size *= len(design.factors[name].levels)
        multiplier = design.multiplier(term)
        return codes, size, design.dense.index(multiplier) if multiplier else -1
