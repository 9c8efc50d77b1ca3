"""Passes that give a row for each row of the data. Each batch goes to a sink, so none need be held."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from streamols._core import BadCell, Rows
from streamols._core.residuals import per_row
from streamols._core.residuals.basis import Basis
from streamols._data.batch import KEPT, WEIGHT, Batch, Name, Role, Series
from streamols._data.kept import kept_rows
from streamols._data.labels import Labels, as_floats, missing_in
from streamols._data.opening import Data
from streamols._inference.arithmetic import Floats
from streamols._inference.distributions import t_critical
from streamols._inference.fitted_values import fitted_mean_and_std
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution, surveyed
from streamols._model.by_level import narrowed
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection
from streamols._passes.prediction import OverNewRows
from streamols._passes.second import SecondPass, in_segments

INTERVALS = ("fitted", "mean_low", "mean_high", "low", "high")
NEW_WEIGHT = Role("new row's weight")

Sink = Callable[[dict[str, Series], dict[str, Floats]], None]
"""Takes the columns that were kept of a batch, and its figures."""


class _OverFittedRows(SecondPass[Floats, None]):
    """Data other than the fitted is refused only after the last batch."""

    is_local = True

    def __init__(self, solution: Solution, keep: Sequence[str], sink: Sink) -> None:
        super().__init__(solution)
        self.surveyed = surveyed(solution)
        self.keep, self.takes_arrays, self._sink = keep, not keep, sink
        self._unobserved: NDArray[np.bool_] | np.bool_ = np.False_
        """The rows of the present batch whose response is missing."""

    def prepared(self, encoded: Encoded) -> Encoded:
        if self.solution.spec.gap_rule == "mean":
            self._unobserved = missing_in(encoded.dense[self.solution.responses[0]])
        return super().prepared(encoded)

    def _surveyed_rows(self, encoded: Encoded) -> Rows:
        if self.surveyed is self.solution:
            return encoded.rows
        rows = narrowed(encoded).rows
        try:
            rows.require_sound(True)  # less its level's mean, an infinite value would pass for a missing one
        except BadCell:
            encoded.rows.require_sound(True)  # only rows as they were read can name the cell
        return rows

    def _hide_substitutes(self, observed: Floats, rows: slice | NDArray[np.int64]) -> None:
        """The mean that stands in for a missing response was not observed."""
        if self._unobserved.any():
            observed[np.asarray(self._unobserved)[rows]] = np.nan

    def merge(self, earlier: Floats, later: Floats) -> Floats:
        return earlier + later

    def finish(self, whole: Floats) -> None:
        self.surveyed.basis.require_fitted_rows(whole)


class Influence(_OverFittedRows):
    def __init__(self, solution: Solution, with_dfbetas: bool, keep: Sequence[str], sink: Sink) -> None:
        if with_dfbetas and isinstance(solution, WideSolution):  # each level needs its column
            solution = solution.dense
        super().__init__(solution, keep, sink)
        self._with_dfbetas, self._fitted = with_dfbetas, fitted_mean_and_std(solution)

    def on_batch(self, encoded: Encoded) -> Floats:
        rows, basis = self._surveyed_rows(encoded), self.surveyed.basis
        table = np.empty((len(per_row.SAVED), rows.n_rows))
        dfbetas = np.zeros((rows.n_rows, basis.loadings.shape[1])) if self._with_dfbetas else None
        kernel = partial(per_row.influence, rows, basis, *self._fitted, table, dfbetas)
        totals = in_segments(self.surveyed, rows, kernel, self.merge)
        figures = dict(zip(per_row.SAVED, table, strict=True))
        self._hide_substitutes(figures["observed"], slice(None))
        if dfbetas is not None:
            figures["dfbetas"] = dfbetas[:, dfbetas.shape[1] - len(self.solution.terms) :]
        self._sink(_kept(encoded.batch, self.keep), figures)
        return totals


class Casewise(_OverFittedRows):
    """Only the rows whose standardized residual is beyond the threshold."""

    def __init__(self, solution: Solution, threshold: float, keep: Sequence[str], sink: Sink) -> None:
        super().__init__(solution, keep, sink)
        self._threshold, self._n_read = threshold, 0

    def on_batch(self, encoded: Encoded) -> Floats:
        kernel = partial(per_row.casewise, self._surveyed_rows(encoded), self.surveyed.basis, self._threshold)
        totals, pieces = in_segments(
            self.surveyed, encoded.rows, kernel, lambda a, b: (a[0] + b[0], a[1] + b[1])
        )
        figures = dict(zip(per_row.CASEWISE, np.concatenate(pieces).T.copy(), strict=True))
        rows = figures["row"].astype(np.int64)
        self._hide_substitutes(figures["observed"], rows)
        kept = {name: kept_rows(series, rows) for name, series in _kept(encoded.batch, self.keep).items()}
        self._sink(kept, figures | {"row": rows + self._n_read})
        self._n_read += encoded.rows.n_rows
        return totals


class Intervals(OverNewRows[int, None]):
    """`weights` is the source's column of the new rows' weights, if they have any."""

    def __init__(
        self,
        solution: Solution,
        unseen: str,
        alpha: float,
        weights: Name | None,
        keep: Sequence[str],
        sink: Sink,
        watch: Callable[[Encoded], None] | None = None,
    ) -> None:
        super().__init__(solution, unseen)
        self.keep, self._weights, self._sink, self._watch = keep, weights, sink, watch
        self.takes_arrays &= not keep and weights is None
        self._wide: WideSolution | None = None
        if isinstance(solution, WideSolution) and not (
            solution.robust or solution.cancels or self._dependency
        ):
            self._wide, basis = solution, solution.inner.basis
            self._limits, self._places = limits_of(solution.inner, alpha, basis), list(basis.columns)
        else:
            place_of = dict(zip(solution.predictors, self.places, strict=True))
            self._limits = limits_of(solution, alpha)
            self._places = [place_of[column] for column in solution.plain_basis.predictors]

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        return super().select(data, {} if self._weights is None else {NEW_WEIGHT: self._weights})

    def on_batch(self, encoded: Encoded) -> int:
        if self._watch:
            self._watch(encoded)
        weights = None if self._weights is None else _new_weights(encoded.batch)
        if self.solution.absorption:  # the errors of the effects are not known
            table = np.full((len(INTERVALS), encoded.rows.n_rows), np.nan)
            table[0] = self.predicted(encoded, False)[:, 0]
        elif self._wide:
            self.predicted(encoded, False)  # only rows as they were read can name a bad cell
            table = self._limits(_as_inner_rows(encoded, self._wide), self._places, weights)
        else:
            table = self._limits(encoded.rows, self._places, weights)
            table[:, self.inestimable(encoded)] = np.nan
        self._sink(_kept(encoded.batch, self.keep), dict(zip(INTERVALS, table, strict=True)))
        return encoded.rows.n_rows

    def merge(self, earlier: int, later: int) -> int:
        return earlier + later

    def finish(self, whole: int) -> None:
        self.warn_of_inestimable("they are NaN")


def _as_inner_rows(new: Encoded, wide: WideSolution) -> Rows:
    """New rows in the columns of the inner fit, with a stand-in for each that a prediction does not read.

    A fitted value is then the response less its residual, in which any stand-in cancels."""
    design, n_rows = wide.inner.design, new.rows.n_rows
    numbers = dict(zip(new.design.dense, new.dense, strict=True))
    codes = {term: own[0] for term, own in zip(new.design.crossed, new.cells, strict=True)}
    centres, firsts = np.full(n_rows, wide.inner.basis.centre), np.zeros(n_rows, np.int32)
    dense = [numbers.get(term, centres) for term in design.dense]
    cells = []
    for term in design.crossed:
        size = prod(len(design.factors[name].levels) for name in term if name in design.factors)
        multiplier = design.multiplier(term)
        cells.append((codes.get(term, firsts), size, design.dense.index(multiplier) if multiplier else -1))
    return Rows(dense, None, cells, new.batch.selected).with_keys([new.codes[wide.name][:]])


def limits_of(
    solution: Solution, alpha: float, basis: Basis | None = None
) -> Callable[[Rows, Sequence[int], Floats | None], Floats]:
    """Gives `INTERVALS` × rows, from rows, the places of the basis's predictors in them, and weights."""
    basis = basis or solution.plain_basis
    robust, critical = solution.robust, t_critical(alpha, solution.df_errors)
    form = robust and basis.form_of(robust.covariance, robust.scale)

    def limits(rows: Rows, places: Sequence[int], weights: Floats | None) -> Floats:
        table = np.empty((len(INTERVALS), rows.n_rows))
        settings = (places, form, critical, solution.spec.allow_missing, table)
        kernel = partial(per_row.intervals, rows, basis, *settings, weights=weights)
        in_segments(solution, rows, kernel, lambda *_: None)
        return table

    return limits


def _new_weights(batch: Batch) -> Floats:
    column = batch.column(NEW_WEIGHT)
    if (column.codes >= 0).any() if isinstance(column, Labels) else column.dtype.kind in "Mm":
        raise ValueError("the weights of the new rows must be numbers")
    weights = (
        np.full(batch.n_rows, np.nan) if isinstance(column, Labels) else np.array(as_floats(column), float)
    )
    if (is_bad := (weights < 0) | np.isinf(weights)).any():
        raise batch.fault(WEIGHT, int(is_bad.argmax()), "is negative or infinite")
    return weights


def _kept(batch: Batch, names: Sequence[str]) -> dict[str, Series]:
    return {name: batch.columns[Role(KEPT.part, j)] for j, name in enumerate(names)}
