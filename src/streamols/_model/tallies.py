"""What a summary keeps for its absorbed factors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from streamols._core import Moments
from streamols._core.levels.absorbing import Absorption, absorb
from streamols._core.levels.remaining import OnlySingletons
from streamols._core.levels.tally import QUAD, LostDigits, Tally, Tallying, padded
from streamols._data.batch import Batch
from streamols._data.errors import listing
from streamols._data.levels import Codes, KeyColumn, Levels, key_column, read_key_column
from streamols._model.design import Design, Key
from streamols._model.expressions import parse
from streamols._model.spec import Spec

MAX_BYTES = 8 << 30
_BYTES_PER_LEVEL = 40  # for its key and its count
_BYTES_PER_QUAD = 64


class Tallied(NamedTuple):
    """Of some rows. Nothing changes it."""

    keys: tuple[Key, ...]
    """The columns that were summed."""
    levels: Levels
    tally: Tally

    @property
    def size(self) -> int:
        return sum(self.tally.n_levels) + len(self.tally.cells or ())

    def find(self, batch: Batch, spec: Spec) -> list[Codes]:
        """Each factor's codes of some rows, negative where a level is missing or unknown."""
        numbered = self.levels.number(read_absorbed(batch, spec), False, spec.options.n_threads)
        return [numbered[factor] for factor in self.levels.factors]

    def laid_out(self, design: Design) -> Tallied:
        if self.keys == design.keys:
            return self
        places = {key: place for place, key in enumerate(self.keys)}
        require_room(design, self.tally.n_levels, len(self.tally.cells or ()))
        return Tallied(design.keys, self.levels, self.tally.take(design.places_among(places)))


class Tallies:
    """Those of consecutive rows. They are joined once the later outweigh the first, so a chunk costs
    little."""

    def __init__(self, parts: Sequence[Tallied]) -> None:
        self._parts = tuple(parts)
        self._solved: dict[tuple[tuple[Key, ...], bool], Absorption] = {}

    def then(self, later: Tallies, design: Design) -> Tallies:
        parts = [*self._parts, *later._parts]
        count = 1
        while count < len(parts) and 2 * sum(part.size for part in parts[-count:]) > parts[-count - 1].size:
            count += 1
        return Tallies([*parts[:-count], _joined(parts[-count:], design) if count > 1 else parts[-1]])

    def whole(self, design: Design) -> Tallied:
        parts = self._parts
        if len(parts) > 1 or parts[0].keys != design.keys:
            parts = self._parts = (_joined(parts, design),)
        return parts[0]

    def renamed(self, old: Design, new: Design) -> Tallies:
        return self if old.keys == new.keys else Tallies([self.whole(old)._replace(keys=new.keys)])

    def absorption(self, design: Design, moments: Moments) -> Absorption:
        """Solved once, for every column, so that each model of them costs no more than without factors."""
        spec, tally = design.spec, self.whole(design).tally
        if (key := (design.keys, spec.frequency)) not in self._solved:
            try:
                self._solved[key] = absorb(
                    tally, moments, design.responses, spec.frequency, spec.options.n_threads
                )
            except OnlySingletons:
                for name, factor in zip(spec.absorbed_names, tally.factors, strict=True):
                    if spec.options.where and factor.counts.max() == 1:
                        raise ValueError(
                            f"no row can be used: where={spec.options.where!r} leaves one row for each level "
                            f"of {name!r}, whose effect fits it exactly. Keep more rows, or do not absorb "
                            f"{name!r}"
                        ) from None
                largest = max(zip(tally.n_levels, spec.absorbed_names, strict=True))[1]
                raise ValueError(
                    f"no row can be used: each is alone in a level of {listing(spec.absorbed_names)}, or is "
                    f"once such rows are left out. If {largest!r} is a measurement, it belongs before the |"
                ) from None
            except LostDigits as lost:
                raise ValueError(
                    f"{design.names[lost.column]!r} {lost.cause}. One pass cannot recover the digits that "
                    "this costs: correct those rows, or leave them out"
                ) from None
        return self._solved[key]


def _joined(parts: Sequence[Tallied], design: Design) -> Tallied:
    first = parts[0].laid_out(design)
    if len(parts) == 1:
        return first
    levels = first.levels.copy()
    places = [levels.add(part.levels) for part in parts[1:]]
    require_room(design, levels.sizes, max(len(part.tally.cells or ()) for part in parts))
    tallying = Tallying(first.tally.origin, len(levels.factors), design.spec.options.n_threads)
    tallying.add_tally(first.tally, None, levels.sizes)
    for part, own in zip(parts[1:], places, strict=True):
        tallying.add_tally(part.laid_out(design).tally, own, levels.sizes)
    return Tallied(design.keys, levels, tallying.finish(levels.sizes))


def new_levels(spec: Spec) -> Levels:
    return Levels(
        [tuple(map(spec.absorbed_variables.index, term)) for term in spec.absorbed], spec.absorbed_variables
    )


def read_absorbed(batch: Batch, spec: Spec) -> list[KeyColumn]:
    def computed(name: str) -> KeyColumn:
        expression = parse(name)
        inputs = {
            column: batch.column(column, column not in expression.valued_columns)
            for column in expression.columns
        }
        return key_column(batch.masked(batch.checked(name, expression.evaluate, inputs, batch.selected)))

    return [computed(n) if n in spec.computed else read_key_column(batch, n) for n in spec.absorbed_variables]


def require_room(design: Design, n_levels: Sequence[int], n_cells: int) -> None:
    spec, width = design.spec, len(design.keys)
    per_level = _BYTES_PER_LEVEL + _BYTES_PER_QUAD * padded(width) // QUAD
    needed = sum(n_levels) * per_level + n_cells * (4 * len(n_levels) + 16 * spec.is_weighted)
    if needed > MAX_BYTES:
        count, name = max(zip(n_levels, spec.absorbed_names, strict=True))
        combinations = f", in {n_cells:,} combinations" if n_cells > sum(n_levels) else ""
        raise ValueError(
            f"the absorbed factor {name!r} has at least {count:,} levels{combinations}. Their sums of "
            f"{width:,} columns need {needed / 2**30:,.1f} GiB of memory, but the limit is "
            f"{MAX_BYTES / 2**30:g} GiB: use fewer terms, or absorb a coarser factor"
        )
