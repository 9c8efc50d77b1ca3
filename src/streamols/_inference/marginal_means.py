"""The rows of the design at which a factor's levels are compared."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from streamols._data.errors import MAX_TERMS, listing, unknown_name
from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution
from streamols._model.options import as_tuple
from streamols._model.spec import Term


class Grid(NamedTuple):
    factors: list[str]
    levels: list[str]
    weights: Floats
    """On the terms, with a row for each level."""
    held: dict[str, float]
    """The numbers, at their means."""
    averaged: list[str]
    """The other factors."""


def grid_of(solution: Solution, name: object) -> Grid:
    """Of a factor, or of the cells of several, with the first varying fastest as in `terms`."""
    if solution.absorption:
        raise ValueError(
            "marginal means need the errors of the absorbed effects, which are not estimated: list those "
            "factors as terms, or compare levels with a contrast"
        )
    design = solution.design
    terms = list(dict.fromkeys(map(design.variables, solution.predictors)))
    variables = list(dict.fromkeys(variable for term in terms for variable in term))
    chosen = [factor for part in as_tuple(name) for factor in _factors_in(solution, str(part), variables)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"marginal means need one or more different factors, not {name!r}")
    levels = [design.factors[factor].levels for factor in chosen]
    if (n_cells := prod(map(len, levels))) > MAX_TERMS:
        raise ValueError(f"{':'.join(chosen)!r} has {n_cells:,} cells, over the limit of {MAX_TERMS:,}")
    cells = [cell[::-1] for cell in product(*reversed(levels))]
    labels = dict(zip(chosen, np.array(cells, dtype=object).T, strict=True))
    means = {term: _means(solution, design.multiplier(term)) for term in terms}

    weights = np.ones((len(solution.kept), n_cells))
    for row, column in zip(weights[int(solution.intercept) :], solution.predictors, strict=True):
        row *= prod(means[design.variables(column)].values())
        for factor, level in design.keys[column]:
            if level is not None:
                row *= labels[factor] == level if factor in labels else 1 / len(design.factors[factor].levels)
    held = {number: mean for own in means.values() for number, mean in own.items()}
    averaged = [variable for variable in variables if variable in design.factors and variable not in chosen]
    return Grid(chosen, list(map(":".join, cells)), np.ascontiguousarray(weights.T), held, averaged)


def _means(solution: Solution, numbers: Term) -> dict[str, float]:
    """Of each number in a product. If the sums know one only within it, of the product itself."""
    places, means = solution.design.places, solution.observed.means()
    if all(((name, None),) in places for name in numbers):
        return {name: means[places[((name, None),)]] for name in numbers}
    return {":".join(numbers): means[places[tuple((name, None) for name in numbers)]]}


def _factors_in(solution: Solution, text: str, variables: Sequence[str]) -> list[str]:
    """A name may hold a colon itself, and `year` may stand for `C(year)`."""
    design = solution.design
    factors = [name for name in variables if name in design.factors]
    known = {columns[0]: name for name in factors if len(columns := design.spec.columns([name])) == 1}
    known |= {name: name for name in variables}
    found, parts = [], text.split(":")
    while parts:
        heads = {":".join(parts[:stop]).strip(): stop for stop in range(len(parts), 0, -1)}
        if (head := next(filter(known.__contains__, heads), None)) is None:
            if not factors:
                raise ValueError(f"marginal means need a factor, but the model has only {listing(variables)}")
            raise unknown_name("factor", parts[0].strip(), factors)
        if known[head] not in factors:
            raise ValueError(f"{head!r} is a number, and has no levels: name it in categorical")
        found.append(known[head])
        parts = parts[heads[head] :]
    return found
