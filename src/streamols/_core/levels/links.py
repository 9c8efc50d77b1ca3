"""How the cells tie the levels of different factors together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells

Counts = NDArray[np.int64]

STEP = 1e3  # between the weights at which links are tried


def count_redundant(cells: Cells | None, lost: Counts, counts: Sequence[Counts]) -> tuple[int, set[int]]:
    """The levels that pairs of factors show to be redundant, and the factors that a finer one spans.

    A factor has at least as many as it has components with any one earlier factor. The best order is that of
    a maximum spanning tree, in which a coarser factor loses all its levels and changes nothing else."""
    if cells is None:
        return 0, set()
    factors, sizes = range(len(counts)), [np.count_nonzero(own) for own in counts]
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
    return n_redundant, spanned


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
