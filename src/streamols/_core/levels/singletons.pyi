import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells

def remove(
    cells: Cells | None,
    firsts: NDArray[np.intp],
    table: NDArray[np.float64],
    counts: NDArray[np.int64],
    weights: NDArray[np.float64] | None,
    most_weight: float,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Change the sums of all factors' levels, of which each factor's start at its place in `firsts`.

    Returns, for each row that went, a level that still holds its sums and its weight, and its cell.
    A row that is heavier than `most_weight` stays.
    """
