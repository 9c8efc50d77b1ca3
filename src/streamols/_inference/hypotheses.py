"""F tests: of the whole model, of its terms, and of linear restrictions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from math import nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._core.solve import hypotheses
from streamols._inference.distributions import Test, f_test
from streamols._inference.regression import Floats, Regression, length, quotient, squared


class Departure(NamedTuple):
    """How far the fit lies from a hypothesis, along orthonormal directions in its whitened coordinates."""

    gaps: Floats
    directions: Floats | None = None
    """A row for each gap. Only robust errors need them."""


def wald_test(regression: Regression, departure: Departure) -> Test:
    gaps, directions = departure
    df, robust = len(gaps), regression.robust
    if not df or not regression.norms[2]:
        return Test(nan, (df, regression.df_errors), nan)
    if robust is None:
        return f_test(
            float(squared(quotient(length(gaps) / sqrt(df), regression.residual_std))),
            df,
            regression.df_resid,
        )
    assert directions is not None
    covariance = directions @ regression.whitened_covariance @ directions.T
    if not np.isfinite(covariance).all():
        return Test(nan, (df, robust.df), nan)
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] <= 1e-14 * df * variances[-1]:  # as with fewer clusters than restrictions
        return Test(nan, (df, robust.df), nan)
    distance = length(quotient(gaps @ axes, regression.robust_spreads(axes.T @ directions)))
    return f_test(distance * distance / df, df, robust.df)


def of_last(regression: Regression, count: int, within: Regression | None = None) -> Departure:
    """That the last predictors add nothing. The directions are those of `within`, a model that spans it."""
    within = within or regression
    start = len(regression.predictors) - count
    positions = start + np.flatnonzero(regression.kept[regression.intercept + start :])
    gaps = regression.above_noise(regression.fit.effects(0)[positions])
    if within.robust is None:
        return Departure(gaps)
    if within is regression:
        return Departure(gaps, np.eye(len(regression.kept))[regression.intercept + positions])
    return Departure(gaps, hypotheses.directions(within.fit, regression.fit, positions.tolist()))


def overall_test(regression: Regression) -> Test:
    return wald_test(regression, of_last(regression, len(regression.predictors)))


def of_terms(
    regression: Regression, sizes: Sequence[int], containing: Sequence[Collection[int]]
) -> Iterable[Departure]:
    """Type II: what each term adds to those that do not contain it. Terms own consecutive predictors."""
    fit, parts, kept = regression.fit, regression.parts, regression.kept
    owners = np.repeat(np.arange(len(sizes)), sizes)
    columns = np.array(regression.predictors, dtype=int)
    # What `tolerance` left out is not in the model. What is aliased is, and may stand in for other columns.
    usable = kept[regression.intercept :] if regression.tolerance else np.ones(len(columns), dtype=bool)
    replaceable = set() if regression.tolerance else fit.replaceable()
    for term, (size, stop) in enumerate(zip(sizes, np.cumsum(sizes).tolist(), strict=True)):
        if size <= 1 and not containing[term]:
            at = [j + regression.intercept for j in range(stop - size, stop) if j not in replaceable]
            at = [j for j in at if kept[j]]
            yield Departure(parts[at], None if regression.robust is None else regression.loadings[at])
        elif stop == len(columns) and not containing[term]:
            yield of_last(regression, size)
        else:
            own = columns[usable & (owners == term)].tolist()
            others = columns[usable & ~np.isin(owners, [term, *containing[term]])].tolist()
            yield of_last(regression.on(others + own), len(own), regression)


def of_restrictions(regression: Regression, weights: Floats, values: Floats) -> Departure:
    """That `weights · params = values`."""
    balanced = weights
    for axis in (0, 1):  # units must not decide the rank
        sizes = abs(balanced).max(axis=axis, keepdims=True)
        balanced = balanced / np.where(sizes, sizes, 1.0)
    if np.linalg.matrix_rank(balanced) < len(weights):
        raise ValueError("a row of R is zero or follows from the others: leave it out")
    directions, gaps = hypotheses.whiten(regression.fit, 0, weights, values)
    return Departure(regression.above_noise(gaps), directions)
