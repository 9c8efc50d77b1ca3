from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells

_Floats = NDArray[np.float64]

class Schur:
    """It works on four columns at a time. schur.pxd says what it is."""

    n_nodes: int

    def __init__(self, cells: Cells, n_levels: Sequence[int], n_threads: int | None) -> None: ...
    def times(self, values: _Floats) -> _Floats:
        """S · values, in float64. Both are node × 4."""
    def fit(
        self,
        sums: _Floats,
        counts: NDArray[np.int64],
        weights: _Floats | None,
        node_effects: _Floats | None,
        lead_effects: _Floats,
    ) -> _Floats:
        """From the lead's sums and the nodes' effects, or zeros, fill in the lead's effects.

        Returns each node's sum of the fitted values. All are records. From zeros the sums are only float64,
        which is enough to start from.
        """

def dots(left: _Floats, right: _Floats) -> _Floats:
    """The inner product of each of four columns."""

def add_multiple(total: _Floats, multiple: _Floats, term: _Floats) -> None:
    """`total += multiple * term`, which NumPy does slowly on such short rows."""
