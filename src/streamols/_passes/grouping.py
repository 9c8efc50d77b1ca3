"""One pass that keeps the moments of each group."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched import groups, records
from streamols._core.batched.estimates import Estimates
from streamols._data.chunks import Chunk
from streamols._data.design import Design
from streamols._data.encoding import Encoded
from streamols._data.options import Options
from streamols._data.sources import Source
from streamols._passes import driver
from streamols._passes.fitting import State, without_empty_levels
from streamols._passes.keys import Keys, parsed, read_keys, unite
from streamols._passes.layout import Layout, check_width

MAX_TERMS = 2_000
MAX_BYTES = 4 << 30
# Other files hold keys as text.
_TYPED_FILES = (".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather", ".ipc")


class Groups(NamedTuple):
    """A record of moments for each key. Like `State`, it never changes."""

    design: Design
    keys: Keys
    records: NDArray[np.float64]
    roundoff: NDArray[np.float64]

    def state(self, place: int) -> State:
        return State(self.design, records.moments_of(self.records, place, self.roundoff))

    def moved_to(self, design: Design) -> Groups:
        if design == self.design:
            return self
        columns = [self.design.places.get(key, -1) for key in design.keys]
        roundoff = np.append(self.roundoff, 0.0)[columns]
        return Groups(design, self.keys, records.take_columns(self.records, columns), roundoff)

    def fit(self, layout: Layout, order: NDArray[np.intp]) -> Estimates:
        columns = layout.columns
        problem = layout.problem(self.roundoff[columns])
        return records.fit_records(
            records.take_columns(self.records, columns), order, problem, layout.options.n_threads
        )

    def has_rows(self) -> bool:
        counts = records.counts_of(self.records)[0]
        return bool(counts[:1].any() or counts.any())


class Pile(NamedTuple):
    """Parts that are merged only once the later ones outnumber the first, so a small chunk costs little."""

    parts: tuple[Groups, ...]
    n_records: int


def sum_groups(source: Source, design: Design, options: Options, roles: Sequence[str]) -> Groups:
    """`roles` name the columns of the key in a chunk."""
    task = partial(_sum_chunk, design, options, roles)
    total = _join(driver.run(source, source.select(design), task, _stack).parts)
    if not all(os.fspath(path).lower().endswith(_TYPED_FILES) for path in source.stream.files):
        keys = [parsed(k) if role in source.roles else k for role, k in zip(roles, total.keys, strict=True)]
        total = total._replace(keys=keys if len(unite([keys])[1][0]) == len(keys[0]) else total.keys)
    if total.design.factors and total.has_rows():
        total = total.moved_to(without_empty_levels(_pooled(total)).design)
    return total


def _sum_chunk(design: Design, options: Options, roles: Sequence[str], chunk: Chunk) -> Pile:
    encoded = Encoded(chunk, design, fixed=False)
    spare = max(2 * chunk.n_rows, 1 << 12) // records.size_of(encoded.rows.width)
    codes, least, keys = read_keys(chunk, roles, options.allow_missing, spare)
    _check_size(encoded.design, len(keys[0]))
    with encoded as rows:
        sums, roundoff = groups.sum_groups(
            rows, codes, least, len(keys[0]), options.allow_missing, options.n_threads
        )
    if not (seen := records.counts_of(sums)[1] > 0).all():
        sums, keys = sums[seen], [column[seen] for column in keys]
    part = Groups(encoded.design, keys, sums, roundoff)
    return Pile((part if part.has_rows() else part._replace(roundoff=0 * roundoff),), len(sums))


def _stack(earlier: Pile, later: Pile) -> Pile:
    pile = Pile(earlier.parts + later.parts, earlier.n_records + later.n_records)
    if pile.n_records <= 2 * len(pile.parts[0].records) and len(pile.parts) < 1024:
        return pile
    total = _join(pile.parts)
    return Pile((total,), len(total.records))


def _join(parts: Sequence[Groups]) -> Groups:
    if len(parts) == 1:
        return parts[0]
    # A column without values has no type.
    design = reduce(Design.union, [part.design for part in parts if part.has_rows()] or [parts[0].design])
    places, keys = unite([part.keys for part in parts])
    _check_size(design, len(keys[0]))
    width = len(design.keys)
    total = Groups(design, keys, np.zeros((len(keys[0]), records.size_of(width))), np.zeros(width))
    for part in parts:
        moved = part.moved_to(design)
        own, places = np.split(places, [len(part.records)])
        records.merge_records(total.records, own, moved.records)
        np.maximum(total.roundoff, moved.roundoff, out=total.roundoff)
    return total


def _pooled(total: Groups) -> State:
    """All the groups as one."""
    sums = total.records
    while (half := len(sums) // 2) > 0:
        merged = sums[half:].copy()
        records.merge_records(merged, np.arange(half), sums[:half])
        sums = merged
    return total._replace(records=sums).state(0)


def _check_size(design: Design, n_groups: int) -> None:
    check_width(design, MAX_TERMS, "regress_by")
    width = len(design.keys)
    if (needed := 8 * records.size_of(width) * n_groups) > MAX_BYTES:
        raise ValueError(
            f"{n_groups:,} groups of {width:,} columns need {needed / 2**30:,.1f} GiB of memory, but the "
            f"limit is {MAX_BYTES / 2**30:g} GiB: use fewer terms, or fit some of the groups at a time"
        )
