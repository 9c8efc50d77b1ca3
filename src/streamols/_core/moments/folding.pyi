import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows

def deal(numbers: NDArray[np.uint64], n_folds: int) -> NDArray[np.int16]:
    """Each number's fold. Like cards, `n_folds` consecutive numbers go one to each fold, but a hash of the
    hand says which fold comes first. So folds are even, and no cycle in the data lines up with them.

    Saved models go on with their streams by this rule, so it must not change.
    """

def deal_rows(first: int, n_rows: int, n_folds: int) -> NDArray[np.int16]:
    """`deal` for the numbers from `first` on."""

def summarise(
    rows: Rows,
    folds: NDArray[np.int16],
    n_folds: int,
    allow_missing: bool = False,
    n_threads: int | None = None,
) -> list[Moments]:
    """Of each fold's rows. Raises `BadCell`."""
