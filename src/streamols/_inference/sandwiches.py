"""From the middle of a sandwich to robust errors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import nan, sqrt

import numpy as np

from streamols._data.batch import CLUSTER
from streamols._inference.arithmetic import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.solution import Solution

_ROUNDING = 1e-13  # of the largest eigenvalue
_FLOORED = (
    "The multi-way covariance had negative eigenvalues, as it can with few clusters; they were floored at 0, "
    "so the errors depend a little on the units of the terms."
)


def robust_errors(
    solution: Solution, totals: Floats, meat: Floats, factor: float, df: float, label: str
) -> RobustErrors:
    basis = solution.basis
    basis.require_fitted_rows(totals)
    if basis.is_perfect:
        factor = 0.0 if solution.df_resid else nan
    first = int(basis.intercept and not solution.intercept)  # absorbed factors hold the constant
    covariance = basis.on_terms(meat)[first:, first:] * (factor / solution.nobs)
    ordinary = 0.0 if basis.is_perfect else basis.spread**2
    return RobustErrors(covariance, ordinary, basis.unit / sqrt(basis.weight_scale), df, label)


def white_factor(solution: Solution, kind: str) -> float:
    return solution.nobs / solution.df_resid if kind == "HC1" and solution.df_resid else 1.0


def white_errors(solution: Solution, totals: Floats, meat: Floats, kind: str) -> RobustErrors:
    df, label = solution.df_resid, f"robust to unequal variances ({kind})"
    errors = robust_errors(solution, totals, meat, white_factor(solution, kind), df, label)
    note = (
        f"{kind} errors are undefined, because a row has a leverage of 1, as the only row of a level "
        "has. HC0 and HC1 do not depend on leverage."
    )
    return errors._replace(note=note) if df and np.isnan(meat).any() else errors


def cluster_factor(solution: Solution, counts: Mapping[str, int], nested: Collection[int]) -> float:
    count, df = min(counts.values()), solution.df_resid or nan
    if solution.absorption and nested:
        counted = set(nested).difference(solution.absorption.spanned)
        spared = sum(solution.absorption.n_levels[factor] - 1 for factor in counted)
        df = solution.nobs - max(solution.n_parameters - spared, solution.df_model + 1) or nan
    return count / (count - 1) * (solution.nobs - 1) / df


def clustered_errors(
    solution: Solution, totals: Floats, meat: Floats, counts: Mapping[str, int], nested: Collection[int]
) -> RobustErrors:
    """`counts` has the clusters of each variable; `nested`, the absorbed factors that lie within one."""
    solution.basis.require_fitted_rows(totals)
    if (count := min(counts.values())) < 2:
        which = f" of {min(counts, key=counts.__getitem__)!r}" * (len(counts) > 1)
        raise ValueError(f"clustered errors need at least 2 clusters, but all rows are in one{which}")
    factor = cluster_factor(solution, counts, nested)
    ways = " and ".join(f"{name} ({size:,} clusters)" for name, size in counts.items())
    is_nameless = {*counts} <= {"", str(CLUSTER)}
    label = f"clustered ({count:,} clusters)" if is_nameless else f"clustered by {ways}"
    errors = robust_errors(solution, totals, meat, factor, count - 1, label)
    return errors if len(counts) == 1 else _floored(solution, errors)


def _floored(solution: Solution, errors: RobustErrors) -> RobustErrors:
    """As Cameron, Gelbach and Miller do, in the terms' own units. The whitened ones tell if it is needed."""
    kept = np.ix_(solution.kept, solution.kept)
    whitened = errors.covariance[kept]
    if not (whitened.size and np.isfinite(whitened).all()):
        return errors
    if (values := np.linalg.eigvalsh(whitened))[0] >= -_ROUNDING * abs(values).max():
        return errors
    sizes = solution.fit.error_factors()[solution.kept]
    order = np.argsort(-sizes)  # a graded matrix keeps its small eigenvalues if the large entries come first
    to_terms = (solution.loadings[kept] * (sizes / sizes.max())[:, None])[order]
    values, axes = np.linalg.eigh(to_terms @ whitened @ to_terms.T)
    negative = np.linalg.solve(solution.loadings[kept][order], axes / (sizes / sizes.max())[order, None])
    values, axes = np.linalg.eigh(whitened + negative * np.maximum(-values, 0) @ negative.T)
    covariance = errors.covariance.copy()
    covariance[kept] = axes * np.maximum(values, 0) @ axes.T
    return errors._replace(covariance=covariance, note=_FLOORED)
