"""Where a recipe's terms and levels stand among the columns of the moments.

The numeric terms come first, then the responses, then numbers that only multiply factors, then an indicator
for every cell of each product with factors. Baselines are stored too: they are left out only in solving,
so a level that arrives late can still become one.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations, product
from math import prod
from typing import Any

from streamols._data.errors import MAX_TERMS, too_many_terms, unknown_name
from streamols._data.labels import Factor, spell
from streamols._data.recipe import Recipe, Term

Key = tuple[tuple[str, str | None], ...]
"""A column: the variables that it multiplies, each factor with its level."""
Part = tuple[Term, frozenset[str]]
"""A product, and those of its factors whose baseline is left out."""


def name_of(key: Key) -> str:
    return ":".join(name if level is None else f"{name}[{level}]" for name, level in key)


@dataclass(frozen=True)
class Design:
    recipe: Recipe
    factors: Mapping[str, Factor] = field(default_factory=dict)
    dates: frozenset[str] = frozenset()
    """The variables that count days."""

    def __post_init__(self) -> None:
        if self.factors:
            sizes = {term: self.count_cells(term) for term in self.crossed}
            if len(self.dense) - len(self.recipe.responses) + sum(sizes.values()) - len(sizes) > MAX_TERMS:
                term = max(sizes, key=sizes.__getitem__)
                raise too_many_terms(f"{':'.join(term)!r} has {sizes[term]:,} levels")

    @cached_property
    def crossed(self) -> tuple[Term, ...]:
        """The stored products that have factors."""
        if not self.factors:
            return ()
        splits = [self._split(self.recipe.terms, intercept).values() for intercept in (True, False)]
        products = (term for split in splits for parts in split for term, _ in parts)
        return tuple(dict.fromkeys(term for term in products if self.factors.keys() & term))

    @cached_property
    def dense(self) -> tuple[Term, ...]:
        """The stored products of numbers alone."""
        numeric = [term for term in self.recipe.terms if not self.factors.keys() & term]
        multipliers = filter(None, map(self.multiplier, self.crossed))
        terms = dict.fromkeys([*numeric, *((name,) for name in self.recipe.responses), *multipliers])
        return tuple(terms) or ((),)  # the core needs one, if only the empty product

    @cached_property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for term in self.dense + self.crossed for key in self._cells(term))

    @cached_property
    def places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of every stored column."""
        return tuple(map(name_of, self.keys))

    @cached_property
    def responses(self) -> tuple[int, ...]:
        return tuple(self.places[((name, None),)] for name in self.recipe.responses)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are simply those of [X y]."""
        recipe = self.recipe
        in_order = recipe.predictors == (recipe.positions or recipe.predictors)
        simple = all(len(term) == 1 for term in recipe.terms)
        return in_order and simple and not (self.factors or self.dates or recipe.expressions)

    @cached_property
    def label_columns(self) -> frozenset[str]:
        """The columns of the data that serve only as the labels of factors."""
        recipe = self.recipe
        return recipe.label_columns({*recipe.categorical, *self.factors}.intersection(recipe.predictors))

    @cached_property
    def levels_by_column(self) -> dict[str, tuple[str, ...]]:
        columns = self.recipe.columns
        return {column: factor.levels for name, factor in self.factors.items() for column in columns([name])}

    def multiplier(self, term: Term) -> Term:
        return tuple(name for name in term if name not in self.factors)

    def count_cells(self, term: Term) -> int:
        return prod(len(self.factors[name].levels) for name in term if name in self.factors)

    def code(
        self, intercept: bool, baseline: Iterable[tuple[str, Any]] = (), terms: Sequence[Term] | None = None
    ) -> dict[str, tuple[int, ...]]:
        """The columns through which each term enters a model of `terms`, by default of all."""
        if terms is None and not self.factors and not baseline:
            return self._numeric_coding
        baselines = self.baselines(baseline)
        coding = {}
        for term, parts in self._split(self.recipe.terms if terms is None else terms, intercept).items():
            if not all(part in self.crossed or part in self.dense for part, _ in parts):
                parts = [(term, frozenset())]  # its cells span the same; the rank rule drops the spare ones
            coding[":".join(term)] = tuple(
                self.places[key]
                for part, reduced in parts
                for key in self._cells(part)
                if key in self.places and not any(n in reduced and v == baselines[n] for n, v in key)
            )
        return coding

    def baselines(self, chosen: Iterable[tuple[str, Any]] = ()) -> dict[str, str]:
        """The reference level of each factor."""
        baselines = {name: factor.levels[0] for name, factor in self.factors.items()}
        for name, level in chosen:
            matches = [f for f in self.factors if name in (f, *self.recipe.columns([f]))]
            for factor in () if matches else self.factors:  # a formula may spell a file's column loosely
                matches += [factor] * (name.casefold() in map(str.casefold, self.recipe.columns([factor])))
            if not matches:
                raise unknown_name("factor for the baseline", name, list(self.factors))
            for match in matches:
                levels, spelled = self.factors[match].levels, spell(level)
                if spelled not in levels and spelled.lower() in ("true", "false"):  # as a file spells them
                    spelled = spelled.title()
                if spelled not in levels:
                    raise unknown_name(f"level of {name!r} for the baseline", level, levels)
                baselines[match] = spelled
        return baselines

    def union(self, other: Design) -> Design:
        """With the levels of both. The variables must be of the same kinds."""
        for name in self.factors.keys() ^ other.factors.keys():
            raise ValueError(
                f"column {name!r} holds text or categories in some chunks and numbers in others: "
                "give it one type throughout, or name it in categorical"
            )
        for name in self.dates ^ other.dates:
            raise ValueError(f"column {name!r} holds dates in some chunks and plain numbers in others")
        factors = {name: factor.union(other.factors[name]) for name, factor in self.factors.items()}
        return self if factors == self.factors else replace(self, factors=factors)

    def for_prediction(self, columns: Iterable[int]) -> Design:
        """A design without responses that has at least these columns."""
        columns = tuple(columns)
        cache = vars(self).setdefault("_for_prediction", {})
        if columns not in cache:
            terms = tuple(dict.fromkeys(tuple(name for name, _ in self.keys[place]) for place in columns))
            recipe = replace(self.recipe, responses=(), terms=terms)
            factors = {name: self.factors[name] for name in recipe.predictors if name in self.factors}
            cache[columns] = _Listed(recipe, factors, self.dates)
        design: Design = cache[columns]
        return design

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.recipe, self.factors, self.dates)

    @cached_property
    def _numeric_coding(self) -> dict[str, tuple[int, ...]]:
        return {":".join(term): (place,) for place, term in enumerate(self.recipe.terms)}

    def _cells(self, term: Term) -> list[Key]:
        """The first factor varies fastest."""
        levels = [self.factors[name].levels if name in self.factors else (None,) for name in reversed(term)]
        return [tuple(zip(term, reversed(cell), strict=True)) for cell in product(*levels)]

    def _split(self, terms: Iterable[Term], intercept: bool) -> dict[Term, list[Part]]:
        """Treatment coding of full rank, as patsy and formulaic choose it.

        A term spans one piece for each subset of its factors, taken without their baselines. It brings only
        those pieces that no earlier term did.
        """
        spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
        split: dict[Term, list[Part]] = {}
        for term in terms:
            factors = [name for name in term if name in self.factors]
            split[term] = []
            for size in range(len(factors) + 1):
                for subset in combinations(factors, size):
                    piece = tuple(name for name in term if name in subset or name not in factors)
                    if frozenset(piece) not in spanned:
                        spanned.add(frozenset(piece))
                        _absorb(split[term], (piece, frozenset(subset)))
        return split


@lru_cache(maxsize=64)
def design_of_columns(
    responses: tuple[str, ...],
    predictors: tuple[str, ...],
    positions: tuple[str, ...] = (),
    weights: str | None = None,
    categorical: frozenset[str] = frozenset(),
) -> Design:
    """With a term for each predictor. Laying a design out takes longer than a small fit, so it is kept."""
    terms = tuple((name,) for name in predictors)
    return Design(Recipe(responses, terms, categorical, weights=weights, positions=positions))


class _Listed(Design):
    """Stores the recipe's products just as they are listed."""

    @cached_property
    def crossed(self) -> tuple[Term, ...]:
        return tuple(term for term in self.recipe.terms if self.factors.keys() & term)


def _absorb(parts: list[Part], new: Part) -> None:
    """Add a part. One that lacks just one of its factors merges with it, as that factor's baseline."""
    term, reduced = new
    for old in parts:
        extra = set(term).difference(old[0])
        if (
            len(extra) == 1
            and len(term) == len(old[0]) + 1
            and extra <= reduced
            and reduced - extra == old[1]
        ):
            parts.remove(old)
            return _absorb(parts, (term, old[1]))
    parts.append(new)
    parts.sort(key=lambda part: len(part[0]))
