from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows
from streamols._core.solve.fit import Fit

def predict(
    fit: Fit, rows: Rows, places: Sequence[int], allow_missing: bool = False, n_threads: int | None = None
) -> NDArray[np.float64]:
    """Rows × responses. `places` gives each predictor's column in `rows`, or -1 for zeros."""

def residuals(
    fit: Fit,
    rows: Rows,
    places: Sequence[int],
    response_places: Sequence[int],
    allow_missing: bool = False,
    n_threads: int | None = None,
) -> NDArray[np.float64]:
    """Rows × responses: y less its prediction, rounded only once. NaN for a row that is not usable."""
