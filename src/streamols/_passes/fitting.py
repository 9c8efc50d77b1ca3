"""The first pass: from data to moments with names."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments
from streamols._data.chunks import Chunk
from streamols._data.design import Design, design_of_columns
from streamols._data.encoding import Encoded
from streamols._data.errors import MAX_TERMS
from streamols._data.labels import Factor
from streamols._data.options import Options
from streamols._data.recipe import Recipe
from streamols._data.sources import Source
from streamols._data.tables import default_names
from streamols._passes import driver


class State(NamedTuple):
    """All that is kept of the rows. It never changes: adding rows makes a new one."""

    design: Design
    moments: Moments

    def moved_to(self, design: Design) -> State:
        """In the layout of a design with other levels. Those it has not seen get zeros."""
        if design == self.design:
            return State(design, self.moments)
        return State(design, self.moments.take([self.design.places.get(key, -1) for key in design.keys]))


def merge(earlier: State, later: State) -> State:
    """States of the same variables, whose levels may differ."""
    design = earlier.design
    if later.design is not design:
        if earlier.moments.n_rows and later.moments.n_rows:
            design = design.union(later.design)
        elif later.moments.n_rows:  # a column without values has no type
            design = later.design
        earlier, later = earlier.moved_to(design), later.moved_to(design)
    return State(design, _core.merge(earlier.moments, later.moments))


def sum_chunk(design: Design, options: Options, chunk: Chunk) -> State:
    encoded = Encoded(chunk, design, fixed=False)
    with encoded as rows:
        moments = _core.summarise(rows, options.allow_missing, options.durbin_watson, options.n_threads)
    return without_empty_levels(State(encoded.design, moments))


def without_empty_levels(state: State) -> State:
    """A level that occurs only in dropped rows, or in rows of no weight, is no level."""
    design, moments = state
    if not design.factors or not moments.n_rows:
        return state
    filled = np.flatnonzero((moments.means() != 0) | (moments.norms() != 0))
    seen = {pair for place in filled.tolist() for pair in design.keys[place]}
    factors = {
        name: Factor.of([v for v in factor.levels if (name, v) in seen] or factor.levels, factor.declared)
        for name, factor in design.factors.items()
    }
    return state if factors == design.factors else state.moved_to(replace(design, factors=factors))


def sum_source(source: Source, design: Design, options: Options) -> State:
    return driver.run(
        source, source.select(design, in_place=True), partial(sum_chunk, design, options), merge
    )


@lru_cache(maxsize=64)
def array_design(x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> Design:
    """For arrays with rows of these shapes."""
    x, y = (default_names(stem, sum(shape), not shape) for stem, shape in (("x", x_shape), ("y", y_shape)))
    return design_of_columns(y, x, x)


def sum_arrays(X: Any, y: Any, weights: Any, options: Options) -> State | None:
    """A short cut for plain arrays of numbers. None leaves all else, errors included, to `sum_source`."""
    if options.categorical:
        return None
    n_predictors, n_responses = (sum(getattr(a, "shape", ())[1:]) or 1 for a in (X, y))
    rows = _core.plain_rows(X, y, weights, n_predictors, n_responses)
    if rows is None or rows.width > MAX_TERMS:
        return None
    try:
        moments = _core.summarise(rows, options.allow_missing, options.durbin_watson, options.n_threads)
    except ValueError:
        return None
    return State(array_design(X.shape[1:], y.shape[1:]), moments)


def check_model(recipe: Recipe, options: Options, has_formula: bool) -> None:
    if len(recipe.responses) > 1:
        raise ValueError(f"y has {len(recipe.responses)} columns, but must have one")
    if not (recipe.terms or (has_formula and options.fit_intercept)):
        raise ValueError("the model is empty: it needs at least one predictor")


def require_rows(moments: Moments) -> None:
    if moments.n_rows:
        return
    if moments.n_dropped:
        raise ValueError(
            f"no row can be used: {moments.n_dropped:,} have a missing value, and any other weighs zero"
        )
    raise ValueError("no row can be used: the data has 0 samples, or every weight is zero")
