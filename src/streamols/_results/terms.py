"""From the names that users give to columns of the moments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from streamols._data.design import Design
from streamols._data.errors import unknown_name
from streamols._data.options import Options, as_tuple
from streamols._data.recipe import Term


class Terms:
    """All that the sums know by name: terms, responses, and single columns such as `cut[Good]`."""

    def __init__(self, design: Design, options: Options) -> None:
        self._design, self._options = design, options
        stored = (*design.dense, *design.crossed, *design.recipe.terms)
        self._known: dict[str, Term | int] = {name: j for j, name in enumerate(design.names) if name}
        self._known |= {":".join(term): term for term in stored if term}

    def check(self, names: Any) -> list[str]:
        """One name or several, as the sums spell them, with interactions after their parts."""
        return sorted(map(self._spelling, as_tuple(names)), key=lambda name: len(self._variables(name)))

    def column(self, name: Any) -> int:
        """Of a variable that must be a single column of numbers."""
        found = self._known[self._spelling(name)]
        if isinstance(found, int):
            return found
        if self._design.factors.keys() & found:
            level = self._design.names[self.code([":".join(found)], False)[":".join(found)][-1]]
            raise ValueError(
                f"{name!r} is categorical: name a column of numbers, or a level such as {level!r}"
            )
        return self._design.places[tuple((variable, None) for variable in found)]

    def code(self, names: Sequence[str], intercept: bool | None = None) -> dict[str, tuple[int, ...]]:
        """The columns of each term, in a model of these checked names."""
        found = [self._known[name] for name in names]
        intercept = self._options.fit_intercept if intercept is None else intercept
        terms = [term for term in found if isinstance(term, tuple)]
        coded = self._design.code(intercept, self._options.baseline, terms) if self._design.factors else {}
        return {name: coded[name] if name in coded else (self.column(name),) for name in names}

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
        return found if isinstance(found, tuple) else tuple(n for n, _ in self._design.keys[found])

    def _spelling(self, name: Any) -> str:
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
