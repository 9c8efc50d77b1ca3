import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]
_Flags = NDArray[np.uint8]

def width_of(basis: Basis) -> int:
    """Of a cluster's sums."""

class Scores:
    """Of some of the data's rows. Codes are given for all of them."""

    totals: _Floats

    def add_to(self, codes: _Codes, sums: _Floats, seen: _Flags) -> int:
        """Returns the first usable row without a cluster, or -1."""

def find_scores(data: Rows, basis: Basis, usable: _Flags, start: int, stop: int) -> Scores:
    """For another thread to add. It marks which of these rows are `usable`."""

def add_scores(
    data: Rows,
    basis: Basis,
    usable: _Flags,
    codes: _Codes,
    sums: _Floats,
    seen: _Flags,
    start: int,
    stop: int,
) -> tuple[_Floats, int]:
    """Find and add them a block at a time. Returns the totals, and what `add_to` does."""

def stay_nested(levels: _Codes, clusters: _Codes, usable: _Flags, homes: _Codes) -> bool:
    """Whether each usable row's level has no cluster yet in `homes`, which then gets it, or the same one."""
