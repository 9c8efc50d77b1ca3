"""Which variables a model uses, and in which products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streamols._data.errors import MAX_TERMS, too_many_terms
from streamols._data.expressions import Expression

Term = tuple[str, ...]
"""A product of variables."""


@dataclass(frozen=True)
class Recipe:
    responses: tuple[str, ...]
    terms: tuple[Term, ...]
    categorical: frozenset[str] = frozenset()
    """Variables that are factors even if they hold numbers."""
    expressions: Mapping[str, Expression] = field(default_factory=dict)
    """The variables that are computed. Any other is a column."""
    weights: str | None = None
    """The name under which a later pass looks for the weights."""
    positions: tuple[str, ...] = ()
    """The names given to the columns of an array, if the data was one."""

    def __post_init__(self) -> None:
        if len(self.terms) > MAX_TERMS:
            raise too_many_terms(f"there are {len(self.terms):,} predictors")
        if len(self.responses) > MAX_TERMS:
            raise too_many_terms(f"there are {len(self.responses):,} responses")
        for term, count in Counter([*self.terms, *((name,) for name in self.responses)]).items():
            if count > 1:
                role = "both the response and a predictor" if term[0] in self.responses else "named twice"
                raise ValueError(f"{':'.join(term)!r} is {role}")
        if both := self.categorical.intersection(self.responses):
            raise ValueError(f"the response {min(both)!r} cannot be categorical")

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The variables in the terms."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term))

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        return self.columns(self.predictors)

    def columns(self, variables: Iterable[str]) -> tuple[str, ...]:
        """The columns of the data that some variables are made from."""
        return tuple(dict.fromkeys(column for name in variables for column in self._columns(name)))

    def label_columns(self, factors: Iterable[str]) -> frozenset[str]:
        """The columns that serve only as the labels of these factors."""
        plain = {name for name in factors if name not in self.expressions or self.expressions[name].is_column}
        others = [name for name in self.predictors + self.responses if name not in plain]
        return frozenset(self.columns(plain)).difference(self.columns(others))

    def _columns(self, variable: str) -> Sequence[str]:
        return self.expressions[variable].columns if variable in self.expressions else (variable,)
