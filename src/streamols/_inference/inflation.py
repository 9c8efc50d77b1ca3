"""How far the predictors inflate each other's variances, apart from what their coding does.

A variable and its square are collinear by construction, as are an interaction and its parts, or the levels of
a factor with a small baseline. So interactions are left out, and a variable's columns are judged together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._inference.curvature import Square
from streamols._inference.solution import Solution


class Inflation(NamedTuple):
    name: str
    vif: float
    """Of several columns, the largest of any combination of them."""


def inflations(solution: Solution, squares: Mapping[int, Square]) -> list[Inflation]:
    """The largest first."""
    columns = main_effects(solution, solution.kept_columns)
    if len(columns) < 2:
        return []
    fit = _core.solve(solution.within, columns, solution.responses, True)
    root, inverse = fit.root(), fit.inverse_root() * fit.column_norms()[:-1, None]
    names, aliased = _names(solution, columns, squares), set(fit.aliased)
    groups: dict[str, list[int]] = {}
    for j, column in enumerate(columns):
        if j not in aliased:
            groups.setdefault(names[column], []).append(j)
    found = []
    for name, own in groups.items():
        # This product projects on the group along the others, so its norm is 1 / sin of the angle between
        # them.
        projector = np.linalg.qr(root[:, own], "r") @ inverse[own]
        found.append(Inflation(name, max(float(np.linalg.norm(projector, 2)) ** 2, 1.0)))
    return sorted(found, key=lambda inflation: -inflation.vif) if len(found) > 1 else []


def main_effects(solution: Solution, columns: Sequence[int]) -> list[int]:
    return [column for column in columns if len(solution.design.keys[column]) == 1]


def _names(solution: Solution, columns: Sequence[int], squares: Mapping[int, Square]) -> dict[int, str]:
    """Of the variable that each column is made from."""
    names = {}
    for column in columns:
        sources = solution.spec.columns(variables := solution.design.variables(column))
        names[column] = sources[0] if len(sources) == 1 else variables[0]
    for column, square in squares.items():
        if column in names and len(others := {*square.spanned_by} - {column}) == 1:
            names[others.pop()] = names[column]
    return names
