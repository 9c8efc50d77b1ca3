"""What the second passes share: the fitted model, and its rows a segment at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from streamols._core import Rows
from streamols._core.threads import cut, fold
from streamols._inference.basis import Basis
from streamols._inference.regression import Regression
from streamols._input.design import Design
from streamols._input.encoding import Encoded
from streamols._input.sources import Chunk

Part = TypeVar("Part")


class Fitted(NamedTuple):
    design: Design
    basis: Basis
    n_threads: int | None

    @classmethod
    def of(cls, design: Design, regression: Regression, n_threads: int | None) -> Fitted:
        keys = design.keys
        indicators = frozenset(
            j for j in regression.predictors if keys[j] and all(level is not None for _, level in keys[j])
        )
        return cls(design, Basis(regression, indicators), n_threads)

    def encode(self, chunk: Chunk) -> Encoded:
        """With all the columns of the moments, so that the same rows are dropped as in fitting."""
        return Encoded(chunk, self.design, fixed=True, drop_unseen=True)

    def fold(
        self,
        rows: Rows,
        task: Callable[[int, int], Part],
        join: Callable[[Part, Part], Part],
        min_rows: int = 1,
    ) -> Part:
        """Run a kernel on segments of the rows. `min_rows` make up for the cost of a part and its join."""
        width = self.basis.n_numbers + 2
        cycles_per_row = width * (width / 8 + 2) + 8 * len(self.design.crossed) * width
        return fold(task, join, cut(rows.n_rows, cycles_per_row, max(min_rows, 1)), self.n_threads)
