"""The best model of each size, and the limits of the search for it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import comb, nan

from streamols._core.solve import subsets
from streamols._inference.selection import candidates, spans
from streamols._inference.solution import Solution
from streamols._inference.wide import solve_quickly
from streamols._model.design import Coding

MAX_TERMS = 50
MAX_MODELS = 10**8
"""Of a search that cannot count on its bounds: one of more terms, or with no rows to spare."""
MAX_COLUMNS = 2000


def best_of_each_size(whole: Solution, names: Sequence[str], max_terms: int) -> list[Solution]:
    """`names` has interactions after their parts."""
    terms = spans(whole, names)
    _check_size(whole, terms, max_terms)
    parts: list[list[int]] = [[] for _ in names]
    for part, outer in enumerate(whole.vocabulary.containing(names)):
        for term in outer:
            parts[term].append(part)

    def model(positions: list[int]) -> Solution:
        coding: Coding = {names[j]: terms[j] for j in positions}
        if whole.design.factors:  # their columns depend on the other terms
            coding = whole.vocabulary.code(coding)
        return solve_quickly(whole.summary, coding, whole.responses)

    best = subsets.best_subsets(candidates(whole, terms), parts, max_terms, lambda chosen: model(chosen).fit)
    return list(map(model, best))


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
