"""A spec bound to the kinds and levels of its columns, and laid out as the columns of the moments.

The numeric terms come first, then the responses, then numbers that only multiply factors, then an indicator
for every cell of each product with factors. Baselines are stored too: they are left out only in solving,
so a level that arrives late can still become one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

from streamols._cached import cached
from streamols._data.errors import MAX_TERMS, too_many_terms, unknown_name
from streamols._data.synonyms import identity, synonyms
from streamols._model.factor import Factor, treatment_coding
from streamols._model.spec import Spec, Term, renaming, require_distinct

Key = tuple[tuple[str, str | None], ...]
"""A column of the moments: the variables that it multiplies, each factor with its level."""
Coding = Mapping[str, tuple[int, ...]]
"""The columns through which each term enters a model."""

WIDE_LEVELS = 256
LEVELS_PER_OTHER_CELL = 32  # beside a wide factor, each cell of another costs as much as a number

KINDS = {
    "number": "plain numbers",
    "date": "dates",
    "duration": "durations",
    "text": "text or categories",
    "time": "dates or durations",  # version 1 of the saved format did not tell which
    "blank": "no values",
}


@dataclass(frozen=True)
class Design:
    spec: Spec
    factors: Mapping[str, Factor] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)
    """Of the data's columns that are neither plain numbers nor only a factor's labels."""
    is_literal: bool = False
    """Whether the products are stored just as they are listed, which serves for prediction."""

    def __post_init__(self) -> None:
        if self.factors:
            # The terms come first, since the coding of a vast one takes long to work out.
            self._require_room(self.spec.terms, 2 * MAX_TERMS, least=2)
            self._require_room(self.dense + self.crossed, MAX_TERMS + len(self.spec.responses), least=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Design, tuple(getattr(self, attribute.name) for attribute in fields(self))

    @cached
    def crossed(self) -> tuple[Term, ...]:
        """The stored products that have factors."""
        products: Iterable[Term] = self.spec.terms
        if self.factors and not self.is_literal:
            codings = (
                treatment_coding(self.spec.terms, self.factors, intercept) for intercept in (True, False)
            )
            products = (term for coding in codings for pieces in coding.values() for term, _ in pieces)
        return tuple(dict.fromkeys(term for term in products if self.factors.keys() & term))

    @cached
    def dense(self) -> tuple[Term, ...]:
        """The stored products of numbers alone."""
        numeric = [term for term in self.spec.terms if not self.factors.keys() & term]
        multipliers = filter(None, map(self.multiplier, self.crossed))
        terms = dict.fromkeys([*numeric, *((name,) for name in self.spec.responses), *multipliers])
        return tuple(terms) or ((),)  # the core needs one, if only the empty product

    @cached
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for term in self.dense + self.crossed for key in self._cells(term))

    @cached
    def places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached
    def names(self) -> tuple[str, ...]:
        """Of every stored column."""
        return tuple(
            ":".join(n if level is None else f"{n}[{level}]" for n, level in key) for key in self.keys
        )

    @cached
    def responses(self) -> tuple[int, ...]:
        return tuple(self.places[((name, None),)] for name in self.spec.responses)

    @cached
    def coding(self) -> Coding:
        """Of the whole model."""
        coding = self.code(self.spec.regressors, self.spec.intercept)
        require_distinct(self.term_names(columns_of(coding), self.spec.intercept))
        return coding

    @cached
    def predictors(self) -> tuple[int, ...]:
        """The columns of the whole model."""
        return columns_of(self.coding)

    @cached
    def baselines(self) -> dict[str, str]:
        """The reference level of each factor."""
        baselines = {name: factor.levels[0] for name, factor in self.factors.items()}
        spellings = {factor: (factor, *self.spec.columns([factor])) for factor in self.factors}
        for name, level in self.spec.options.baseline:
            loose = name.strip().casefold()
            matches = (
                [factor for factor in spellings if factor == name]
                or [factor for factor, names in spellings.items() if name in names]
                or [factor for factor, names in spellings.items() if loose in map(str.casefold, names)]
            )
            if not matches:
                raise unknown_name("factor for the baseline", name, list(self.factors))
            for match in matches:
                levels = self.factors[match].levels
                is_truth = level not in levels and level.lower() in ("true", "false")  # as a file spells them
                wanted = level.title() if is_truth else level
                baselines[match] = synonyms([wanted], levels).get(wanted, wanted)
                if baselines[match] not in levels:
                    raise unknown_name(f"level of {name!r} for the baseline", level, levels)
        return baselines

    @cached
    def is_plain(self) -> bool:
        """Whether the columns are simply those of [X y], with every row."""
        spec = self.spec
        is_simple = all(len(term) == 1 for term in spec.terms) and spec.predictors == (
            spec.positions or spec.predictors
        )
        has_labels = self.factors or spec.categorical.intersection(spec.predictors)
        return is_simple and not (
            has_labels
            or self.kinds
            or spec.computed
            or spec.condition
            or spec.excluded_rows
            or spec.absorbed
            or spec.instruments
            or spec.gap_rule
        )

    @cached
    def wide(self) -> str | None:
        """A factor of so many levels that it is summed and solved as an absorbed one is, if any."""
        spec = self.spec
        if not self.factors or self.is_literal or spec.absorbed or spec.instruments or spec.options.half_life:
            return None
        name = max(self.factors, key=lambda name: len(self.factors[name].levels))
        if (n_levels := len(self.factors[name].levels)) < WIDE_LEVELS or spec.options.durbin_watson:
            return None
        n_others = sum(map(self._count_cells, self.crossed)) - n_levels
        is_alone = [term for term in spec.terms if name in term] == [(name,)]
        return name if is_alone and n_others * LEVELS_PER_OTHER_CELL < n_levels else None

    @cached
    def wide_columns(self) -> range:
        term = (str(self.wide),)
        first = len(self.dense) + sum(map(self._count_cells, self.crossed[: self.crossed.index(term)]))
        return range(first, first + self._count_cells(term))

    def places_among(self, places: Mapping[Key, int]) -> list[int]:
        """Of each column, or -1, among the columns of some of the rows, which may spell a level otherwise."""
        found = [places.get(key, -1) for key in self.keys]
        if len(found) - found.count(-1) == len(places):
            return found
        spare = {_identity(key): place for key, place in places.items() if key not in self.places}
        return [spare.pop(_identity(k), -1) if at < 0 else at for k, at in zip(self.keys, found, strict=True)]

    def term_names(self, columns: Iterable[int], intercept: bool) -> list[str]:
        return ["Intercept"] * intercept + [self.names[column] for column in columns]

    def variables(self, column: int) -> Term:
        return tuple(name for name, _ in self.keys[column])

    def multiplier(self, term: Term) -> Term:
        return tuple(name for name in term if name not in self.factors)

    def code(self, terms: Iterable[Term], intercept: bool) -> dict[str, tuple[int, ...]]:
        """In a model of these terms."""
        baselines, coding = self.baselines.items(), {}
        for term, pieces in treatment_coding(terms, self.factors, intercept).items():
            if not all(self._cells(piece)[0] in self.places for piece, _ in pieces):
                pieces = [(term, frozenset())]  # its cells span the same; the rank rule drops the spare ones
            coding[":".join(term)] = tuple(
                self.places[key]
                for piece, reduced in pieces
                for key in self._cells(piece)
                if key in self.places and not any(pair[0] in reduced and pair in baselines for pair in key)
            )
        return coding

    def by_precedence(self, columns: Sequence[int]) -> list[int]:
        """The order in which columns are kept, where some depend on others.

        Factors come before numbers, and finer ones before coarser, so that what they span is what goes.
        An interaction comes after its parts, and a baseline's cell after the others.
        """
        terms: dict[Term, list[int]] = {}
        for column in sorted(
            columns, key=lambda j: sum(pair in self.baselines.items() for pair in self.keys[j])
        ):
            terms.setdefault(self.variables(column), []).append(column)
        given, ordered = dict.fromkeys(map(self.variables, columns)), dict[Term, None]()
        for term in sorted(given, key=lambda term: (bool(self.multiplier(term)), -self._count_cells(term))):
            parts = [part for part in given if {*part} < {*term}] if self.factors.keys() & term else []
            ordered |= dict.fromkeys([*parts, term])
        return [column for term in ordered for column in terms[term]]

    def union(self, other: Design) -> Design:
        """With the levels of both. The columns must be of the same kinds."""
        for name in self.factors.keys() ^ other.factors.keys():
            raise ValueError(
                f"column {name!r} holds text or categories in some chunks and numbers in others: "
                "give it one type throughout. Or, from the first chunk on, name it in numeric if the text "
                "spells numbers or labels them, as in a Stata or SPSS file, and otherwise in categorical"
            )
        kinds = self.common_kinds(other.kinds, {*self.kinds, *other.kinds})
        factors = {name: factor.union(other.factors[name], name) for name, factor in self.factors.items()}
        return self if (factors, kinds) == (self.factors, self.kinds) else Design(self.spec, factors, kinds)

    def common_kinds(self, found: Mapping[str, str], columns: Iterable[str]) -> dict[str, str]:
        """Of these columns, here and in more rows."""
        common = {}
        for name in columns:
            pair = [kinds.get(name, "number") for kinds in (self.kinds, found)]
            definite, vague = sorted(pair, key=list(KINDS).index)
            if definite != vague != "blank" and not (vague == "time" and definite in ("date", "duration")):
                ours, theirs = (KINDS[kind] for kind in pair)
                raise ValueError(
                    f"column {name!r} holds {theirs}, but {ours} in some chunks that the model has seen"
                )
            common[name] = definite
        return {name: kind for name, kind in common.items() if kind != "number"}

    def respecified(self, spec: Spec) -> Design:
        """With other options, or other names in the same order."""
        if spec == self.spec:
            return self
        new = renaming(self.spec, spec)
        factors = {new.get(name, name): factor for name, factor in self.factors.items()}
        return Design(spec, factors, {new.get(name, name): kind for name, kind in self.kinds.items()})

    def for_prediction(self, columns: Collection[int]) -> Design:
        """A design that has at least these columns, and takes every row."""
        spec, terms = self.spec, tuple(dict.fromkeys(map(self.variables, sorted(columns))))
        variables = {name for term in terms for name in term}
        factors = {name: factor for name, factor in self.factors.items() if name in variables}
        needed = replace(
            spec,
            options=spec.options._replace(
                where=None, baseline=tuple((n, self.baselines[n]) for n in factors)
            ),
            responses=(),
            terms=terms,
            computed=spec.computed & {*variables, *spec.absorbed_variables},
            endogenous=(),
            instruments=(),
            excluded_rows=(),
            positions=spec.positions or spec.predictor_columns,
        )
        kinds = {name: self.kinds[name] for name in needed.predictor_columns if name in self.kinds}
        return Design(needed, factors, kinds, is_literal=True)

    def _cells(self, term: Term) -> list[Key]:
        """The first factor varies fastest."""
        levels = [self.factors[name].levels if name in self.factors else (None,) for name in reversed(term)]
        return [tuple(zip(term, reversed(cell), strict=True)) for cell in product(*levels)]

    def _count_cells(self, term: Term, least: int = 1) -> int:
        return prod(max(len(self.factors[name].levels), least) for name in term if name in self.factors)

    def _require_room(self, terms: Sequence[Term], limit: int, least: int) -> None:
        sizes = {term: self._count_cells(term, least) for term in terms}
        if sum(max(size - 1, 1) for size in sizes.values()) > limit:
            term = max(sizes, key=sizes.__getitem__)
            raise too_many_levels(":".join(term), sizes[term])


@lru_cache(maxsize=64)
def design_of(spec: Spec) -> Design:
    """Before any row is seen. Laying a design out takes longer than a small fit, so it is kept."""
    spec.check()
    return Design(spec)


def bind(spec: Spec, factors: Mapping[str, Factor], kinds: Mapping[str, str]) -> Design:
    """Small designs are kept too, since batch after batch brings the same levels."""
    if sum([len(factor.levels) + len(factor.declared) for factor in factors.values()]) > 100:
        return Design(spec, factors, kinds)
    return _bound(spec, tuple(factors.items()), tuple(kinds.items()))


@lru_cache(maxsize=16)
def _bound(spec: Spec, factors: tuple[tuple[str, Factor], ...], kinds: tuple[tuple[str, str], ...]) -> Design:
    return Design(spec, dict(factors), dict(kinds))


def _identity(key: Key) -> Key:
    return tuple([(name, level and identity(level)) for name, level in key])


def columns_of(coding: Coding) -> tuple[int, ...]:
    return tuple([column for columns in coding.values() for column in columns])


def too_many_levels(name: str, n_levels: int) -> ValueError:
    advice = f". To control for it without listing its levels, name it in absorb, or write 'y ~ x | {name}'"
    return too_many_terms(f"column {name!r} has at least {n_levels:,} levels, as ids would", advice)
