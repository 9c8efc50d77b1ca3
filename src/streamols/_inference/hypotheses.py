"""F tests: of the whole model, of its terms, and of linear restrictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import filterfalse
from math import nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._core.solve import hypotheses
from streamols._inference.arithmetic import Floats, length, quotient, squared
from streamols._inference.distributions import Test, f_test
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._model.design import columns_of


class Departure(NamedTuple):
    """How far the fit lies from a hypothesis, along orthonormal directions in its whitened coordinates."""

    gaps: Floats
    directions: Floats | None = None
    """A row for each gap. Only robust errors need them."""
    n_given: int = 0
    """So many of the last gaps belong to a hypothesis that is taken for granted."""

    @property
    def df(self) -> int:
        return len(self.gaps) - self.n_given


def wald_test(solution: Solution, departure: Departure) -> Test:
    (gaps, directions, n_given), df, robust = departure, departure.df, solution.robust
    if not df or not solution.norms[2]:
        return Test(nan, (df, solution.df_errors), nan)
    if robust is None:
        return f_test(
            float(squared(quotient(length(gaps) / sqrt(df), solution.residual_std))),
            df,
            solution.df_resid,
        )
    assert directions is not None
    covariance = directions @ solution.whitened_covariance @ directions.T
    if not np.isfinite(covariance).all():
        return Test(nan, (df, robust.df), nan)
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] <= 1e-14 * len(gaps) * variances[-1]:  # as with fewer clusters than restrictions
        return Test(nan, (df, robust.df), nan)
    if n_given:  # test only what the given gaps do not foretell, as car::Anova does
        own = np.hstack([np.eye(df), -np.linalg.solve(covariance[df:, df:], covariance[df:, :df]).T])
        return wald_test(solution, Departure(own @ gaps, own @ directions))
    distance = length(quotient(gaps @ axes, solution.robust_spreads(axes.T @ directions)))
    return f_test(distance * distance / df, df, robust.df)


def of_last(solution: Solution, count: int, within: Solution | None = None) -> Departure:
    """That the last predictors add nothing. The directions are those of `within`, a model that spans it."""
    within, first = within or solution, int(solution.intercept)
    start = len(solution.predictors) - count
    positions = start + np.flatnonzero(solution.kept[first + start :])
    gaps = solution.above_noise(solution.fit.effects(0)[positions])
    if within.robust is None:
        return Departure(gaps)
    if within is solution:
        return Departure(gaps, np.eye(len(solution.kept))[first + positions])
    kept = within.kept_columns
    others = list(filterfalse(set(kept).__contains__, solution.predictors))
    wider = within.on([*kept, *others]) if others else within
    directions = np.zeros((len(gaps), len(within.kept)))
    found = hypotheses.directions(wider.fit, solution.fit, positions.tolist())
    directions[:, within.kept] = found[:, : first + len(kept)] if others else found[:, within.kept]
    return Departure(gaps, directions)


def overall_test(solution: Solution) -> Test:
    if isinstance(solution, WideSolution) and (
        test := solution.test_levels(solution.norms[0], solution.df_model, True)
    ):
        return test
    return wald_test(solution, of_last(solution, len(solution.predictors)))


def term_tests(solution: Solution) -> list[tuple[float, int, Test]]:
    """For each term, the root of its sum of squares, its degrees of freedom, and its test."""
    if isinstance(solution, WideSolution) and (
        test := solution.test_levels(*(gain := solution.factor_gain()), False)
    ):
        tests = term_tests(solution.inner)
        tests.insert(list(solution.coding).index(solution.name), (*gain, test))
        return tests
    return [(length(d.gaps[: d.df]), d.df, wald_test(solution, d)) for d in of_terms(solution)]


def of_terms(solution: Solution) -> Iterator[Departure]:
    """Type II: what each term adds to a model of those that do not contain it."""
    coding, vocabulary, first = solution.coding, solution.vocabulary, int(solution.intercept)
    names, parts, ordered = list(coding), solution.parts, solution.in_order
    positions = {column: first + j for j, column in enumerate(solution.predictors)}
    # What `tolerance` left out is not in the model. What is aliased is, and may stand in for other columns.
    unused = set(solution.aliased_columns if solution.spec.options.tolerance else ())
    spare = unused or {*solution.aliased_columns, *(ordered.predictors[j] for j in ordered.fit.replaceable())}

    def usable(columns: Sequence[int]) -> list[int]:
        return [column for column in columns if column not in unused]

    for name, containing in zip(names, vocabulary.containing(names), strict=True):
        own, outer = coding[name], [names[j] for j in containing]
        if len(own) <= 1 and not outer and not vocabulary.has_factor(name):
            at = [positions[column] for column in own if column not in spare]
            yield Departure(parts[at], None if solution.robust is None else solution.loadings[at])
            continue
        # Without this term, another may keep the baseline that it lost to it.
        others = usable(
            columns_of(vocabulary.code([other for other in names if other != name and other not in outer]))
        )
        if (*others, *own) == solution.predictors and ordered is solution:
            yield of_last(solution, len(own))
            continue
        given = usable([column for other in outer for column in coding[other]]) if solution.robust else []
        whole = solution.on([*others, *usable(own), *given])
        departure = of_last(whole, len(usable(own)) + len(given), solution)
        yield departure._replace(n_given=int(whole.kept[len(whole.kept) - len(given) :].sum()))


def of_restrictions(solution: Solution, weights: Floats, values: Floats) -> Departure:
    """That `weights · params = values`."""
    balanced = weights
    for axis in (0, 1):  # units must not decide the rank
        sizes = abs(balanced).max(axis=axis, keepdims=True)
        balanced = balanced / np.where(sizes, sizes, 1.0)
    if np.linalg.matrix_rank(balanced) < len(weights):
        raise ValueError("a row of R is zero or follows from the others: leave it out")
    directions, gaps = hypotheses.whiten(solution.fit, 0, weights, values)
    return Departure(solution.above_noise(gaps), directions)
