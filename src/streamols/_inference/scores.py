"""Sums over the rows' scores, from which robust errors follow. Each kind joins with the rows after it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamols._inference.arithmetic import Floats


class Squares(NamedTuple):
    """A plain sum over the rows."""

    totals: Floats
    meat: Floats

    def then(self, later: Squares) -> Squares:
        return Squares(self.totals + later.totals, self.meat + later.meat)


class Windows(NamedTuple):
    """The squares of every sum of `lags` + 1 consecutive scores, as if zeros came before and after them."""

    totals: Floats
    meat: Floats
    first: Floats
    last: Floats
    """Up to `lags` scores from each end."""
    lags: int

    def then(self, later: Windows) -> Windows:
        lags, meat = self.lags, self.meat + later.meat
        if len(self.last) and len(later.first):
            # A window over the seam holds k rows from before it and lags + 1 − k from after it.
            k = np.arange(lags)
            before = self.last[::-1].cumsum(axis=0).take(k, axis=0, mode="clip")
            after = later.first.cumsum(axis=0).take(k[::-1], axis=0, mode="clip")
            cross = before.T @ after
            meat[: len(cross), : len(cross)] += cross + cross.T
        first = np.concatenate((self.first, later.first))[:lags]
        last = np.concatenate((self.last, later.last))
        return Windows(self.totals + later.totals, meat, first, last[max(len(last) - lags, 0) :], lags)
