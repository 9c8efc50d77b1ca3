"""Many small fits of one design, for groups or windows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamols._core.batched.estimates import Estimates, Problem
from streamols._inference.arithmetic import Floats
from streamols._model.design import Design, columns_of
from streamols._model.factor import Factor
from streamols._model.summary import Summary

Solver = Callable[[Sequence[int], Callable[[Floats], Problem]], Estimates]
"""Fits the last of some columns on the others, given a way from their roundoff to the problem."""


def check_width(design: Design, limit: int, call: str) -> None:
    """The response, and each factor's baseline, are stored but are no terms."""
    if (n_terms := len(design.keys) - 1 - len(design.crossed)) > limit:
        raise ValueError(f"the model has {n_terms:,} terms, but {call} takes at most {limit:,}")


def estimate_each(design: Design, solver: Solver, min_rows: int | None = None) -> Estimates:
    """With the rank rule and the precedence of a single fit."""
    spec, columns, first = design.spec, design.predictors, int(design.spec.intercept)
    order = design.by_precedence(columns) if design.factors else columns
    settings = (spec.intercept, spec.options.tolerance, spec.frequency, min_rows or first + len(columns) or 1)
    estimates = solver([*order, *design.responses], lambda roundoff: Problem(roundoff, *settings))
    if tuple(order) != columns:
        back = [0] * first + [first + order.index(column) for column in columns]
        estimates = estimates._replace(
            params=estimates.params[:, back], std_errors=estimates.std_errors[:, back]
        )
    if not design.factors:
        return estimates
    gaps = np.isnan(estimates.params)
    if (gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        for baseline, dependent in _baseline_cells(design):
            mean = solver([baseline], lambda roundoff: Problem(roundoff, True, 0.0, False, 1))
            cells = np.ix_((mean.params[:, 0] == 0) & ~(mean.std_errors[:, 0] > 0), dependent)
            estimates.params[cells] = estimates.std_errors[cells] = np.nan
    return estimates


def with_own_baselines(summary: Summary) -> Summary:
    """Of one group. A factor whose baseline it lacks keeps only the levels that it has, as in a fresh fit."""
    design, moments = summary.design, summary.moments
    filled = np.flatnonzero((moments.means() != 0) | (moments.norms() != 0))
    met = {pair for place in filled for pair in design.keys[place]}
    own = {
        name: Factor.of(levels, factor.declared)
        for name, factor in design.factors.items()
        if (name, design.baselines[name]) not in met
        and (levels := [v for v in factor.levels if (name, v) in met])
    }
    if not own:
        return summary
    baseline = tuple(pair for pair in design.baselines.items() if pair[0] not in own)
    spec = replace(design.spec, options=design.spec.options._replace(baseline=baseline))
    return Summary(Design(spec, {**design.factors, **own}, design.kinds), summary.parts, {}, summary.reading)


def _baseline_cells(design: Design) -> Iterator[tuple[int, list[int]]]:
    """Each column that a factor is compared with, and the terms that mean nothing in a fit that lacks it."""
    columns, first = columns_of(design.coding), int(design.spec.intercept)
    left_out = {
        term: place
        for term in design.crossed
        if len(term) - len(design.multiplier(term)) == 1
        and (place := design.places[tuple((name, design.baselines.get(name)) for name in term)])
        not in columns
        and any(design.variables(column) == term for column in columns)
    }
    for term, place in left_out.items():
        numbers = set(design.multiplier(term))
        yield (
            place,
            [0] * (first and not numbers)
            + [
                first + j
                for j, other in enumerate(map(design.variables, columns))
                if {*design.multiplier(other)} == numbers
                and ({*term} <= {*other} or (len(other) <= len(term) and other not in left_out))
            ],
        )
