"""Linear restrictions on the coefficients, in the forms that users give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamols._data.errors import listing, unknown_name
from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution
from streamols._model.options import as_tuple


def read_restrictions(solution: Solution, R: Any, q: Any) -> tuple[Floats, Floats]:
    """A row of weights on the terms for each restriction, and its value."""
    terms, weights = solution.terms, np.atleast_2d(_weights(solution, R))
    if weights.ndim != 2 or weights.shape[1] != len(terms) or not weights.size:
        raise ValueError(
            f"R has shape {weights.shape}, but needs a row for each restriction and a column for each "
            f"of the {len(terms)} terms: {listing(terms)}"
        )
    values = _finite(0.0 if q is None else q, "q").ravel()
    if len(values) not in (1, len(weights)):
        raise ValueError(f"q has {len(values)} values, but R has {len(weights)} row(s)")
    if (aliased := np.flatnonzero(weights.any(axis=0) & ~solution.kept)).size:
        raise ValueError(f"R involves {listing(terms[j] for j in aliased)}, which is aliased")
    return weights, np.resize(values, len(weights))


def _weights(solution: Solution, R: Any) -> Floats:
    labels = list(R.keys() if hasattr(R, "keys") else getattr(R, "columns", ()))
    if isinstance(R, Mapping) or _are_names(labels):
        rows = _unit_rows(labels, {name: [j] for j, name in enumerate(solution.terms)}, len(solution.terms))
        return _finite([R[label] for label in labels], "R").T @ rows
    if (hasattr(R, "shape") and np.ndim(R) == 2) or not _are_names(R := as_tuple(R)):
        return _finite(R, "R")
    groups = {name: [j] for j, name in enumerate(solution.terms)}
    start, kept = int(solution.intercept), solution.kept
    for name, columns in solution.coding.items():
        positions = list(range(start, start := start + len(columns)))
        groups[name] = [j for j in positions if kept[j]] or positions
    return _unit_rows(R, groups, len(kept))


def _unit_rows(names: Sequence[str], groups: Mapping[str, list[int]], width: int) -> Floats:
    for name in names:
        if name not in groups:
            raise unknown_name("term", name, list(groups))
    positions = list(dict.fromkeys(j for name in names for j in groups[name]))
    return np.equal.outer(positions, np.arange(width)).astype(float)


def _are_names(values: Sequence[Any]) -> bool:
    return bool(values) and all(isinstance(value, str) for value in values)


def _finite(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of real numbers") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
