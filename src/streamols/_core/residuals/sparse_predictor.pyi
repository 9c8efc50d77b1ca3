from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.sparse import SparseRows
from streamols._core.solve.fit import Fit

def evaluate_sparse(
    fit: Fit,
    rows: SparseRows,
    places: Sequence[int],
    response_places: Sequence[int],
    allow_missing: bool,
    n_threads: int | None,
) -> NDArray[np.float64]:
    """As `residuals`, or without `response_places` as `predict`."""
