"""A short frame of floats as the array that it holds. Opening its columns would cost more than its sums."""

from typing import Any

import numpy as np

from streamols._core import Rows
from streamols._data.columns import is_a
from streamols._model.design import Design
from streamols._passes.running import short_cut

MAX_ROWS = 4096  # the array may be a copy


def plain_chunk(design: Design, X: Any, y: Any, weights: Any) -> Rows | None:
    """The short cut, also for a frame of just the design's predictors, in their order."""
    if type(X) is np.ndarray:
        return short_cut(design, X, y, weights) if X.ndim == 2 else None
    spec, library = design.spec, "pandas" if is_a(X, "pandas", "DataFrame") else "polars"
    if not (design.is_plain and is_a(X, library, "DataFrame") and len(X) <= MAX_ROWS) or spec.positions:
        return None
    if tuple(X.columns.tolist() if library == "pandas" else X.columns) != spec.predictors:
        return None
    # pandas's private blocks tell the dtypes in a hundredth of the time.
    blocks = getattr(getattr(X, "_mgr", None), "blocks", None) if library == "pandas" else None
    if not _are_floats({block.dtype for block in blocks} if blocks else set(X.dtypes)):
        return None
    if is_a(y, library, "Series") and _are_floats({y.dtype}):
        if (y.name or "y",) != spec.responses or (library == "pandas" and not y.index.equals(X.index)):
            return None
        y = y.to_numpy()
    return short_cut(design, X.to_numpy(), y, weights)


def _are_floats(dtypes: set[Any]) -> bool:
    """Of one width, so that the array has each column's own rounding."""
    dtype, *others = dtypes
    return not others and (
        dtype.kind == "f" if isinstance(dtype, np.dtype) else str(dtype) in ("Float64", "Float32")
    )
