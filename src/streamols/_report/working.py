"""The tables of a solution that is worked by hand."""

from __future__ import annotations

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution
from streamols._report.document import Part
from streamols._report.table import Table

MAX_ROWS = 50
DIGITS = 12


class UsedRows(NamedTuple):
    x: Floats
    """Meaningful only for a line."""
    y: Floats
    weights: Floats
    fitted: Floats


class NewRows(NamedTuple):
    x: Floats
    fitted: Floats


def is_line(solution: Solution) -> bool:
    """Whether there is one predictor, and that a number."""
    return len(solution.predictors) == 1 and solution.predictors[0] < len(solution.design.dense)


def working_table(solution: Solution, rows: UsedRows) -> Table:
    x, y, w, _ = rows
    sums = solution.sums
    with np.errstate(over="ignore", invalid="ignore"):
        products = {"x": w * x, "y": w * y, "x²": w * x * x, "xy": w * x * y}
    totals = sums.x[0], sums.y, sums.xx[0, 0], sums.xy[0]
    columns = {name: np.append(v, total) for (name, v), total in zip(products.items(), totals, strict=True)}
    if solution.is_weighted:
        given = {"x": np.append(x, nan), "y": np.append(y, nan), "w": np.append(w, sums.n)}
        columns = given | {f"w{name}": values for name, values in columns.items()}
    labels = [""] * len(x) + ["Total"]
    return Table({"": labels, **columns}, "The working table", missing="", digits=DIGITS, max_rows=None)


def actual_and_predicted(solution: Solution, rows: UsedRows | None, new: NewRows | None) -> Iterator[Part]:
    """The rows that were fitted, and then the new ones."""
    x, y, _, fitted = rows or UsedRows(*np.empty((4, 0)))
    new = new or NewRows(*np.empty((2, 0)))
    blank = np.full(len(new.fitted), nan)
    residuals = y - fitted if solution.norms[1] else np.zeros(len(y))
    columns = {
        "": ["Data"] * len(y) + ["New"] * len(blank),
        **({"x": np.append(x, new.x)} if is_line(solution) else {}),
        **({"Actual y": np.append(y, blank)} if rows else {}),
        "fitted": np.append(fitted, new.fitted),
        **({"residual": np.append(residuals, blank)} if rows else {}),
    }
    if len(y) or len(blank):
        title = "Actual and predicted values" if rows else "Predicted values"
        yield Table(columns, title, headers={"fitted": "Predicted y"}, missing="", max_rows=2 * MAX_ROWS)
