"""Passes that give a row for each row of the data."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from streamols._core import BadCell, Rows
from streamols._core.residuals import per_row
from streamols._inference.basis import INFLUENCE
from streamols._inference.regression import Floats
from streamols._passes.prediction import new_rows, plain_predictors
from streamols._passes.segments import Data, Fitted

INTERVALS = ("fitted", "mean_low", "mean_high", "low", "high")

Piece = dict[str, Floats]
"""The columns for one chunk."""


def influence(data: Data, fitted: Fitted, with_dfbetas: bool) -> Iterator[Piece]:
    """Data other than the fitted is refused only after the last chunk."""
    basis = fitted.basis
    totals = np.zeros(4)

    def measure(rows: Rows) -> Piece:
        table = np.empty((len(INFLUENCE), rows.n_rows))
        dfbetas = np.zeros((rows.n_rows, basis.loadings.shape[1])) if with_dfbetas else None
        totals[:] += fitted.fold(rows, partial(per_row.influence, rows, basis, table, dfbetas), operator.add)
        return dict(zip(INFLUENCE, table, strict=True)) | ({} if dfbetas is None else {"dfbetas": dfbetas})

    yield from fitted.each(data, measure)
    basis.require_fitted_rows(totals)


def intervals(
    data: Data, fitted: Fitted, form: Floats | None, critical: float, allow_missing: bool
) -> Iterator[Piece]:
    """`form` is from `Basis.form_of`, or None for ordinary errors."""
    predictors, kept = fitted.basis.regression.predictors, fitted.basis.predictors
    if not data.read_options and (rows := plain_predictors(data.data, fitted.design, predictors)):
        with suppress(BadCell):
            yield intervals_of(rows, kept, fitted, form, critical, allow_missing)
            return
    for encoded, places in new_rows(data.source(), fitted.design, predictors):
        place_of = dict(zip(predictors, places, strict=True))
        with encoded as rows:
            piece = intervals_of(rows, [place_of[j] for j in kept], fitted, form, critical, allow_missing)
        yield piece


def intervals_of(
    rows: Rows,
    places: Sequence[int],
    fitted: Fitted,
    form: Floats | None,
    critical: float,
    allow_missing: bool,
) -> Piece:
    table = np.empty((len(INTERVALS), rows.n_rows))
    task = partial(per_row.intervals, rows, fitted.basis, places, form, critical, allow_missing, table)
    fitted.fold(rows, task, lambda *_: None)
    return dict(zip(INTERVALS, table, strict=True))
