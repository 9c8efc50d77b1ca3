"""How the cells tie the levels of different factors together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells
from streamols._core.levels.peeling import count_free

Counts = NDArray[np.int64]

STEP = 1e3  # between the weights at which links are tried
MAX_UNKNOWNS = 2_000
MAX_ENTRIES = 100_000_000
MAX_CELLS = 2**31 - 1
_FEWEST_CELLS = 512  # that are worth a trial


def count_redundant(cells: Cells | None, lost: Counts, counts: Sequence[Counts]) -> tuple[int, set[int]]:
    """The redundant levels, and the factors that a finer one spans.

    A factor has at least as many as it has components with any one earlier factor. The best order is that of
    a maximum spanning tree, in which a coarser factor loses all its levels and changes nothing else. Others
    show only in three or more factors at once."""
    if cells is None:
        return 0, set()
    factors, sizes = range(len(counts)), [int(np.count_nonzero(own)) for own in counts]
    shared, spanned = np.zeros((len(counts), len(counts)), int), set()
    for pair in combinations(factors, 2):
        fewer, more = sorted(pair, key=sizes.__getitem__)
        shared[fewer, more] = shared[more, fewer] = _count_components(cells, lost, counts, more, fewer)
        if shared[fewer, more] == sizes[fewer]:
            spanned.add(fewer)
    tree, n_redundant = [0], 0
    while rest := [factor for factor in factors if factor not in tree]:
        count, factor = max((shared[factor, tree].max(), factor) for factor in rest)
        tree.append(factor)
        n_redundant += int(count)
    ranked = sorted(set(factors) - spanned, key=lambda factor: (sizes[factor], factor == cells.lead))
    if len(ranked) < 3:
        return n_redundant, spanned
    certain = int(sum(sizes[factor] for factor in spanned) + shared[ranked[-1], ranked[-2]])
    return certain + _count_further(cells, lost, sizes, ranked, n_redundant - certain), spanned


def _count_further(
    cells: Cells, lost: Counts, sizes: Sequence[int], ranked: Sequence[int], least: int
) -> int:
    """Beyond those of the two finest factors, which are ranked last. It is `least` if it is out of reach.

    More cells can only make them fewer, so a small part of the cells mostly proves that there are no more."""
    starts, table, _ = cells.arrays()
    for share in (512, 64, 8, 1):
        if share > 1 and len(table) < share * _FEWEST_CELLS:
            continue
        n_leads = np.searchsorted(starts, len(table) // share)
        part = Cells(cells.lead, starts[: n_leads + 1], table[: starts[n_leads]], None)
        if len(skipped := lost[lost < len(part)]):
            part = part.without(skipped)
        most = _count_in_part(part, sizes, ranked) if 0 < len(part) <= MAX_CELLS else None
        if most == least:
            break
    return least if most is None else most


def _count_in_part(part: Cells, sizes: Sequence[int], ranked: Sequence[int]) -> int | None:
    """The same, were there only these cells. A level that they lack is redundant."""
    codes, finest = part.listed()[0], ranked[-1]
    spans = {factor: int(codes[factor].max()) + 1 for factor in ranked}
    firsts = np.cumsum([0, *spans.values()]).astype(np.int32)
    groups = [
        part.connect(finest, factor, spans[finest], spans[factor], np.empty(0, np.int64))[1] + first
        for factor, first in zip(ranked[:-1], firsts, strict=False)
    ]
    table = np.column_stack([codes[factor] + first for factor, first in zip(ranked, firsts, strict=False)])
    n_free = count_free(table, firsts, np.concatenate(groups), MAX_UNKNOWNS, MAX_ENTRIES)
    n_lacking = sum(sizes[factor] - np.count_nonzero(np.bincount(codes[factor])) for factor in ranked[:-2])
    return None if n_free is None else int(n_free + n_lacking)


def weight_ratio(cells: Cells) -> float:
    """Of the heaviest cell to the lightest. 1 without weights."""
    weights = cells.arrays()[2]
    return 1.0 if weights is None else float(weights[:, 0].max()) / float(weights[:, 0].min())


def looseness(cells: Cells | None, lost: Counts, counts: Sequence[Counts], most: float) -> float:
    """About the mean weight of a cell over the least that the levels need to be tied together as they are,
    or 1 if that is moderate. The search ends past `most`. With three factors, any cell may be needed."""
    if cells is None or (parts := cells.arrays()[2]) is None:
        return 1.0
    weights = parts[:, 0].copy()
    weights[lost] = 0.0
    mean, ratio = weights.mean(), STEP

    def are_needed(light: Counts) -> bool:
        if len(light) == len(lost) or len(counts) > 2:
            return len(light) > len(lost)
        with_them, without = (
            _count_components(cells, skipped, counts, cells.lead, 1 - cells.lead) for skipped in (lost, light)
        )
        return without > with_them

    while ratio <= most and are_needed(np.flatnonzero(weights <= mean / ratio)):
        ratio *= STEP
    return ratio if ratio > STEP else 1.0


def _count_components(cells: Cells, skipped: Counts, counts: Sequence[Counts], by: int, of: int) -> int:
    """The sets into which the levels of one factor tie those of another."""
    used = counts[of] > 0
    _, roots = cells.connect(by, of, len(counts[by]), len(used), skipped, int(np.count_nonzero(used)) - 1)
    return int(np.count_nonzero(np.bincount(roots[used])))
