"""From a result and its data to figures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._api.row_tables import intervals
from streamols._core import Rows
from streamols._data.batch import Y
from streamols._data.errors import unknown_name
from streamols._data.opening import Data
from streamols._extras import require
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._model.options import as_tuple
from streamols._passes.diagnosis import Scattering
from streamols._passes.per_row import INTERVALS, limits_of
from streamols._passes.prediction import TermValues
from streamols._passes.running import run
from streamols._report.canvas import figure_of, given_axes, new_axes
from streamols._report.fit_plot import Predictions, draw_fit, span
from streamols._report.residual_plots import KINDS, draw_residuals

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_fit(solution: Solution, data: Data, predict_at: Any, ax: Any) -> Figure:
    require("matplotlib", "plot")  # before the pass, which may be long
    axes = None if ax is None else given_axes(ax)
    if axes and len(axes) > 1:
        raise ValueError(f"this plot takes one set of axes, not {len(axes)}")
    points = Data(_as_rows(predict_at), reading=solution.summary.reading)
    table = None if predict_at is None else intervals(solution, points, 0.05, "raise", (), None)
    scatter = run(Scattering(solution, Y.part in solution.spec.beside and Y not in data.places), data)
    new = line = None
    if table is not None:
        x = table["fitted"] if scatter.predictor is None else run(TermValues(solution), points)
        new = Predictions(x, {name: table[name] for name in table})
    if scatter.predictor is not None:
        limits = limits_of(solution, 0.05)(Rows([grid := span(scatter, new)]), [0], None)
        line = Predictions(grid, dict(zip(INTERVALS, limits, strict=True)))
    [target] = axes or new_axes(1)
    are_dates = solution.design.kinds.get(str(scatter.predictor)) in ("date", "time")
    draw_fit(target, scatter, solution.response, line, new, are_dates)
    return figure_of(target)


def _as_rows(values: Any) -> Any:
    """A single value, or a mapping of single values, is one row."""
    if isinstance(values, dict):
        return {name: [value] if np.ndim(value) == 0 else value for name, value in values.items()}
    is_one = not isinstance(values, str | PathLike | Iterable) or getattr(values, "ndim", None) == 0
    return np.reshape(values, 1) if is_one else list(values) if isinstance(values, Iterator) else values


def plot_diagnostics(solution: Solution, summary: ResidualSummary, kind: Any, ax: Any) -> Figure:
    axes = None if ax is None else given_axes(ax)
    kinds = as_tuple(kind) or tuple(KINDS)[: len(axes or KINDS)]
    for name in kinds:
        if name not in KINDS:
            raise unknown_name("kind of plot", name, list(KINDS))
    axes = axes or new_axes(len(kinds))
    if len(axes) != len(kinds):
        raise ValueError(f"there are {len(kinds)} plot(s) to draw, but ax has {len(axes)} axes")
    for target, name in zip(axes, kinds, strict=True):
        draw_residuals(target, name, summary, solution.df_model + solution.intercept)
    return figure_of(axes[0])
