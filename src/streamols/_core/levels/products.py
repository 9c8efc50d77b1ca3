"""Cross products of tables of records."""

from collections.abc import Sequence
from functools import partial

from streamols._core.levels import by_level
from streamols._core.levels.tally import QUAD, Floats
from streamols._core.threads import run_all

_CYCLES_PER_LEVEL = 20


def products_of(pairs: Sequence[tuple[Floats, Floats]], units: Floats, n_threads: int | None) -> Floats:
    """The lower triangle of Σ leftᵀ·right, as `within` takes it."""
    n_quads = len(units) // QUAD
    out = by_level.new_records(n_quads, len(units))

    def add(i: int, j: int) -> None:
        rows, columns = slice(QUAD * i, QUAD * (i + 1)), slice(QUAD * j, QUAD * (j + 1))
        for left, right in pairs:
            by_level.add_products(left[i], units[rows], right[j], units[columns], out[j, rows])

    tasks = [partial(add, i, j) for i in range(n_quads) for j in range(i + 1)]
    run_all(tasks, _CYCLES_PER_LEVEL * pairs[0][0].shape[1], n_threads)
    return out
