"""Sequences of models that differ by a few terms. Terms are known here by their positions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamols import _core
from streamols._core.solve import sweeping, tableau
from streamols._inference.arithmetic import Floats, hypotenuse, length, quotient, squared
from streamols._inference.distributions import f_tail, log_f_tail
from streamols._inference.hypotheses import of_last
from streamols._inference.solution import Solution

# Past this many columns, a term is tried sooner by the blocked factorization than by sweeping each in turn.
WIDE = 100


class Gain(NamedTuple):
    """What some terms add to a model, in numbers; or what each of several would, in arrays."""

    added: Any
    """The signed root of the R² that they add."""
    left: Any
    """The root of 1 − R² with them."""
    df1: Any
    df2: Any

    @property
    def f(self) -> Floats:
        per_df = quotient(self.df2, np.where(np.greater(self.df2, 0), self.df1, 0))
        return squared(quotient(self.added, self.left)) * np.where(np.isfinite(per_df), per_df, np.nan)

    @property
    def p(self) -> Floats:
        return np.asarray(f_tail(self.f, self.df1, self.df2))


class Step(NamedTuple):
    entered: tuple[int, ...]
    removed: tuple[int, ...]
    gain: Gain
    """Of the larger model over the smaller."""


def gain_of_last(solution: Solution, count: int) -> Gain:
    gaps = of_last(solution, count).gaps
    added, left = quotient([length(gaps), solution.norms[1]], solution.norms[2]).tolist()
    return Gain(added, left, len(gaps), solution.df_resid)


def spans(solution: Solution, names: Sequence[str]) -> list[tuple[int, ...]]:
    """Each term's columns when it is alone. With those of any other terms, they span that model."""
    return [solution.vocabulary.code([name])[name] for name in names]


def candidates(solution: Solution, terms: Sequence[Sequence[int]]) -> tableau.Candidates:
    settings = (solution.responses[0], solution.intercept, solution.spec.options.tolerance)
    return tableau.Candidates(solution.moments, terms, *settings)


class Search:
    """A model that starts empty, and some terms that may enter it."""

    def __init__(self, solution: Solution, names: Sequence[str]) -> None:
        self._solution, self._terms = solution, spans(solution, names)
        self._sweep = sweeping.Sweep(candidates(solution, self._terms))
        self._df = solution.nobs - solution.intercept - solution.n_absorbed
        self._sizes = np.array([len(columns) for columns in self._terms])
        self.inside: set[int] = set()

    def take(self, step: Step) -> None:
        for term in step.removed:
            self._sweep.remove(term)
        for term in step.entered:
            self._sweep.enter(term)
        self.inside = self.inside.difference(step.removed).union(step.entered)

    @property
    def outside(self) -> list[int]:
        return [term for term in range(len(self._sizes)) if term not in self.inside]

    def select(
        self,
        p_enter: float | None,
        p_remove: float | None,
        containing: Sequence[Collection[int]],
        forced: Collection[int] = (),
    ) -> Iterator[Step]:
        """As SPSS does: remove the weakest term if it fails, else enter the strongest if it passes.

        An interaction is in the model only together with the terms that it contains.
        """
        nested = [(term, outer) for term, outer in enumerate(containing) if outer]
        seen = {frozenset(self.inside)}
        while True:
            step = None
            if p_remove is not None:
                held = {term for term, outer in nested if not self.inside.isdisjoint(outer)}
                step = self._removal(sorted(self.inside.difference(held, forced), reverse=True), p_remove)
            if step is None and p_enter is not None:
                waiting = {j for term, outer in nested if term not in self.inside for j in outer}
                step = self._entry([term for term in self.outside if term not in waiting], p_enter)
            if step is None or (after := frozenset(self.inside ^ {*step.entered, *step.removed})) in seen:
                return
            seen.add(after)
            self.take(step)
            yield step

    def excluded(self, model: Solution) -> dict[str, Floats]:
        """For each term outside, its figures were it to enter `model`, that of those inside. A factor has no
        sign."""
        outside = self.outside
        gain, tolerance = self._trials(outside)
        single = np.where(self._sizes[outside] == 1, 1.0, np.nan)
        added = np.where(gain.df1 > 0, np.where(single == 1, gain.added, abs(gain.added)), np.nan)
        return {
            "beta_in": quotient(added, np.sqrt(tolerance)) * single,
            "t": np.copysign(np.sqrt(gain.f), added) * single,
            "p": gain.p,
            "partial": quotient(added, hypotenuse(added, gain.left)),
            "tolerance": tolerance * single,
            "vif": quotient(single, tolerance),
            "min_tolerance": self._least_tolerances(model, tolerance * single),
        }

    def _least_tolerances(self, model: Solution, own: Floats) -> Floats:
        """Among the model's columns and a term outside, whose tolerance is `own`.

        A column's VIF grows by that of the term, times the square of the term's beta on that column.
        """
        least, kept, at = own.copy(), model.kept_columns, np.flatnonzero(own > 0)
        if kept and at.size:
            outside = self.outside
            fit = _core.solve(model.moments, kept, [self._terms[outside[j]][0] for j in at], model.intercept)
            lengths, candidates = np.split(fit.column_norms(), [len(kept)])
            before = squared(fit.error_factors()[int(model.intercept) :] * lengths)
            after = before + squared(quotient(fit.slopes * lengths, candidates[:, None])) / own[at, None]
            least[at] = np.fmin(own[at], 1 / after.max(axis=1))
        return least

    def _trial(self, term: int) -> tuple[float, ...]:
        own = self._terms[term]
        if len(own) <= WIDE:
            return self._sweep.trial(term)
        others = [j for other in sorted(self.inside - {term}) for j in self._terms[other]]
        gain = gain_of_last(
            self._solution.on([*others, *own], self._solution.spec.options.tolerance), len(own)
        )
        return gain.df1, gain.added, gain.left, np.nan

    def _trials(self, terms: Sequence[int]) -> tuple[Gain, Floats]:
        """The terms are all inside or all outside."""
        trial = self._trial if self._sizes.max(initial=0) > WIDE else self._sweep.trial
        df1, added, left, tolerance = np.fromiter(chain(*map(trial, terms)), float).reshape(-1, 4).T
        rank = self._sweep.rank + df1 * self.inside.isdisjoint(terms)
        return Gain(added, left, df1, np.maximum(self._df - rank, 0)), tolerance

    def _removal(self, terms: Sequence[int], p_remove: float) -> Step | None:
        gain, _ = self._trials(terms)
        p = np.nan_to_num(gain.p, nan=2.0)  # it adds nothing at all
        if not terms or p.max() <= p_remove:
            return None
        worst = int(p.argmax())
        return Step((), (terms[worst],), Gain(*(figures[worst] for figures in gain)))

    def _entry(self, terms: Sequence[int], p_enter: float) -> Step | None:
        gain, _ = self._trials(terms)
        log_p = log_f_tail(gain.f, gain.df1, np.where(gain.df2 > 0, gain.df2, np.nan))
        if not (log_p <= np.log(p_enter)).any():
            return None
        best = int(np.nanargmin(log_p))
        return Step((terms[best],), (), Gain(*(figures[best] for figures in gain)))
