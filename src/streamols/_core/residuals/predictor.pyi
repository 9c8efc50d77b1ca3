from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.packing.rows import Rows
from streamols._core.solving.fit import Fit

def predict(
    fit: Fit, rows: Rows, places: Sequence[int], allow_missing: bool = False, n_threads: int | None = None
) -> NDArray[np.float64]:
    """Rows × responses. `places` gives each predictor's column in `rows`, or -1 for zeros."""
