"""Notes on predictions that the data cannot vouch for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from streamols._api.new_points import as_points
from streamols._data.labels import spell
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.extrapolation import Far, FarRows
from streamols._passes.running import run
from streamols._report.formatting import number


def extrapolation_notes(solution: Solution, points: Mapping[str, Sequence[Any]]) -> list[str]:
    """A sentence for each value to predict at that lies far outside the data. It needs only the sums."""
    return [
        _note(_named(points, row), term, distance)
        for row, term, distance in run(FarRows(solution), as_points(solution, points))
    ]


class Watch:
    """Counts such rows among the batches that another pass predicts."""

    def __init__(self, solution: Solution) -> None:
        self._task, self._count = FarRows(solution), 0
        self._farthest: Far | None = None

    def __call__(self, encoded: Encoded) -> None:
        far = self._task.on_batch(encoded)
        self._count += len(far)
        self._farthest = max(filter(None, [self._farthest, *far]), key=lambda f: abs(f[2]), default=None)

    def notes(self) -> list[str]:
        if self._farthest is None:
            return []
        row, term, distance = self._farthest
        among = f", the farthest of {self._count:,} such rows," * (self._count > 1)
        return [_note(f"row {row} to predict{among}", term, distance)]


def _note(subject: str, term: str, distance: float) -> str:
    return (
        f"{subject} lies far outside the data: there {term} is {number(abs(distance), 2)} "
        f"standard deviations {'above' if distance > 0 else 'below'} its mean, and the model may not hold"
    )


def _named(points: Mapping[str, Sequence[Any]], row: int) -> str:
    return ", ".join(f"{column} = {spell(values[row])}" for column, values in points.items())
