"""Notes on predictions that the data cannot vouch for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from streamols._api.new_points import as_points
from streamols._data.labels import spell
from streamols._inference.solution import Solution
from streamols._passes.extrapolation import far_points
from streamols._report.formatting import number


def extrapolation_notes(solution: Solution, points: Mapping[str, Sequence[Any]]) -> list[str]:
    """A sentence for each value to predict at that lies far outside the data. It needs only the sums."""
    return [
        f"{_named(points, row)} lies far outside the data: there {term} is {number(abs(distance), 2)} "
        f"standard deviations {'above' if distance > 0 else 'below'} its mean, and the model may not hold"
        for row, term, distance in far_points(solution, as_points(solution, points))
    ]


def _named(points: Mapping[str, Sequence[Any]], row: int) -> str:
    return ", ".join(f"{column} = {spell(values[row])}" for column, values in points.items())
