"""From the names that users give to columns of the moments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from streamols._data.errors import unknown_name
from streamols._model.design import Coding, Design
from streamols._model.options import as_tuple
from streamols._model.spec import Term


class Terms:
    """All that the sums know by name: terms, responses, and single columns such as `cut[Good]`."""

    def __init__(self, design: Design, intercept: bool) -> None:
        self._design, self._intercept = design, intercept
        stored = (*design.dense, *design.crossed, *design.spec.terms)
        self._known: dict[str, Term | int] = {name: j for j, name in enumerate(design.names) if name}
        self._known |= {":".join(term): term for term in stored if term}

    def check(self, names: object) -> list[str]:
        """One name or several, as the sums spell them, with interactions after their parts."""
        return sorted(map(self._spelling, as_tuple(names)), key=lambda name: len(self._variables(name)))

    def column(self, name: object) -> int:
        """Of a variable that must be a single column of numbers."""
        design, found = self._design, self._known[self._spelling(name)]
        if isinstance(found, int):
            return found
        if design.factors.keys() & found:
            level = design.names[design.code([found], False)[":".join(found)][-1]]
            raise ValueError(
                f"{name!r} is categorical: name a column of numbers, or a level such as {level!r}"
            )
        return design.places[tuple((variable, None) for variable in found)]

    def code(self, names: Collection[str]) -> Coding:
        """The columns of each term, in a model of these checked names."""
        terms = [term for name in names if isinstance(term := self._known[name], tuple)]
        coded = self._design.code(terms, self._intercept) if self._design.factors else {}
        return {name: coded[name] if name in coded else (self.column(name),) for name in names}

    def containing(self, names: Sequence[str]) -> list[list[int]]:
        """For each of these terms, the positions of the interactions among them that contain it."""
        variables = [frozenset(self._variables(name)) for name in names]
        products = [(j, term) for j, term in enumerate(variables) if len(term) > 1]
        larger = [(j, term) for j, term in products if len(term) > 2]  # only these can contain a product
        return [
            [j for j, outer in (products if len(term) == 1 else larger) if term < outer] for term in variables
        ]

    def has_factor(self, name: str) -> bool:
        return not self._design.factors.keys().isdisjoint(self._variables(name))

    def check_sides(self, names: Sequence[str], response: int) -> None:
        """Of a model that has these checked names as its predictors."""
        if not names:
            raise ValueError("the model is empty: it needs at least one predictor")
        target = self._design.names[response]
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"{name!r} is named twice")
            if name == target or self._known[name] == self._variables(target):
                raise ValueError(f"{name!r} is both the response and a predictor")

    def _variables(self, name: str) -> Term:
        found = self._known[name]
        return found if isinstance(found, tuple) else self._design.variables(found)

    def _spelling(self, name: object) -> str:
        """A frame's columns may be numbered, and a product may be written in any order."""
        if isinstance(name, list | tuple | set | dict):
            raise TypeError(f"a term is given by its name, not by a {type(name).__name__}")
        if str(name) in self._known:
            return str(name)
        for known in self._known:
            if sorted(known.split(":")) == sorted(str(name).split(":")):
                return known
        if name == "Intercept":
            raise ValueError("the intercept is no term to choose: fit_intercept decides it")
        raise unknown_name("term", name, list(self._known))
