"""New values for a column, as moments and blocks of rows both take them."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.solve.fit import Fit


class Replacement(NamedTuple):
    """An affine function of the columns. The numbers have a leading axis for their high and low parts."""

    target: int
    columns: NDArray[np.intp]
    slopes: NDArray[np.float64]
    constant: NDArray[np.float64]

    @classmethod
    def by_fitted(cls, target: int, fit: Fit, response: int) -> Replacement:
        return cls(target, np.array(fit.predictors, np.intp), *fit.line(response))

    def of_only(self, columns: Collection[int]) -> Replacement:
        """Without the constant and the other columns."""
        kept = np.isin(self.columns, list(columns))
        return Replacement(self.target, self.columns[kept], self.slopes.compress(kept, axis=1), np.zeros(2))

    def taken_from_target(self) -> Replacement:
        slopes = np.hstack([-self.slopes, [[1.0], [0.0]]])
        return Replacement(self.target, np.append(self.columns, self.target), slopes, -self.constant)
