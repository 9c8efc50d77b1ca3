"""The pass that holds a series, since a level in its last row can change the terms of the first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamols._core import Rows
from streamols._core.batched import rolling
from streamols._core.batched.estimates import Estimates, Problem
from streamols._data.batch import WEIGHT, Mask
from streamols._inference.arithmetic import Floats
from streamols._inference.many import check_width
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.summary import Summary
from streamols._passes.fitting import Summing
from streamols._passes.running import Pass

MAX_TERMS = 500


class History(NamedTuple):
    """The selected rows, free of bad cells, each part with the design that lays it out."""

    summary: Summary
    parts: list[tuple[Design, Rows]]
    selected: list[Mask]

    def solve(
        self, window: int | None, columns: Sequence[int], pose: Callable[[Floats], Problem]
    ) -> Estimates:
        design = self.summary.design
        keys = [design.keys[column] for column in columns]
        series = rolling.Series(
            [(rows, [own.places.get(k, -1) for k in keys]) for own, rows in self.parts], len(keys)
        )
        return rolling.fit_windows(series, window, pose(series.roundoff()), design.spec.options.n_threads)

    def spread(self, estimates: Estimates) -> Estimates:
        """With a row for each row of the data. One that was not selected has no fit."""
        if not self.selected:
            return estimates
        selected = np.concatenate(self.selected)
        spread = Estimates.empty(len(selected), estimates.params.shape[1])
        for target, values in zip(spread, estimates, strict=True):
            target[~selected], target[selected] = 0 if target is spread.nobs else np.nan, values
        return spread


class Holding(Pass[History, History]):
    is_local, is_bound = True, False

    def __init__(self, design: Design, copies: bool) -> None:
        """A stream may fill the same buffer again, so its rows need `copies`."""
        self.design, self._copies = design, copies

    def on_batch(self, encoded: Encoded) -> History:
        check_width(encoded.design, MAX_TERMS, "rolling")
        summary, selected = Summing(self.design).on_batch(encoded), encoded.batch.selected
        if selected is None:
            return History(
                summary,
                [(encoded.design, rolling.copy_rows(encoded.rows) if self._copies else encoded.rows)],
                [],
            )
        weights = encoded.numbers[WEIGHT][selected] if WEIGHT in encoded.numbers else None
        cells = [(codes[selected], size, multiplier) for codes, size, multiplier in encoded.cells]
        rows = Rows([values[selected] for values in encoded.dense], weights, cells)
        return History(summary, [(encoded.design, rows)], [selected])

    def merge(self, earlier: History, later: History) -> History:
        summary = earlier.summary.merge(later.summary)
        check_width(summary.design, MAX_TERMS, "rolling")
        earlier.parts.extend(later.parts)
        earlier.selected.extend(later.selected)
        return earlier._replace(summary=summary)

    def finish(self, whole: History) -> History:
        return whole
