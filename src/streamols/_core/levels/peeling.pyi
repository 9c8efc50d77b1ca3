import numpy as np
from numpy.typing import NDArray

_Codes = NDArray[np.int32]

def count_free(
    cells: _Codes, firsts: _Codes, groups: _Codes, max_unknowns: int, max_entries: int
) -> int | None:
    """The redundant levels among those that occur, beyond the ones that the last two factors have alone.

    Args:
        cells: Cell × factor, the coarsest first. The levels of all factors are numbered in one run.
        firsts: Each factor's first level, and then the number of all.
        groups: For each level of all but the last factor, one that stands for those of its own factor to
            which the last ties it.
        max_unknowns, max_entries: The answer is None if a connected set of cells needs more unknowns, or a
            larger table of its levels in terms of them.
    """
