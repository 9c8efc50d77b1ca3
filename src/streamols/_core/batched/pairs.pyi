from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows

_Paired: TypeAlias = tuple[Moments, NDArray[np.float64]]

def sum_pairs(rows: Rows, n_threads: int | None = None) -> _Paired:
    """Moments that hold only the counts and the weight of all rows, and a record for each pair (i, j ≤ i).

    Only a missing weight drops a row. Raises `BadCell`.
    """

def merge_pairs(earlier: _Paired, later: _Paired) -> _Paired: ...
