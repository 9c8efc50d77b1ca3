"""From a result and its data to the worked solution."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamols._api.new_points import as_points
from streamols._api.row_tables import intervals
from streamols._data.opening import Data
from streamols._inference.solution import Solution
from streamols._passes.few_rows import Listing
from streamols._passes.prediction import TermValues
from streamols._passes.running import run
from streamols._report.document import Document
from streamols._report.explanation import explain
from streamols._report.working import DIGITS, MAX_ROWS, NewRows, UsedRows, is_line


def explain_with(
    solution: Solution, data: Data | None, predict_at: Any = None, digits: int | None = None
) -> Document:
    """The data is read only if the fit has few enough rows to list."""
    rows = new = None
    if predict_at is not None:
        points = as_points(solution, predict_at)
        table = intervals(solution, points, 0.05, "raise", (), None)
        assert table is not None
        x = run(TermValues(solution), points) if is_line(solution) else np.full(len(table), np.nan)
        new = NewRows(np.asarray(x, float), table["fitted"])
    can_list = solution.spec.gap_rule != "pairwise" and not (
        solution.spec.absorbed or solution.spec.options.half_life
    )
    if data is not None and can_list and solution.moments.n_rows <= MAX_ROWS:
        rows = UsedRows(*run(Listing(solution), data))
    return explain(solution, rows, new, digits or DIGITS)
