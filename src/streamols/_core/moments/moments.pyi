from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Moments:
    """The weight, means and centred cross products of some rows. Nothing changes it."""

    width: int
    serial: bool  # it also sums the differences of consecutive rows
    n_rows: int  # of positive weight
    n_dropped: int  # selected, but with a missing cell
    n_excluded: int  # not selected
    n_read: int  # every row, whatever became of it
    weight: float
    log_weight: float  # Σ ln w
    rounded: bool  # some rows took the fast tile
    half_life: float  # in rows; 0 if they are not discounted

    def __init__(self, width: int, serial: bool = False) -> None: ...
    def missing_counts(self) -> NDArray[np.int64]:
        """The missing cells of selected rows: for each column (0 for an indicator), then for the weights."""
    def means(self) -> NDArray[np.float64]: ...
    def norms(self) -> NDArray[np.float64]:
        """The root of each column's sum of squares about its mean."""
    def raw_sums(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Σ w·x and Σ w·x·xᵀ."""
    def take(self, columns: Sequence[int]) -> Moments:
        """These columns, in this order. -1 makes a column of zeros."""
    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The whole state, bit for bit."""

def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Moments:
    """The inverse of `Moments.to_arrays`. `row_counts` and `missing` may be absent."""
