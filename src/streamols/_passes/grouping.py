"""One pass that keeps the moments of each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched import groups, records
from streamols._core.batched.estimates import Estimates, Problem
from streamols._data.batch import Role
from streamols._data.keys import Keys, pile_up, read_keys, unite
from streamols._data.reading import Reading
from streamols._inference.arithmetic import Floats
from streamols._inference.many import check_width
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.summary import Summary
from streamols._passes.running import Pass

MAX_TERMS = 2_000
MAX_BYTES = 4 << 30


class Groups(NamedTuple):
    """A record of moments for each key. Like a `Summary`, it never changes."""

    design: Design
    keys: Keys
    records: Floats
    roundoff: Floats
    n_excluded: int = 0
    missing: Mapping[str, int] = {}
    """Of the factors only."""
    reading: Reading | None = None
    n_keyless: int = 0

    @property
    def has_rows(self) -> bool:
        counts = records.counts_of(self.records)[0]
        return bool(counts[:1].any() or counts.any())

    def summary(self, place: int) -> Summary:
        moments = records.moments_of(self.records, place, self.roundoff)
        return Summary(self.design, ((self.design, moments),), {}, self.reading)

    def moved_to(self, design: Design) -> Groups:
        if design.keys == self.design.keys:
            return self._replace(design=design)
        columns = design.places_among(self.design.places)
        roundoff = np.append(self.roundoff, 0.0)[columns]
        return self._replace(
            design=design, records=records.take_columns(self.records, columns), roundoff=roundoff
        )

    def solve(
        self, order: NDArray[np.intp], columns: Sequence[int], pose: Callable[[Floats], Problem]
    ) -> Estimates:
        sums, n_threads = records.take_columns(self.records, columns), self.design.spec.options.n_threads
        return records.fit_records(sums, order, pose(self.roundoff[columns]), n_threads)


_Pile = tuple[Groups, ...]


class Grouping(Pass[_Pile, Groups]):
    takes_arrays = is_bound = False

    def __init__(self, design: Design, roles: Sequence[Role]) -> None:
        self.design, self.keys = design, roles

    def on_batch(self, encoded: Encoded) -> _Pile:
        design, spec, rows, selected = encoded.design, self.design.spec, encoded.rows, encoded.batch.selected
        spare = max(2 * rows.n_rows, 1 << 12) // records.size_of(rows.width)
        numbering = read_keys(encoded.batch, self.keys, spec.allow_missing, spare)
        codes, least, keys = numbering
        _check_size(design, len(keys[0]))
        sums, roundoff = groups.sum_groups(
            rows, codes, least, len(keys[0]), spec.allow_missing, spec.options.n_threads
        )
        usable, counts = records.counts_of(sums)
        if not counts.all():
            sums, keys = sums[counts > 0], [column[counts > 0] for column in keys]
        n_used, n_excluded = (
            int(usable.sum()),
            0 if selected is None else rows.n_rows - np.count_nonzero(selected),
        )
        n_keyless = int(rows.n_rows - n_excluded - counts.sum())
        part = Groups(design, keys, sums, roundoff * bool(n_used), int(n_excluded), n_keyless=n_keyless)
        if not design.factors or n_used + n_excluded == rows.n_rows:
            return (part,)
        part = part._replace(missing=encoded.count_missing(design.factors))
        return (part.moved_to(encoded.design_in_use(n_used, numbering.groups() >= 0)),)

    def merge(self, earlier: _Pile, later: _Pile) -> _Pile:
        return pile_up(earlier + later, self.finish)

    def finish(self, whole: Sequence[Groups]) -> Groups:
        if len(whole) == 1:
            return whole[0]
        # A column without values has no type.
        design = reduce(Design.union, [part.design for part in whole if part.has_rows] or [whole[0].design])
        places, keys = unite(whole)
        _check_size(design, len(keys[0]))
        sums, roundoff = (
            np.zeros((len(keys[0]), records.size_of(len(design.keys)))),
            np.zeros(len(design.keys)),
        )
        for part, own in zip(whole, places, strict=True):
            moved = part.moved_to(design)
            records.merge_records(sums, own, moved.records)
            roundoff = np.maximum(roundoff, moved.roundoff)
        missing = sum((Counter(part.missing) for part in whole), Counter[str]())
        return Groups(
            design,
            keys,
            sums,
            roundoff,
            sum(part.n_excluded for part in whole),
            missing,
            None,
            sum(part.n_keyless for part in whole),
        )


def _check_size(design: Design, n_groups: int) -> None:
    check_width(design, MAX_TERMS, "regress_by")
    width = len(design.keys)
    if (needed := 8 * records.size_of(width) * n_groups) > MAX_BYTES:
        raise ValueError(
            f"{n_groups:,} groups of {width:,} columns need {needed / 2**30:,.1f} GiB of memory, but the "
            f"limit is {MAX_BYTES / 2**30:g} GiB: use fewer terms, or fit some of the groups at a time"
        )
