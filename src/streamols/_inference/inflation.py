"""How far the predictors inflate each other's variances, apart from what their coding does.

A variable and its square are collinear by construction, as are an interaction and its parts, or the levels of
a factor with a small baseline. So interactions are left out, and a variable's columns are judged together.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._inference.arithmetic import Floats
from streamols._inference.curvature import Square
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution


class Inflation(NamedTuple):
    name: str
    vif: float
    """Of several columns, the largest of any combination of them."""


def inflations(solution: Solution, squares: Mapping[int, Square]) -> list[Inflation]:
    """The largest first. A wide factor is taken out of the other columns, and is judged by what that took."""
    wide = solution if isinstance(solution, WideSolution) else None
    solution = wide.inner if wide else solution
    columns = main_effects(solution, solution.kept_columns)
    if len(columns) + bool(wide) < 2:
        return []
    centred = bool(solution.spec.intercept or solution.design.factors or solution.absorption)
    fit = _core.solve(solution.within, columns, solution.responses, centred)
    whole = _core.solve(wide.state.others, columns, solution.responses, True) if wide else fit
    root, inverse = whole.root(), fit.inverse_root() * whole.column_norms()[:-1, None]
    names, aliased = _names(solution, columns, squares), set(fit.aliased)
    groups: dict[str, list[int]] = {}
    for j, column in enumerate(columns):
        if j not in aliased:
            groups.setdefault(names[column], []).append(j)
    found = [_inflation(name, root[:, own], inverse[own]) for name, own in groups.items()]
    if wide:
        found.append(_inflation(wide.name, root, inverse))
    return sorted(found, key=lambda inflation: -inflation.vif) if len(found) > 1 else []


def _inflation(name: str, root: Floats, inverse: Floats) -> Inflation:
    """The product projects on the group along the others, so its norm is 1 / sin of the angle between
    them."""
    return Inflation(name, max(float(np.linalg.norm(np.linalg.qr(root, "r") @ inverse, 2)) ** 2, 1.0))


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
