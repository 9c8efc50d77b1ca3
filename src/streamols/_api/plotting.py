"""From a result and its data to figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._api.new_points import as_points
from streamols._api.row_tables import intervals
from streamols._core import Rows
from streamols._data.batch import Y
from streamols._data.errors import unknown_name
from streamols._data.labels import Labels, as_floats
from streamols._data.opening import Data
from streamols._extras import require
from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._model.expressions import parse
from streamols._model.options import as_tuple
from streamols._passes.diagnosis import Scattering
from streamols._passes.one_variable import ScatteringBy, Variable, VariableValues, lone_variable
from streamols._passes.partial import PartialScattering
from streamols._passes.per_row import INTERVALS, limits_of
from streamols._passes.prediction import TermValues
from streamols._passes.running import run
from streamols._passes.second import Together
from streamols._report import notes
from streamols._report.canvas import axes_for, figure_of, given_axes, new_axes
from streamols._report.fit_plot import (
    Predictions,
    draw_against_fitted,
    draw_levels,
    draw_line,
    draw_partial,
    show_dates,
    span,
)
from streamols._report.residual_plots import KINDS, draw_residuals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EQUATION_DIGITS = 4
_MAX_PANELS = 30


def plot_fit(solution: Solution, data: Data, predict_at: Any, ax: Any) -> Figure:
    require("matplotlib", "plot")  # before the pass, which may be long
    axes = None if ax is None else given_axes(ax)
    if axes and len(axes) > 1:
        raise ValueError(f"this plot takes one set of axes, not {len(axes)}")
    points, variable = as_points(solution, predict_at), lone_variable(solution)
    table = None if predict_at is None else intervals(solution, points, 0.05, "raise", (), None)
    checks = Y.part in solution.spec.beside and Y not in data.places
    scatter = run(
        ScatteringBy(solution, checks, variable) if variable else Scattering(solution, checks), data
    )
    new = None
    if table is not None:
        along = VariableValues(solution, variable) if variable else TermValues(solution)
        x = table["fitted"] if scatter.predictor is None else run(along, points)
        new = Predictions(x, {name: table[name] for name in table})
    [target] = axes or new_axes(1)
    if variable and variable.levels:
        draw_levels(
            target, scatter, solution.response, variable.levels, _level_means(solution, variable), new
        )
    elif scatter.predictor is None:
        draw_against_fitted(target, scatter, solution.response, new)
    else:
        grid = span(scatter, new)
        line = _curve(solution, variable, grid) if variable else _limits(solution, grid, Rows([grid]), [0])
        equation = " ".join(notes.equation(solution, _EQUATION_DIGITS).pieces()[0]).replace(" * ", "·")
        draw_line(
            target,
            scatter,
            solution.response,
            line,
            new,
            equation,
            variable is not None,
            bool(solution.stages),
        )
        if solution.design.kinds.get(scatter.predictor) in ("date", "time"):
            show_dates(target)
    return figure_of(target)


def _limits(solution: Solution, x: Floats, rows: Rows, places: Sequence[int]) -> Predictions:
    return Predictions(x, dict(zip(INTERVALS, limits_of(solution, 0.05)(rows, places, None), strict=True)))


def _level_means(solution: Solution, factor: Variable) -> Predictions:
    codes = np.arange(len(factor.levels), dtype=np.int32)
    rows = Rows([np.ones(len(codes))], None, [(codes, len(codes), -1)])
    keys = [solution.design.keys[j] for j in solution.basis.predictors]
    places = [1 + factor.levels.index(str(level)) for [(_, level)] in keys]
    return _limits(solution, codes.astype(float), rows, places)


def _curve(solution: Solution, variable: Variable, grid: Floats) -> Predictions:
    """It has a gap where a term is undefined, as a logarithm is below zero."""
    if len(grid) and grid[0] > 0:  # such a curve bends most near zero
        grid = np.union1d(grid, np.geomspace(grid[0], grid[-1], len(grid)))
    design, columns = solution.design, solution.basis.predictors
    factors = [[_evaluated(name, solution, variable, grid) for name in design.variables(j)] for j in columns]
    with np.errstate(all="ignore"):
        terms = np.array([np.prod(values, axis=0) for values in factors]).reshape(len(columns), len(grid))
    defined = np.isfinite(terms).all(axis=0)
    rows = Rows([*np.where(defined, terms, 0.0), grid])
    x, limits = _limits(solution, grid, rows, range(len(columns)))
    return Predictions(x, {name: np.where(defined, values, np.nan) for name, values in limits.items()})


def _evaluated(name: str, solution: Solution, variable: Variable, grid: Floats) -> Floats:
    if name not in solution.spec.computed:
        return grid
    values = parse(name).evaluate({variable.name: grid}, selected=np.zeros(len(grid), bool))
    assert not isinstance(values, Labels)
    return np.asarray(as_floats(values), float)


def plot_partial(solution: Solution, data: Data, terms: Any, ax: Any) -> Figure:
    require("matplotlib", "plot")
    passes = _partial_passes(solution, terms)
    axes = None if ax is None else axes_for(len(passes), ax)
    scatters = run(Together(passes), data)
    axes = axes or new_axes(len(passes))
    for target, task, scatter in zip(axes, passes, scatters, strict=True):
        draw_partial(target, scatter, solution.response, task.slope)
    return figure_of(axes[0])


def partial_figures(solution: Solution, data: Data, terms: Any) -> dict[str, Figure]:
    """For a page, as `page_figures` are."""
    passes, figures = _partial_passes(solution, terms), {}
    for task, scatter in zip(passes, run(Together(passes), data), strict=True):
        [target] = new_axes(1, managed=False, small=True)
        draw_partial(target, scatter, solution.response, task.slope)
        figures[f"Partial regression plot of {scatter.predictor}"] = figure_of(target)
    return figures


def _partial_passes(solution: Solution, terms: Any) -> list[PartialScattering]:
    """A factor stands for its levels. By default, levels are left out if they would be too many."""
    if solution.stages:
        raise ValueError("a fit with instruments has no partial regression plots: its slopes are not theirs")
    singles = zip(solution.predictor_names, solution.predictors, strict=True)
    known = {**{name: (column,) for name, column in singles}, **solution.coding}
    columns = estimated = solution.kept_columns
    if terms is not None:
        columns = []
        for name in map(str, as_tuple(terms)):
            if name not in known:
                raise unknown_name("term", name, list(known))
            if not (own := [column for column in known[name] if column in estimated]):
                raise ValueError(f"{name!r} is aliased, so the other terms leave nothing of it to plot")
            columns += own
    elif len(columns) > _MAX_PANELS:
        columns = [column for column in columns if column not in solution.plain_basis.indicators] or columns
        if len(columns) > _MAX_PANELS:
            raise ValueError(f"{len(columns):,} plots are too many for one figure: name the terms to plot")
    if not columns:
        raise ValueError("there is no term to plot")
    return [PartialScattering(solution, solution.predictors.index(j)) for j in dict.fromkeys(columns)]


def page_figures(
    solution: Solution, data: Data, summary: ResidualSummary, predict_at: Any
) -> dict[str, Figure]:
    """By their descriptions. Each view is a figure of its own, so that a narrow page can stack them."""
    figures = {"The data and the fit": plot_fit(solution, data, predict_at, new_axes(1, managed=False))}
    for kind, (_, title, *_) in KINDS.items():
        figures[title] = plot_diagnostics(solution, summary, kind, new_axes(1, managed=False, small=True))
    return figures


def plot_diagnostics(solution: Solution, summary: ResidualSummary, kind: Any, ax: Any) -> Figure:
    axes = None if ax is None else given_axes(ax)
    kinds = as_tuple(kind) or tuple(KINDS)[: len(axes or KINDS)]
    for name in kinds:
        if name not in KINDS:
            raise unknown_name("kind of plot", name, list(KINDS))
    axes = axes_for(len(kinds), ax)
    for target, name in zip(axes, kinds, strict=True):
        draw_residuals(target, name, summary, solution.n_parameters)
    return figure_of(axes[0])
