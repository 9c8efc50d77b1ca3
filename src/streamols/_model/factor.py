"""A categorical variable: its levels, and the treatment coding of products that contain it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from streamols._data.labels import Labels, in_order, spell
from streamols._data.synonyms import identities, kept_apart, require_clear, synonyms
from streamols._model.spec import Term

Piece = tuple[Term, frozenset[str]]
"""A product, and those of its factors whose baseline is left out."""


class Factor(NamedTuple):
    """The levels of a variable, in an order that does not depend on which came first."""

    levels: tuple[str, ...]
    declared: tuple[str, ...] = ()  # an order other than the sorted one, with levels not yet seen

    @classmethod
    def of(cls, levels: Iterable[str], declared: Sequence[str] = ()) -> Factor:
        rank = {level: place for place, level in enumerate(declared)}
        ordered = in_order(set(levels))
        if (found := identities(ordered)) != ordered:
            places = {own: place for place, own in enumerate(in_order(found))}
            ordered = [level for _, level in sorted(zip(map(places.get, found), ordered, strict=True))]
        if declared:
            rank |= {new: rank[old] for new, old in synonyms(ordered, declared).items() if old in rank}
            ordered.sort(key=lambda level: rank.get(level, len(rank)))
        return cls(tuple(ordered), tuple(declared))

    def union(self, other: Factor, name: str) -> Factor:
        if self == other:
            return self
        declared = max(self.declared, other.declared, key=lambda order: (len(order), order))
        known = synonyms(other.levels, self.levels)
        if len(levels := {known.get(level, level) for level in other.levels}) < len(other.levels):
            raise kept_apart(repr(name))
        if not levels.issubset(self.levels):
            require_clear(repr(name), levels.union(self.levels))
        return Factor.of(levels.union(self.levels), declared)


def declared_order(labels: Labels) -> list[str]:
    """Categories that are merely sorted, as `astype("category")` leaves each chunk's, declare nothing."""
    order = [spell(value) for value in labels.values] if labels.declared else []
    return [] if order in (in_order(order), sorted(order)) else order


def treatment_coding(
    terms: Iterable[Term], factors: Container[str], intercept: bool
) -> dict[Term, list[Piece]]:
    """Of full rank, as patsy and formulaic choose it.

    A term spans one piece for each subset of its factors, taken without their baselines. It brings only
    those pieces that no earlier term did.
    """
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    pieces: dict[Term, list[Piece]] = {}
    for term in terms:
        own = [name for name in term if name in factors]
        pieces[term] = []
        for subset in (subset for size in range(len(own) + 1) for subset in combinations(own, size)):
            product = tuple(name for name in term if name in subset or name not in own)
            if frozenset(product) not in spanned:
                spanned.add(frozenset(product))
                _add_piece(pieces[term], product, frozenset(subset))
    return pieces


def _add_piece(pieces: list[Piece], product: Term, reduced: frozenset[str]) -> None:
    """One that lacks just one of its factors merges with it, as that factor's baseline."""
    for smaller, its_reduced in pieces:
        extra = set(product).difference(smaller)
        if (
            len(extra) == len(product) - len(smaller) == 1
            and extra <= reduced
            and reduced - extra == its_reduced
        ):
            pieces.remove((smaller, its_reduced))
            return _add_piece(pieces, product, its_reduced)
    pieces.append((product, reduced))
    pieces.sort(key=lambda piece: len(piece[0]))
