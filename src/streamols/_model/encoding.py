"""A batch as the core's `Rows`, laid out by a design."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamols._core import BadCell, Rows
from streamols._core.rows.codes import Recoded
from streamols._core.rows.sparse import SparseRows
from streamols._data.batch import WEIGHT, Batch, Mask, Name, Role, title
from streamols._data.columns import Column, plain_numbers
from streamols._data.errors import MAX_TERMS, UnusableType, listing
from streamols._data.extended import calculate, widened
from streamols._data.keys import as_labels
from streamols._data.labels import Labels, as_floats, as_numbers, coding_on, missing_in, spell
from streamols._data.sparse import SparseColumn
from streamols._data.synonyms import require_clear, synonyms
from streamols._model.design import Design, bind, too_many_levels
from streamols._model.expressions import parse
from streamols._model.factor import Factor, declared_order
from streamols._model.selection import filtered
from streamols._model.sparse import sparse_rows
from streamols._model.spec import Term

Codes = NDArray[np.int32] | Recoded
"""A slice or a selection of either is an array."""

PROBLEMS = {
    "infinite": "is infinite (inf)",
    "negative": "is negative",
    "missing": "is missing (NaN or null); missing='drop' leaves such rows out",
}
_UNSEEN = "is {!r}, a level unseen in fitting; those are {}. unseen='nan' or unseen='baseline' goes on"
_NO_BATCH = Batch({}, 0)


class Encoded(NamedTuple):
    """Plain arrays have only `design`, `rows` and the predictors in `dense`.

    For a pass that `takes_sparse`, a predictor may be a `SparseColumn`, and `rows` are then `SparseRows`.
    """

    design: Design
    rows: Rows
    batch: Batch = _NO_BATCH
    numbers: Mapping[Name, NDArray[Any]] = {}
    codes: Mapping[Name, Recoded] = {}
    dense: Sequence[NDArray[Any]] = ()
    cells: Sequence[tuple[Codes, int, int]] = ()
    """For each product with factors: a row's cell, the number of cells, and the dense multiplier or -1."""

    def selecting(self, selected: Mask) -> Encoded:
        """With other rows that count."""
        if isinstance(self.rows, SparseRows):
            rows = cast(Rows, replace(self.rows, selected=selected))
        else:
            rows = Rows(self.dense, self.numbers.get(WEIGHT), self.cells, selected)
        return self._replace(rows=rows, batch=self.batch._replace(selected=selected))

    def named(self, error: BadCell) -> ValueError:
        """The core's complaint about a cell, with the variable at fault."""
        row, design = error.row, self.design
        names: Sequence[Name] = design.variables(error.column) if error.column < self.rows.width else [WEIGHT]
        for name in names:
            if (
                self.codes[name][row : row + 1][0] < 0
                if name in self.codes
                else not np.isfinite(as_floats(self._cell(name, row))[0])
            ):
                return self.batch.fault(name, row, PROBLEMS[error.problem])
        return self.batch.fault(
            names[0] if len(names) == 1 else ":".join(map(str, names)), row, PROBLEMS[error.problem]
        )

    def _cell(self, name: Name, row: int) -> NDArray[Any]:
        cell = self.numbers[name][row : row + 1]
        return cell.unpacked() if isinstance(cell, SparseColumn) else cell

    def count_missing(self, variables: Iterable[str]) -> dict[str, int]:
        selected = self.batch.selected
        gaps = {
            n: self.codes[n].stored < 0 if n in self.codes else missing_in(self.numbers[n]) for n in variables
        }
        return {
            n: int(np.count_nonzero(rows if selected is None else rows & selected))
            for n, rows in gaps.items()
        }

    def design_in_use(self, n_used: int, counted: Mask | None = None) -> Design:
        """A level that occurs only in dropped rows, or in rows of no weight, is no level.

        `n_used` rows were usable, all among the `counted` ones.
        """
        design, n_rows, selected = self.design, self.rows.n_rows, self.batch.selected
        if not design.factors or n_used in (0, n_rows if selected is None else np.count_nonzero(selected)):
            return design
        unmet: dict[Name, Mask] = {
            name: np.append(np.ones(len(f.levels), bool), False) for name, f in design.factors.items()
        }
        for start in range(0, n_rows, step := 1 << 14):
            stretch = {n: codes[start : start + step] for n, codes in self.codes.items() if unmet[n].any()}
            if not stretch:
                break
            if any(unmet[name].take(codes, mode="wrap").any() for name, codes in stretch.items()):
                usable = self.rows.usable(start, min(start + step, n_rows))
                usable &= counted is None or counted[start : start + step]
                for name, codes in stretch.items():
                    unmet[name][codes[usable]] = False
        factors = {
            name: Factor.of(
                (v for v, is_unmet in zip(f.levels, unmet[name], strict=False) if not is_unmet), f.declared
            )
            for name, f in design.factors.items()
        }
        return design if factors == design.factors else replace(design, factors=factors)


def encode(batch: Batch, design: Design, unseen: str | None) -> Encoded:
    """
    Args:
        unseen: What becomes of a level that the design lacks. With None the batch is being fitted, and gets
            a design of the kinds and levels that it holds.
    """
    spec, reader = design.spec, _Reader(batch, design, is_fitting=unseen is None)
    with coding_on(spec.options.n_threads):
        reader.select_rows()
        for name in spec.predictors + spec.responses:
            reader.read(name)
    if WEIGHT in batch.columns:
        reader.read(WEIGHT)
    batch, kinds, labels, numbers = reader.batch, reader.kinds, reader.labels, reader.numbers
    levels = {
        name: _levels_of(name, column, None if unseen is None else design.factors[name])
        for name, column in labels.items()
    }
    if unseen is None:
        # With no usable row there are no levels; a stand-in keeps the layout whole.
        factors = {
            n: Factor.of(found.values() or [""], declared_order(labels[n])) for n, found in levels.items()
        }
        if (factors, kinds) != (design.factors, design.kinds):
            design = bind(spec, factors, kinds)
    elif kinds != design.kinds:
        design.common_kinds(kinds, reader.columns_read)
    codes: dict[Name, Recoded] = {}
    for name, column in labels.items():
        places = {level: place for place, level in enumerate(design.factors[name].levels)}
        if unseen != "baseline" and (new := [c for c, level in levels[name].items() if level not in places]):
            is_new = np.isin(column.codes, new)
            if unseen == "raise":
                level = levels[name][column.codes[row := int(is_new.argmax())]]
                raise batch.fault(name, row, _UNSEEN.format(level, listing(places)))
            batch = batch._replace(selected=~is_new & (batch.selected is None or batch.selected))
        other = places[design.baselines[name]] if unseen == "baseline" else -1
        codes[name] = column.recoded({code: places.get(level, other) for code, level in levels[name].items()})
    dense = [_product([numbers[name] for name in term], batch.n_rows) for term in design.dense]
    cells = [_cells(term, design, codes) for term in design.crossed]
    if SparseColumn in map(type, dense):
        rows = cast(Rows, sparse_rows(dense, numbers.get(WEIGHT), batch.selected))
    else:
        rows = Rows(dense, numbers.get(WEIGHT), cells, batch.selected)
    return Encoded(design, rows, batch, numbers, codes, dense, cells)


class _Reader:
    """Reads a batch's variables as numbers or labels, and notes the kinds of their columns."""

    def __init__(self, batch: Batch, design: Design, is_fitting: bool) -> None:
        self.batch, self._design, self._spec, self._is_fitting = batch, design, design.spec, is_fitting
        self.numbers: dict[Name, NDArray[Any]] = {}
        self.labels: dict[str, Labels] = {}
        self.kinds: dict[str, str] = {}
        self.columns_read: list[str] = []

    def select_rows(self) -> None:
        batch, spec = self.batch, self._spec
        if spec.excluded_rows:
            rows = np.array(spec.excluded_rows) - batch.first_row
            selected = np.ones(batch.n_rows, bool) if batch.selected is None else batch.selected.copy()
            selected[rows[(rows >= 0) & (rows < batch.n_rows)]] = False
            batch = self.batch = batch._replace(selected=selected)
        if condition := spec.condition:
            places = {n: filtered(n) if filtered(n) in batch.columns else n for n in condition.columns}
            inputs = {
                n: self._column(place, n not in condition.valued_columns) for n, place in places.items()
            }
            holds = batch.checked(
                Role(f"condition {spec.options.where!r}"),
                condition.holds,
                inputs,
                batch.n_rows,
                spec.options.n_threads,
            )
            self.batch = batch._replace(selected=holds if batch.selected is None else holds & batch.selected)

    def read(self, name: Name) -> None:
        batch, spec = self.batch, self._spec
        is_factor = name in spec.categorical or (not self._is_fitting and name in self._design.factors)
        is_plain = not is_factor and name not in self._design.kinds
        series = batch.columns.get(name)
        stays_sparse = type(series) is SparseColumn and name != WEIGHT and name not in spec.responses
        if is_plain and (numbers := series if stays_sparse else plain_numbers(series)) is not None:
            self.numbers[name] = numbers
            self.columns_read.append(str(name))
            return
        if name not in batch.columns and not (expression := parse(str(name))).is_column:
            inputs = {c: self._column(c, c not in expression.valued_columns) for c in expression.columns}
            column = batch.checked(name, expression.evaluate, inputs, batch.selected)
        else:
            source = name if name in batch.columns else expression.columns[0]
            column = (
                batch.column(source, as_labels=True) if is_factor else self._column(source, notes_text=False)
            )
        may_be_factor = (
            self._is_fitting and not spec.positions and name != WEIGHT and name not in spec.responses
        )
        if is_factor or (may_be_factor and not spec.gap_rule and isinstance(column, Labels)):
            column = column if name in batch.columns else batch.masked(column)
            self.labels[str(name)] = batch.checked(name, as_labels, column)
        elif not isinstance(column, Labels):
            self.numbers[name] = column
        elif (present := column.codes >= 0).any():
            row = int(present.argmax())
            if (wanted := self._design.kinds.get(str(name))) in ("date", "duration"):
                hint = "convert the column, or name it in numeric when fitting"
            elif spec.gap_rule and name in spec.predictors:
                wanted, hint = "number", f"missing={spec.gap_rule!r} takes no factors: use missing='drop'"
            else:
                wanted = "number"
                hint = "or name it in categorical" * (bool(spec.positions) and name in spec.predictors)
            value = column.values[column.codes[row]]
            problem = f"is the text or category {value!r}, but must be a {wanted}{hint and '; '}{hint}"
            raise batch.fault(name, row, problem, UnusableType)
        else:
            self.numbers[name] = np.full(batch.n_rows, np.nan)

    def _column(self, name: Name, may_mix: bool = False, notes_text: bool = True) -> Column:
        column = self.batch.column(name, may_mix or name in self._spec.numeric)
        if name in self._spec.numeric and isinstance(column, Labels):
            column = self.batch.checked(name, as_numbers, column)
        if isinstance(column, Labels):
            is_blank = (column.codes[:1] < 0).all() and (column.codes < 0).all()
            kind = "blank" if is_blank else "text" if notes_text else "number"
        elif np.all(missing_in(column[:1])) and np.all(missing_in(column)):
            kind = "blank"
        else:
            kind = {"M": "date", "m": "duration"}.get(column.dtype.kind, "number")
        if not isinstance(name, str):
            if kind in ("date", "duration"):
                raise UnusableType(f"{title(name)} holds {kind}s, where the model takes plain numbers")
            return column
        self.columns_read.append(name)
        self.kinds.update({name: kind} if kind != "number" else {})
        return column


def _levels_of(name: str, labels: Labels, fitted: Factor | None) -> dict[int, str]:
    """By code, each in one spelling: that of the fitted factor, if there is one."""
    if len(used := labels.used()) > MAX_TERMS + 1 and fitted is None:
        raise too_many_levels(name, len(used))
    levels = {code: spell(labels.values[code]) for code in used}
    if known := synonyms(levels.values(), fitted.levels if fitted else ()):
        levels = {code: known.get(level, level) for code, level in levels.items()}
    if fitted is None:
        require_clear(repr(name), levels.values())
    return levels


def _product(columns: Sequence[NDArray[Any]], n_rows: int) -> NDArray[Any]:
    if len(columns) <= 1:
        return columns[0] if columns else np.broadcast_to(1.0, n_rows)
    with np.errstate(over="ignore", invalid="ignore"):
        factors = [widened(column) for column in columns]
        product = reduce(lambda *both: calculate(np.multiply, both), factors)
        # Infinity times zero must stay an error, not become a missing value.
        return np.where(reduce(np.logical_or, map(np.isinf, factors)), np.inf, product)


def _cells(term: Term, design: Design, codes: Mapping[Name, Recoded]) -> tuple[Codes, int, int]:
    first, *others = (name for name in term if name in codes)
    cells: Codes = codes[first]
    size = len(design.factors[first].levels)
    for name in others:
        inner, outer = cells[:], codes[name][:]
        cells = np.where((inner | outer) < 0, np.int32(-1), inner + np.int32(size) * outer)
        size *= len(design.factors[name].levels)
    multiplier = design.multiplier(term)
    return cells, size, design.dense.index(multiplier) if multiplier else -1
