from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Ranked(NamedTuple):
    keys: _Floats
    rows: NDArray[np.int64]
    counts: _Floats
    values: _Floats  # a row for each

class Grid:
    def merged(self, other: Grid) -> Grid: ...
    def read(self) -> tuple[_Floats, _Floats, _Floats] | None:
        """The edges along x and y, and the counts. None if there are no points."""

def read_histogram(counts: _Floats) -> tuple[_Floats, _Floats]:
    """The edges and the counts, in rising order."""
