"""The steps from a call's arguments to a summary, which every fit shares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from streamols._data.batch import WEIGHT, Y
from streamols._data.opening import Data
from streamols._inference.aliasing import warn_aliased, warn_of_factors, warn_spelled_twice
from streamols._inference.solution import Solution
from streamols._model.design import Design, design_of
from streamols._model.options import Options
from streamols._model.selection import require_own_response
from streamols._model.specifying import free_columns, specify
from streamols._model.summary import Summary, require_meant
from streamols._passes.comparing import run_first
from streamols._passes.discounting import Discounting
from streamols._passes.fitting import Summing
from streamols._passes.running import run


def single_design(data: Data, x: Any, options: Options, exclude_rows: Any = None) -> Design:
    """Of a call that takes one response."""
    if x is None and exclude_rows is None and (shapes := data.array_shapes):
        design = array_design(shapes, options, implied=True)
    else:
        design = design_of(specify(data, x, options, exclude_rows))
    spec = design.spec
    if len(spec.responses) > 1:
        raise ValueError(f"y has {len(spec.responses)} columns: regress takes one, LinearRegression several")
    if not (spec.terms or spec.absorbed or (options.formula is not None and spec.intercept)):
        raise ValueError("the model is empty: it needs at least one predictor, named in x or the formula")
    return design


def many_design(data: Data, x: Any, options: Options, call: str) -> Design:
    """Of a call that makes many small fits."""
    return checked_for_many(single_design(data, x, options), call, "call regress with where")


def checked_for_many(design: Design, call: str, instead: str) -> Design:
    if design.spec.absorbed or design.spec.instruments:
        raise ValueError(
            f"{call} takes no absorbed factors or instruments: list a factor as a term, or {instead}"
        )
    if rule := design.spec.gap_rule:
        raise ValueError(f"{call} does not take missing={rule!r}: use 'drop', or {instead}")
    return design


@lru_cache(maxsize=64)
def array_design(shapes: tuple[tuple[int, ...], ...], options: Options, implied: bool) -> Design:
    """Arrays declare nothing but their shapes, and opening them would cost more than a small fit."""
    arrays: list[Any] = [np.empty((0, *shape)) for shape in shapes]
    data = Data(*arrays)
    return design_of(specify(data, None if implied else free_columns(data.heading, options), options))


def sum_rows(
    design: Design, data: Data, is_bound: bool = False, summing: Callable[[Design, bool], Summing] = Summing
) -> Summary:
    task = summing(design, is_bound)
    if design.spec.absorbed:
        from streamols._passes.absorbing import Absorbing

        task = Absorbing(design, is_bound)
    elif design.spec.options.half_life:
        task = Discounting(design, is_bound)
    if type(data.data) is np.ndarray and design.spec.positions:
        return run(task, data)
    summary, spec = run_first(task, data)
    if (reading := data.source.reading) is not None:  # how its files spell numbers and dates
        summary = summary.with_reading(reading)
    return summary.respecified(spec)


def sum_more(summary: Summary, data: Data) -> Summary:
    """Of more rows for a finished fit, whose columns they must have."""
    spec = summary.design.spec
    for role, argument in ((Y, "y"), (WEIGHT, "weights")):
        if role.part in spec.beside and role not in data.places:
            raise ValueError(
                f"the fit was given {argument} as values, not as a column: pass {argument} again"
            )
    require_own_response(spec, data)
    is_declared = data.schema.weights and data.weights is None and not spec.declines_weights
    if not spec.is_weighted and (WEIGHT in data.places or is_declared):
        raise ValueError(
            "these rows have weights, but those of the fit had none: weights=False leaves them out"
        )
    return sum_rows(replace(summary.design, spec=replace(spec, excluded_rows=())), data, is_bound=True)


def checked(solution: Solution) -> Solution:
    """Of the whole model, once it is known to be the one meant."""
    design, missing = solution.design, solution.summary.missing
    nobs = solution.summary.n_rows if design.spec.options.half_life else solution.nobs
    if missing:
        kept = {name for column in solution.kept_columns for name in design.variables(column)}
        idle = {name for column in solution.aliased_columns for name in design.variables(column)} - kept
        require_meant(design, nobs, missing, solution.observed.n_dropped, idle)
    elif design.factors:
        require_meant(design, nobs, missing, 0)
    if design.spec.absorbed and (tallies := solution.summary.tallies):
        warn_spelled_twice(tallies.whole(design).levels, design.spec.absorbed_variables)
    if design.factors:
        warn_of_factors(design)
    warn_aliased(solution)
    return solution
