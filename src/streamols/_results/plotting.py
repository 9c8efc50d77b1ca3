"""From a result and its data to figures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import prod
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._data.errors import unknown_name
from streamols._data.expressions import as_floats
from streamols._data.options import as_tuple
from streamols._extras import require
from streamols._inference.regression import Floats
from streamols._inference.residuals import ResidualSummary
from streamols._passes.prediction import new_rows
from streamols._report.canvas import figure_of, given_axes, new_axes
from streamols._report.fit_plot import Predictions, draw_fit, span
from streamols._report.residual_plots import KINDS, draw_residuals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from streamols._results.second_pass import SecondPass


def plot_result(
    result: SecondPass, data: Any, y: Any, predict_at: Any, ax: Any, weights: Any, read_options: Any
) -> Figure:
    require("matplotlib", "plot")  # before the pass, which may be long
    axes = None if ax is None else given_axes(ax)
    if axes and len(axes) > 1:
        raise ValueError(f"this plot takes one set of axes, not {len(axes)}")
    if predict_at is not None:
        predict_at = _as_rows(predict_at)
        table = result.intervals(predict_at)
    scatter = result._scatter(data, y, weights, read_options)
    new = line = None
    if predict_at is not None:
        x = table["fitted"] if scatter.predictor is None else _term_values(result, predict_at)
        new = Predictions(x, {name: table[name] for name in table})
    if scatter.predictor is not None:
        line = Predictions(grid := span(scatter, new), result._intervals_along(grid))
    design = result._state.design
    [target] = axes or new_axes(1)
    response = design.names[result._regression.response]
    draw_fit(target, scatter, response, line, new, dates=scatter.predictor in design.dates)
    return figure_of(target)


def _as_rows(values: Any) -> Any:
    """A single value, or a mapping of single values, is one row."""
    if isinstance(values, dict):
        return {name: [value] if np.ndim(value) == 0 else value for name, value in values.items()}
    is_one = not isinstance(values, str | PathLike | Iterable) or getattr(values, "ndim", None) == 0
    return np.reshape(values, 1) if is_one else list(values) if isinstance(values, Iterator) else values


def _term_values(result: SecondPass, data: Any) -> Floats:
    """Those of the only predictor, which a formula may compute from the data."""
    design, columns = result._state.design, result._regression.predictors
    chunks = (encoded.numbers for encoded, _ in new_rows(result._data(data).source(), design, columns))
    return np.concatenate(
        [prod(as_floats(chunk[name]) for name, _ in design.keys[columns[0]]) for chunk in chunks]
    )


def plot_diagnostics(result: SecondPass, summary: ResidualSummary, kind: Any, ax: Any) -> Figure:
    axes = None if ax is None else given_axes(ax)
    kinds = as_tuple(kind) or tuple(KINDS)[: len(axes or KINDS)]
    for name in kinds:
        if name not in KINDS:
            raise unknown_name("kind of plot", name, list(KINDS))
    axes = axes or new_axes(len(kinds))
    if len(axes) != len(kinds):
        raise ValueError(f"there are {len(kinds)} plot(s) to draw, but ax has {len(axes)} axes")
    regression = result._regression
    for target, name in zip(axes, kinds, strict=True):
        draw_residuals(target, name, summary, regression.df_model + regression.intercept)
    return figure_of(axes[0])
