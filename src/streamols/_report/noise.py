"""Tells a trace of rounding, which prints as 0, from a figure that is truly small."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from streamols._inference.solution import Solution

NOISE = 1e-14
PROBABILITIES = {"p", "p_one_tailed", "pvalue"}

# The rows of these have unlike units, so each is judged by another figure in its own row.
_SPREADS = {
    **dict.fromkeys(("estimate", "ci_low", "ci_high"), "std_error"),
    **dict.fromkeys(("mean", "min", "max"), "std"),
    "params": "std_errors",
}
_AS_THEY_ARE = {
    *PROBABILITIES,
    *_SPREADS.values(),
    "covariance",
    "eigenvalue",
    "tolerance",
    "min_tolerance",
    "vif",
}
_UNIT_FREE = {"r", "R", "t", "beta", "beta_in", "zero_order", "partial", "part", "Skewness"}
_UNIT_FREE_SQUARES = {"f", "f_change", "rsquared", "rsquared_change"}


def without_noise(name: str, columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """One of a table's columns."""
    values = columns[name]
    if values.dtype.kind != "f" or name in _AS_THEY_ARE:
        return values
    return np.where(abs(values) < _floor(name, columns), 0.0, values)


def shown_params(solution: Solution) -> NDArray[Any]:
    columns = {"estimate": solution.params, "std_error": solution.std_errors, "t": solution.tvalues}
    return without_noise("estimate", columns)


def _floor(name: str, columns: Mapping[str, NDArray[Any]]) -> Any:
    sizes = abs(columns[name]).astype(float)
    largest = sizes.max(axis=0, initial=0.0, where=np.isfinite(sizes))
    if name in _SPREADS:
        spread = columns.get(_SPREADS[name])
        if spread is None or spread.dtype.kind != "f" or spread.shape != sizes.shape:
            return 0.0
        if name == "estimate" and (t := columns.get("t")) is not None:
            # In a perfect fit, only a coefficient of zero has no t.
            spread = np.where((spread == 0) & (t != t), largest, spread)
        return NOISE * np.where(np.isfinite(spread), spread, 0.0)
    if name in _UNIT_FREE | _UNIT_FREE_SQUARES:
        return NOISE if name in _UNIT_FREE else NOISE**2
    if name in ("ss", "ms"):
        f = columns.get("f")
        is_nil = f is not None and f.dtype.kind == "f" and f.shape == sizes.shape and f < NOISE**2
        return np.where(is_nil, np.inf, np.minimum(NOISE**2 * largest, NOISE))
    # One huge value must not wipe out the rest.
    return NOISE * (largest if name == "residual" else np.minimum(largest, 1.0))
