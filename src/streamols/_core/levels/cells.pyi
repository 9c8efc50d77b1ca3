from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]
_Listed = tuple[list[_Codes], _Codes | None, _Floats | None]

class Cells:
    """The combinations of two or more factors' levels, with their counts and weights. Nothing changes it."""

    lead: int

    def __init__(
        self, lead: int, starts: NDArray[np.int64], table: _Codes, weights: _Floats | None
    ) -> None: ...
    def __len__(self) -> int: ...
    def arrays(self) -> tuple[NDArray[np.int64], _Codes, _Floats | None]: ...
    def listed(self) -> _Listed:
        """Each factor's codes, the counts and the weights."""
    def padded(self, n_levels: int) -> Cells:
        """With this many levels of the lead, of which the last may have no cells."""
    def without(self, cells: NDArray[np.int64]) -> Cells: ...
    def connect(
        self,
        first: int,
        second: int,
        n_first: int,
        n_second: int,
        skipped: NDArray[np.int64],
        n_links: int = -1,
    ) -> tuple[_Codes, _Codes]:
        """For each level of the first factor, one of the second that it meets, or -1. For each of the second,
        the least one in its connected component. The `skipped` cells connect nothing.

        It stops when `n_links` have joined levels of the second, and then only that answer is whole.
        """

def group(earlier: Cells | None, lists: list[_Listed], n_levels: Sequence[int]) -> Cells:
    """The cells of these and of some lists, led by the factor of the most levels.

    Counts of None are ones, and weights of None are the counts. A row with negative codes is passed over.
    """
