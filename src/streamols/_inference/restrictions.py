"""Linear restrictions on the coefficients, in the forms that users give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamols._data.errors import listing, unknown_name
from streamols._inference.arithmetic import Floats
from streamols._inference.combinations import are_estimable
from streamols._inference.equations import Restriction, read_equations
from streamols._inference.solution import Solution
from streamols._model.options import as_tuple

SPELLED_TERMS = 10


class Restrictions(NamedTuple):
    """That `weights @ params + constants` equals `values`. An aliased term has the weight 0."""

    texts: list[str]
    weights: Floats
    constants: Floats
    values: Floats


def read_restrictions(solution: Solution, R: Any, q: Any) -> tuple[Floats, Floats]:
    """A row of weights on the terms for each restriction, and its value."""
    found = read_combinations(solution, R, q, as_fitted=True)
    return found.weights, found.values - found.constants


def read_combinations(solution: Solution, R: Any, q: Any, as_fitted: bool = False) -> Restrictions:
    """Each must be estimable. `as_fitted` lets names and numbers mean the model without its aliased terms."""
    rows = _rows(solution, R)
    if q is not None and any(row.value is not None for row in rows):
        raise ValueError("give the values either in q, or after = in the text")
    values = _finite([row.value or 0.0 for row in rows] if q is None else q, "q").ravel()
    if len(values) not in (1, len(rows)):
        raise ValueError(f"q has {len(values)} values, but R has {len(rows)} row(s)")
    terms, weights = solution.terms, _finite([row.weights for row in rows], "R")
    texts = [row.text or _spelled(terms, row.weights) for row in rows]
    is_fine = are_estimable(solution, weights)
    if as_fitted:
        is_fine |= [not (row.text or row.weights[~solution.kept].any()) for row in rows]
    for text, row, fine in zip(texts, weights, is_fine, strict=True):
        if not row.any():
            raise ValueError(f"{text!r} has a weight of zero on every coefficient; a baseline has none")
        if not (fine and row[solution.kept].any()):
            aliased = list(compress(terms, (row != 0) & ~solution.kept)) or solution.aliased
            raise ValueError(f"{text!r} is not estimable: it depends on {listing(aliased)}, which is aliased")
    constants = np.array([row.constant for row in rows])
    return Restrictions(texts, np.where(solution.kept, weights, 0.0), constants, np.resize(values, len(rows)))


def _rows(solution: Solution, R: Any) -> list[Restriction]:
    """Only those that were written as equations have a text."""
    terms = solution.terms
    labels = list(R.keys() if hasattr(R, "keys") else getattr(R, "columns", ()))
    if isinstance(R, Mapping) or _are_names(labels):
        places = _places(solution)
        for label in labels:
            if label not in places:
                raise unknown_name("term", label, list(places))
        units = np.equal.outer([places[label] for label in labels], np.arange(len(terms)))
        R = _finite([R[label] for label in labels], "R").T @ units
    elif not (hasattr(R, "shape") and np.ndim(R) == 2) and _are_names(R := as_tuple(R)):
        return _named(solution, R)
    weights = np.atleast_2d(_finite(R, "R"))
    if weights.ndim != 2 or weights.shape[1] != len(terms) or not weights.size:
        raise ValueError(
            f"R has shape {weights.shape}, but needs a row for each restriction and a column for each "
            f"of the {len(terms)} terms: {listing(terms)}"
        )
    return [Restriction("", row) for row in weights]


def _named(solution: Solution, texts: Sequence[str]) -> list[Restriction]:
    """Each text is a term, a factor that stands for its levels, or else equations."""
    groups = {name: [j] for j, name in enumerate(solution.terms)}
    start, kept = int(solution.intercept), solution.kept
    for name, columns in solution.coding.items():
        positions = list(range(start, start := start + len(columns)))
        groups[name] = [j for j in positions if kept[j]] or positions
    rows, seen, places = [], set[int](), _places(solution)
    for text in texts:
        if text not in groups:
            rows += read_equations(text, places, len(kept))
            continue
        rows += [Restriction("", np.eye(1, len(kept), j)[0]) for j in groups[text] if j not in seen]
        seen.update(groups[text])
    if not rows:
        raise ValueError(f"{listing(texts)} has no level to compare with the baseline")
    return rows


def _places(solution: Solution) -> dict[str, int]:
    """Of each term; and one past the last for the cells that the model leaves out as baselines."""
    design, terms = solution.design, solution.terms
    products, baselines = set(map(design.variables, solution.predictors)), design.baselines.items()
    places = {
        design.names[j]: len(terms)
        for j, key in enumerate(design.keys)
        if not baselines.isdisjoint(key) and design.variables(j) in products
    }
    # The formula's parser puts spaces round operators, where its user may have typed none.
    tight = {name.replace(" ", ""): j for j, name in enumerate(terms) if name in solution.spec.computed}
    return tight | places | {name: j for j, name in enumerate(terms)}


def _spelled(terms: Sequence[str], weights: Floats) -> str:
    used = np.flatnonzero(weights).tolist()
    pieces = (
        f"{'-' if weights[j] < 0 else '+'} {f'{abs(weights[j]):g}*' * bool(abs(weights[j]) != 1)}{terms[j]}"
        for j in used[:SPELLED_TERMS]
    )
    return " ".join(pieces).removeprefix("+ ") + " ..." * (len(used) > SPELLED_TERMS) or "R"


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
