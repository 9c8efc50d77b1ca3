from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows

def copy_rows(rows: Rows) -> Rows:
    """The same rows in memory of their own, each column in its dtype."""

class Series:
    """Consecutive parts of the data, free of bad cells.

    Each comes with its own column for each of the `width` in the model, or -1 for one of zeros; and with its
    columns for levels that the model lacks.
    """

    count: int
    def __init__(self, parts: Sequence[tuple[Rows, Sequence[int], Sequence[int]]], width: int) -> None: ...
    def roundoff(self) -> NDArray[np.float64]: ...
    def reorder(self, places: NDArray[np.intp], n_threads: int | None = None) -> None:
        """Copy each row to its place, from which it is then read."""
