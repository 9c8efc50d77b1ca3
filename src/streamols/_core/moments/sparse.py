"""From sparse rows to moments, at a cost that follows the stored entries.

Only stored pairs are multiplied, about zero and in double-double, and the sums are centred afterwards. That
cancels little, unless a column is stored in most rows. Such a column is unpacked, and summed as a dense one.
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import pairwise

import numpy as np

from streamols._core.moments.accumulate import merge, summarise
from streamols._core.moments.moments import Moments
from streamols._core.moments.stored_pairs import Census, PairSums, Stretch
from streamols._core.rows.rows import BadCell
from streamols._core.rows.sparse import Places, SparseRows
from streamols._core.threads import cut, fold, run_all

DENSE_SHARE = 0.15  # of the weight; a column that is stored in more is summed sooner if it is unpacked
UNPACKED_CELLS = 1 << 21  # at a time
STRETCH_ENTRIES = 1 << 18
STRETCHES_PER_ROUND = 8  # each round goes through all the sums once
MAX_THINNING = 8  # by which a stretch grows where few rows are usable
N_BANDS = 32  # of the triangle, which threads share out
CYCLES_PER_ENTRY = 20


def summarise_sparse(rows: SparseRows, allow_missing: bool = False, n_threads: int | None = None) -> Moments:
    try:
        return _summarise(rows, allow_missing, n_threads)
    except BadCell:
        rows.require_sound(allow_missing)
        raise ValueError("the data changed while it was being read") from None


def _summarise(rows: SparseRows, allow_missing: bool, n_threads: int | None) -> Moments:
    def sum_dense(start: int, stop: int, unpacked: Places) -> Moments:
        return summarise(rows.dense_part(start, stop, unpacked), allow_missing, False, n_threads, exact=True)

    n_rows, used = rows.n_rows, np.flatnonzero(rows.places >= 0)
    dense = sum_dense(0, n_rows, used[:0])
    usable = rows.usable(0, n_rows) if dense.n_rows < n_rows else np.ones(n_rows, bool)
    bounds = cut(n_rows, 1 + 4 * rows.matrix.n_entries / max(n_rows, 1))
    census = fold(partial(Census, rows, usable, dense.weight), Census.absorb, bounds, n_threads)
    unpacked = used[(census.shares[used] > DENSE_SHARE) | census.needs_pairs[used]]
    step = max(UNPACKED_CELLS // (len(unpacked) + 1), 4 * len(unpacked))
    if len(unpacked):
        dense = reduce(merge, (sum_dense(s, min(s + step, n_rows), unpacked) for s in range(0, n_rows, step)))

    # The sums are laid out in the matrix's order, so that an entry's partners all come before it.
    slots = np.full(len(rows.places), -1, np.intp)
    slots[used] = np.arange(len(used))
    dense_slots = np.concatenate([np.arange(len(used), rows.width), slots[unpacked]])
    slots[unpacked] = -1
    sums = PairSums(rows, usable, slots, census, dense, dense_slots)
    if dense.n_rows and len(unpacked) < len(used):
        _add_pairs(sums, rows, unpacked, _stretches(rows, dense.n_rows, step), n_threads)
    order = np.concatenate([rows.places[used], rows.dense_places])
    moments = sums.finish(rows.count_missing()[order])
    if not np.isfinite(moments.norms()).all():
        raise ValueError("the values are too large: a column's length is beyond the range of float64")
    return moments if (np.diff(order) > 0).all() else moments.take(np.argsort(order).tolist())


def _stretches(rows: SparseRows, n_usable: int, most_rows: int) -> list[tuple[int, int]]:
    starts = rows.matrix.starts
    n_entries = STRETCH_ENTRIES * min(rows.n_rows // n_usable, MAX_THINNING)
    firsts = np.arange(starts[0], starts[-1], n_entries).astype(starts.dtype)  # or all starts would be cast
    bounds = {*np.searchsorted(starts, firsts).tolist(), *range(0, rows.n_rows, most_rows), rows.n_rows}
    return list(pairwise(sorted(bounds)))


def _add_pairs(
    sums: PairSums, rows: SparseRows, unpacked: Places, spans: list[tuple[int, int]], n_threads: int | None
) -> None:
    """Threads share out first the rows and then the sums. Each sum gets its terms in the order of the
    rows."""

    def pack(stretch: Stretch, start: int, stop: int) -> None:
        stretch.pack(rows.dense_part(start, stop, unpacked), start)

    stretches = [Stretch(sums) for _ in spans[:STRETCHES_PER_ROUND]]
    bands = list(pairwise(np.unique(np.linspace(0, rows.width, N_BANDS + 1, dtype=int)).tolist()))[::-1]
    cycles = CYCLES_PER_ENTRY * rows.matrix.n_entries / len(spans)
    for first in range(0, len(spans), STRETCHES_PER_ROUND):
        del stretches[len(spans) - first :]
        packing = [partial(pack, s, *span) for s, span in zip(stretches, spans[first:], strict=False)]
        run_all(packing, cycles, n_threads)
        adding = [partial(sums.add, stretches, *band) for band in bands]
        run_all(adding, cycles * len(stretches) / len(bands), n_threads)
