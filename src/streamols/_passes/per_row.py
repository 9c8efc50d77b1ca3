"""Passes that give a row for each row of the data."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from streamols import _core
from streamols._core import Rows
from streamols._inference.basis import INFLUENCE
from streamols._inference.regression import Floats
from streamols._input.sources import Source
from streamols._passes.driver import each_chunk
from streamols._passes.prediction import new_rows
from streamols._passes.segments import Fitted

if TYPE_CHECKING:
    from streamols._core import per_row as kernel
else:
    kernel = _core.kernel("per_row")

INTERVALS = ("fitted", "mean_low", "mean_high", "low", "high")

Piece = dict[str, Floats]
"""The columns for one chunk."""


def influence(source: Source, fitted: Fitted, with_dfbetas: bool) -> Iterator[Piece]:
    """Data other than the fitted is refused only after the last chunk."""
    basis = fitted.basis
    totals = np.zeros(4)
    for chunk in each_chunk(source, source.select(fitted.design)):
        table = np.empty((len(INFLUENCE), chunk.n_rows))
        dfbetas = np.zeros((chunk.n_rows, basis.loadings.shape[1])) if with_dfbetas else None
        with fitted.encode(chunk) as rows:
            totals += fitted.fold(rows, partial(kernel.influence, rows, basis, table, dfbetas), operator.add)
        yield dict(zip(INFLUENCE, table, strict=True)) | ({} if dfbetas is None else {"dfbetas": dfbetas})
    basis.require_fitted_rows(totals)


def intervals(
    source: Source, fitted: Fitted, form: Floats | None, critical: float, allow_missing: bool
) -> Iterator[Piece]:
    """`form` is from `Basis.form_of`, or None for ordinary errors."""
    predictors = fitted.basis.regression.predictors
    for encoded, places in new_rows(source, fitted.design, predictors):
        place_of = dict(zip(predictors, places, strict=True))
        kept = [place_of[column] for column in fitted.basis.predictors]
        with encoded as rows:
            piece = intervals_of(rows, kept, fitted, form, critical, allow_missing)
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
    task = partial(kernel.intervals, rows, fitted.basis, places, form, critical, allow_missing, table)
    fitted.fold(rows, task, lambda *_: None)
    return dict(zip(INTERVALS, table, strict=True))
