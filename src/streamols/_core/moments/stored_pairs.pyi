import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows
from streamols._core.rows.sparse import Places, SparseRows

class Census:
    """What each column of the matrix stores in the usable rows from `start` to `stop`."""

    def __init__(
        self, rows: SparseRows, usable: NDArray[np.bool_], total_weight: float, start: int, stop: int
    ) -> None: ...
    def absorb(self, later: Census) -> Census: ...
    @property
    def shares(self) -> NDArray[np.float64]:
        """Of the total weight, in the rows that store the column."""
    @property
    def needs_pairs(self) -> NDArray[np.bool_]:
        """Whether one of its values has more than 53 bits."""

class PairSums:
    """The products of the sparse columns with all columns.

    Args:
        slots: The column of the sums for each of the matrix's; -1 for one that is unpacked or not used.
        dense: The finished moments of the other columns.
        dense_slots: The column of the sums for each of those.
    """

    def __init__(
        self,
        rows: SparseRows,
        usable: NDArray[np.bool_],
        slots: Places,
        census: Census,
        dense: Moments,
        dense_slots: Places,
    ) -> None: ...
    def add(self, stretches: list[Stretch], first: int, stop: int) -> None:
        """To the sums of the columns `first` to `stop`. Other threads may add to other columns."""
    def finish(self, missing: Places) -> Moments:
        """`missing` counts the matrix's missing cells, for each column of the sums."""

class Stretch:
    """Some consecutive rows, with their entries listed by column too."""

    def __init__(self, sums: PairSums) -> None: ...
    def pack(self, dense: Rows, start: int) -> None:
        """Replace them with those from `start` on, of which this is the dense part."""
