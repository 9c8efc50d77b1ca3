"""Passes that give a row for each row of the data."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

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


def influence(source: Source, fitted: Fitted, with_dfbetas: bool) -> dict[str, Floats]:
    basis = fitted.basis
    totals: Any = np.zeros(4)
    tables, dfbetas = [], []
    for chunk in each_chunk(source, source.select(fitted.design)):
        tables.append(np.empty((len(INFLUENCE), chunk.n_rows)))
        if with_dfbetas:
            dfbetas.append(np.zeros((chunk.n_rows, basis.loadings.shape[1])))
        with fitted.encode(chunk) as rows:
            task = partial(kernel.influence, rows, basis, tables[-1], dfbetas[-1] if dfbetas else None)
            totals += fitted.fold(rows, task, np.add)
    basis.require_fitted_rows(totals)
    columns = dict(zip(INFLUENCE, _joined(tables, 1), strict=True))
    return columns | {"dfbetas": _joined(dfbetas, 0)} if dfbetas else columns


def intervals(
    source: Source, fitted: Fitted, form: Floats | None, critical: float, allow_missing: bool
) -> dict[str, Floats]:
    """`form` is from `Basis.form_of`, or None for ordinary errors."""
    predictors = fitted.basis.regression.predictors
    tables = []
    for encoded, places in new_rows(source, fitted.design, predictors):
        place_of = dict(zip(predictors, places, strict=True))
        with encoded as rows:
            kept = [place_of[column] for column in fitted.basis.predictors]
            tables.append(intervals_of(rows, kept, fitted, form, critical, allow_missing))
    return dict(zip(INTERVALS, _joined(tables, 1), strict=True))


def intervals_of(
    rows: Rows,
    places: Sequence[int],
    fitted: Fitted,
    form: Floats | None,
    critical: float,
    allow_missing: bool,
) -> Floats:
    table = np.empty((len(INTERVALS), rows.n_rows))
    task = partial(kernel.intervals, rows, fitted.basis, places, form, critical, allow_missing, table)
    fitted.fold(rows, task, lambda *_: None)
    return table


def _joined(parts: list[Floats], axis: int) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
