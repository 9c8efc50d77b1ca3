"""The best model of each size, and the limits of the search for it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import comb, nan

from streamols._core.solve import subsets
from streamols._inference.selection import candidates, spans
from streamols._inference.solution import Solution

MAX_TERMS = 50
MAX_MODELS = 10**8
"""Of a search that cannot count on its bounds: one of more terms, or with no rows to spare."""
MAX_COLUMNS = 2000


def best_of_each_size(whole: Solution, names: Sequence[str], max_terms: int) -> list[list[str]]:
    """`names` has interactions after their parts."""
    terms = spans(whole, names)
    _check_size(whole, terms, max_terms)
    parts: list[list[int]] = [[] for _ in names]
    for part, outer in enumerate(whole.vocabulary.containing(names)):
        for term in outer:
            parts[term].append(part)

    def named(positions: list[int]) -> list[str]:
        return [names[j] for j in positions]

    best = subsets.best_subsets(
        candidates(whole, terms), parts, max_terms, lambda chosen: whole.with_terms(named(chosen)).fit
    )
    return list(map(named, best))


def mallows_cp(model: Solution, whole: Solution) -> float:
    if not whole.residual_std > 0:
        return nan
    return (model.norms[1] / whole.residual_std) ** 2 - model.nobs + 2 * model.n_parameters


def _check_size(whole: Solution, terms: Sequence[Sequence[int]], max_terms: int) -> None:
    if (n_columns := sum(map(len, terms))) > MAX_COLUMNS:
        raise ValueError(
            f"best_subsets takes terms of at most {MAX_COLUMNS:,} columns in all, not {n_columns:,}: "
            "absorb a factor of many levels, or use stepwise"
        )
    if len(terms) <= MAX_TERMS and whole.df_resid:
        return
    cause = f"more than {MAX_TERMS} terms" if whole.df_resid else "no more rows than coefficients"
    for allowed, n_models in enumerate(accumulate(comb(len(terms), k + 1) for k in range(max_terms))):
        if n_models > MAX_MODELS:
            raise ValueError(
                f"with {cause}, best_subsets compares at most {MAX_MODELS:,} models: for these "
                f"{len(terms):,} terms, set max_terms to {allowed} or less, or use stepwise"
            )
