"""What the second passes share: the fitted model, and its rows a chunk and a segment at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from streamols._core import BadCell, Rows
from streamols._core.threads import cut, fold
from streamols._data.chunks import WEIGHTS, Chunk, Selection
from streamols._data.design import Design
from streamols._data.encoding import Encoded
from streamols._data.errors import UnusableCell
from streamols._data.sources import Source
from streamols._inference.basis import Basis
from streamols._inference.regression import Regression
from streamols._passes import driver
from streamols._passes.prediction import is_numeric_array

Part = TypeVar("Part")


class Data(NamedTuple):
    """The rows of a second pass, as the user gave them."""

    data: Any
    y: Any = None
    weights: Any = None
    read_options: Any = None

    def source(self, **extras: Any) -> Source:
        return Source(self.data, self.y, self.weights, extras, self.read_options)


class Fitted(NamedTuple):
    design: Design
    basis: Basis
    n_threads: int | None

    @classmethod
    def of(cls, design: Design, regression: Regression, n_threads: int | None) -> Fitted:
        indicators = frozenset(
            j
            for j in (regression.predictors if design.factors else ())
            if all(level is not None for _, level in design.keys[j])
        )
        return cls(design, Basis(regression, indicators), n_threads)

    def select(self, source: Source) -> Selection:
        return source.select(self.design, target=self.design.names[self.basis.regression.response])

    def run(self, data: Data, task: Callable[[Rows], Part], merge: Callable[[Part, Part], Part]) -> Part:
        """As `driver.run`, for a task on rows."""
        for part in self.on_arrays(data, task):
            return part
        source = data.source()
        return driver.run(source, self.select(source), partial(self.on_chunk, task), merge)

    def each(self, data: Data, task: Callable[[Rows], Part]) -> Iterator[Part]:
        """The task's outcome for each chunk."""
        if parts := self.on_arrays(data, task):
            return iter(parts)
        source = data.source()
        return map(partial(self.on_chunk, task), driver.each_chunk(source, self.select(source)))

    def on_chunk(self, task: Callable[[Rows], Part], chunk: Chunk, suspect: str = WEIGHTS) -> Part:
        """The rows have all the columns of the moments, so the same ones are dropped as in fitting.

        An `UnusableCell` from the task is put down to the column `suspect`.
        """
        with Encoded(chunk, self.design, fixed=True, drop_unseen=True) as rows:
            try:
                return task(rows)
            except UnusableCell as error:
                raise chunk.fault(suspect, error.row, error.problem) from None

    def fold(
        self,
        rows: Rows,
        task: Callable[[int, int], Part],
        join: Callable[[Part, Part], Part],
        min_rows: int = 1,
    ) -> Part:
        """Run a kernel on segments of the rows. `min_rows` make up for the cost of a part and its join."""
        if rows.n_rows <= 256:
            return task(0, rows.n_rows)
        width = self.basis.n_numbers + 2
        cycles_per_row = width * (width / 8 + 2 + 2 * len(self.design.crossed))
        return fold(task, join, cut(rows.n_rows, cycles_per_row, max(min_rows, 1)), self.n_threads)

    def on_arrays(self, data: Data, task: Callable[[Rows], Part]) -> list[Part]:
        """A short cut for plain arrays of numbers. It leaves all else, errors included, to a `Source`."""
        X, y, weights, read_options = data
        recipe = self.design.recipe
        if not (self.design.is_plain and is_numeric_array(X) and is_numeric_array(y)) or read_options:
            return []
        if not (recipe.weights is None if weights is None else is_numeric_array(weights)):
            return []
        shapes = {y.shape, X.shape[:1], y.shape if weights is None else weights.shape}
        if len(shapes) == len(recipe.responses) == 1 and (X.shape[1:] or (1,)) == (len(recipe.terms),):
            try:
                return [task(Rows((X, y), weights))]
            except (BadCell, UnusableCell):
                pass
        return []
