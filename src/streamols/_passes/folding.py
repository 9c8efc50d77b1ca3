"""The first pass of cross-validation: from rows to a summary of each fold."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from hashlib import blake2b
from re import ASCII, fullmatch

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._core.moments import folding
from streamols._data.batch import Batch, Name, Role
from streamols._data.keys import SPELLINGS, as_labels
from streamols._data.labels import Labels, missing_in, spell
from streamols._data.opening import Data
from streamols._data.synonyms import identity
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.folds import Folded, Rule
from streamols._model.selection import Selection
from streamols._model.summary import Summary
from streamols._passes.fitting import Summing, count_missing

ROLES = {"folds": Role("fold"), "groups": Role("group")}
MAX_BYTES = 8 << 30


class Folding(Summing):
    """`n_earlier` rows came before these in the stream."""

    def __init__(self, design: Design, is_bound: bool, n_folds: int, rule: Rule, n_earlier: int) -> None:
        super().__init__(design, is_bound)
        spec = design.spec
        if spec.absorbed or spec.instruments:
            raise ValueError(
                "cross-validation takes no absorbed factors or instruments, since a fold's error does not "
                "follow from its sums then: list a factor as a term"
            )
        if spec.gap_rule:
            raise ValueError(f"cross-validation does not take missing={spec.gap_rule!r}: use 'drop'")
        self._n_folds, self._rule, self._n_earlier = n_folds, rule, n_earlier
        self.keys = [ROLES[rule.kind]] if rule.kind == "groups" else []
        self.takes_arrays = rule.kind == "position"
        if rule.kind == "position":
            self.needs_order = "a row's fold, unless folds or groups names a column,"

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        if role := ROLES.get(self._rule.kind):
            return super().select(data, {**more, role: data.places[role]})
        places, request = super().select(data, more)
        return Selection(places, request._replace(numbered=True))

    def on_batch(self, encoded: Encoded) -> Summary:
        design, rows, selected = encoded.design, encoded.rows, encoded.batch.selected
        _check_size(design, self._n_folds)
        folds = self._folds_of(encoded.batch, rows.n_rows)
        # These pass over a row more quickly than it is copied.
        if design.wide or type(rows) is not _core.Rows:
            chosen = ((folds == k) & (selected is None or selected) for k in range(self._n_folds))
            try:
                summaries = [Summing.on_batch(self, encoded.selecting(mask)) for mask in chosen]
            except _core.BadCell:
                rows.require_sound(design.spec.allow_missing)  # the first of any fold
                raise
            return Folded(summaries, self._rule, rows.n_rows)
        spec = design.spec
        states = folding.summarise(rows, folds, self._n_folds, spec.allow_missing, spec.options.n_threads)
        has_gaps = any(state.n_dropped for state in states)
        missing = count_missing(encoded, reduce(_core.merge, states)) if has_gaps else {}
        in_use = encoded.design_in_use(sum(state.n_rows for state in states))
        summaries = [
            Summary(in_use, ((design, state),), {} if k else missing) for k, state in enumerate(states)
        ]
        return Folded(summaries, self._rule, rows.n_rows)

    def _folds_of(self, batch: Batch, n_rows: int) -> NDArray[np.int16]:
        if self._rule.kind == "position":
            return folding.deal_rows(self._n_earlier + batch.first_row, n_rows, self._n_folds)
        role, selected = ROLES[self._rule.kind], batch.selected is None or batch.selected
        column = batch.column(role, as_labels=self._rule.kind == "groups")
        if (
            lacking := (column.codes < 0 if isinstance(column, Labels) else missing_in(column)) & selected
        ).any():
            raise batch.fault(role, int(lacking.argmax()), "is missing")
        if self._rule.kind == "groups":
            if not isinstance(column, Labels) and column.dtype.kind in "iu":
                return folding.deal(np.ma.getdata(column).astype(np.uint64), self._n_folds)
            labels = batch.checked(role, as_labels, column)
            numbers = np.array([*(_number_of(identity(spell(key))) for key in labels.values), 0], np.uint64)
            return folding.deal(numbers, self._n_folds).take(labels.codes, mode="wrap")
        if isinstance(column, Labels) or column.dtype.kind not in "iufb":
            raise ValueError("folds must be whole numbers from 0: pass other keys as groups")
        given = np.ma.getdata(column)
        given = given if batch.selected is None else np.where(selected, given, 0)
        wrong = (given < 0) | (given >= self._n_folds) | (given.dtype.kind == "f" and np.floor(given) < given)
        if wrong.any():
            row = int(wrong.argmax())
            problem = f"is {spell(given[row])}, but cv={self._n_folds} has the folds 0 to {self._n_folds - 1}"
            raise batch.fault(role, row, problem)
        return given.astype(np.int16)


def _number_of(key: str) -> int:
    """The same in every process and container: 7 and "7" are one group."""
    if fullmatch(SPELLINGS["int64"], key, ASCII) and len(key) < 40:
        return int(key) % 2**64
    return int.from_bytes(blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _check_size(design: Design, n_folds: int) -> None:
    width = len(design.keys)
    if (needed := 16 * width * width * (n_folds.bit_length() if design.wide else n_folds)) > MAX_BYTES:
        raise ValueError(
            f"{n_folds:,} folds of {width:,} columns need {needed / 2**30:,.1f} GiB of memory, but the limit "
            f"is {MAX_BYTES / 2**30:g} GiB: lower cv, or use fewer terms"
        )
