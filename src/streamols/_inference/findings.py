"""The partial state of a pass over the residuals, and how two of them join."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamols._core.residuals import survey
from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import FEW_ROWS, N_WORST

KEY, ROW, COUNT, VALUES = range(4)
"""The columns of a record: what it is ranked by, its row, its count, and then its measures."""
_NONE = np.zeros(0)


class Findings(NamedTuple):
    """In the units of a `Basis`. Records number their rows from the start of these findings."""

    n_input_rows: int
    totals: Floats
    grids: tuple[Floats, ...]
    outliers: Floats
    points: Floats
    influential: Floats = np.zeros((0, VALUES))
    ends: tuple[float, ...] = ()
    """The first and the last standardized residual."""
    response_values: frozenset[float] = frozenset()
    """A few distinct ones."""
    seams: float = 0.0
    """The squared steps of the standardized residual between the parts that were joined."""
    least: Floats = _NONE
    greatest: Floats = _NONE
    statistics: Floats = _NONE
    """For each measure: the count, and the sum and the squares about its typical value."""
    powers: Floats = _NONE
    power_sums: Floats = _NONE
    """Of v times the square and the cube of the fitted value, with the weights."""
    square_sums: Floats = _NONE
    """Of v times the squared standardized residual, without precision weights."""
    gram: Floats = _NONE
    """Of v without the weights, if they are precision weights."""
    histogram: Floats = _NONE


_SUMS = ("totals", "statistics", "powers", "power_sums", "square_sums", "gram", "histogram")


def merge(earlier: Findings, later: Findings) -> Findings:
    def joined(name: str) -> Floats:
        records = np.concatenate((getattr(earlier, name), getattr(later, name)))
        records[len(getattr(earlier, name)) :, ROW] += earlier.n_input_rows
        return records

    ends = earlier.ends + later.ends
    with np.errstate(all="ignore"):  # data other than the fitted may overflow; it is refused later
        sums = {name: getattr(earlier, name) + getattr(later, name) for name in _SUMS}
    step = ends[2] - ends[1] if len(ends) == 4 else 0.0
    return Findings(
        n_input_rows=earlier.n_input_rows + later.n_input_rows,
        grids=tuple(map(survey.merge_grids, earlier.grids, later.grids)),
        outliers=worst_first(joined("outliers")),
        points=earlier.points if len(earlier.points) > FEW_ROWS else joined("points"),
        influential=worst_first(joined("influential")),
        ends=ends[:1] + ends[-1:],
        response_values=frozenset(sorted(earlier.response_values | later.response_values)[:8]),
        seams=earlier.seams + later.seams + step * step,
        least=np.minimum(earlier.least, later.least),
        greatest=np.maximum(earlier.greatest, later.greatest),
        **sums,
    )


def worst_first(records: Floats) -> Floats:
    return records[np.lexsort((records[:, ROW], -records[:, KEY]))[:N_WORST]]
