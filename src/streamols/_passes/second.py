"""What the passes over the fitted rows share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from streamols._core import Rows
from streamols._core.threads import cut, fold
from streamols._data.batch import Name
from streamols._data.opening import Data
from streamols._data.source import Part
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection, select
from streamols._passes.prediction import substituted
from streamols._passes.running import Pass, Total

Segment = TypeVar("Segment")


class SecondPass(Pass[Part, Total]):
    """It reads all the columns of the moments, so that the same rows are dropped as in fitting."""

    unseen = "nan"  # such a level occurred only in dropped rows
    keep: Sequence[str] = ()

    def __init__(self, solution: Solution) -> None:
        if solution.spec.gap_rule == "pairwise":
            raise ValueError(
                "a fit with missing='pairwise' is of correlations, not of one set of rows, so it has no "
                "residuals to examine, plot or resample, nor robust errors: use missing='drop' or 'mean'"
            )
        if solution.spec.options.half_life:
            raise ValueError(
                "a fit with half_life has no second pass, since a row's weight depends on the whole stream: "
                "to examine, plot or resample rows, or for robust errors, give regress the discounts as "
                "weights"
            )
        self.solution, self.design = solution, solution.design

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        return select(self.design, data, self.design.spec, self.solution.response, self.keys, keep=self.keep)

    def prepared(self, encoded: Encoded) -> Encoded:
        if not self.design.spec.absorbed:
            return substituted(encoded, self.solution)
        return encoded._replace(
            rows=encoded.rows.with_keys(self.solution.summary.tallied.find(encoded.batch, self.design.spec))
        )


class Together(SecondPass[list[Any], list[Total]]):
    """Several passes over the same rows, which are read once."""

    def __init__(self, passes: Sequence[SecondPass[Any, Total]]) -> None:
        super().__init__(passes[0].solution)
        self._passes, self.needs_order = passes, max(task.needs_order for task in passes)

    def on_batch(self, encoded: Encoded) -> list[Any]:
        return [task.on_batch(encoded) for task in self._passes]

    def add(self, so_far: list[Any] | None, encoded: Encoded) -> list[Any]:
        return [task.add(so_far and so_far[number], encoded) for number, task in enumerate(self._passes)]

    def close(self, so_far: list[Any]) -> list[Any]:
        return [task.close(own) for task, own in zip(self._passes, so_far, strict=True)]

    def merge(self, earlier: list[Any], later: list[Any]) -> list[Any]:
        return [task.merge(*parts) for task, *parts in zip(self._passes, earlier, later, strict=True)]

    def finish(self, whole: list[Any]) -> list[Total]:
        return [task.finish(part) for task, part in zip(self._passes, whole, strict=True)]


def in_segments(
    solution: Solution,
    rows: Rows,
    kernel: Callable[[int, int], Segment],
    join: Callable[[Segment, Segment], Segment],
    min_rows: int = 1,
) -> Segment:
    """Run a kernel on several threads. `min_rows` make up for the cost of a segment's join."""
    if rows.n_rows <= 256:
        return kernel(0, rows.n_rows)
    width = solution.basis.n_numbers + 2
    cycles_per_row = width * (width / 8 + 2 + 2 * len(solution.design.crossed))
    return fold(
        kernel, join, cut(rows.n_rows, cycles_per_row, max(min_rows, 1)), solution.spec.options.n_threads
    )
