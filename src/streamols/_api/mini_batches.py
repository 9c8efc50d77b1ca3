"""A short frame of floats as the array that it holds. Opening its columns would cost more than its sums."""

from typing import Any

import numpy as np

from streamols._core import Rows
from streamols._data.columns import is_a
from streamols._model.design import Design
from streamols._passes.running import short_cut

MAX_ROWS = 4096  # the array may be a copy
_ALL_FLOATS = ({"float64"}, {"float32"})


def plain_chunk(design: Design, X: Any, y: Any, weights: Any) -> Rows | None:
    """The short cut, also for a frame of just the design's predictors, in their order."""
    if type(X) is np.ndarray:
        return short_cut(design, X, y, weights) if X.ndim == 2 else None
    spec, library = design.spec, "pandas" if is_a(X, "pandas", "DataFrame") else "polars"
    if not (design.is_plain and is_a(X, library, "DataFrame") and len(X) <= MAX_ROWS) or spec.positions:
        return None
    if tuple(X.columns.tolist() if library == "pandas" else X.columns) != spec.predictors:
        return None
    if {str(dtype).lower() for dtype in set(X.dtypes)} not in _ALL_FLOATS:
        return None
    if is_a(y, library, "Series") and {str(y.dtype).lower()} in _ALL_FLOATS:
        if (y.name or "y",) != spec.responses or (library == "pandas" and not y.index.equals(X.index)):
            return None
        y = y.to_numpy()
    return short_cut(design, X.to_numpy(), y, weights)
