"""The pass for partial regression plots."""

from __future__ import annotations

from math import sqrt

from streamols._core.residuals import scatter
from streamols._inference.solution import Solution
from streamols._passes.diagnosis import Scattering


class PartialScattering(Scattering):
    """What the other terms leave of the response, against what they leave of the predictor at `position`."""

    def __init__(self, solution: Solution, position: int) -> None:
        super().__init__(solution, checks_response=True)
        basis, term = solution.basis, solution.intercept + position
        spread = 1 / solution.fit.error_factors()[term] / sqrt(basis.weight)
        self._direction = basis.loadings[:, basis.intercept + position] * spread
        self._predictor, self.slope = solution.predictor_names[position], float(solution.params[term])

    def _axes(self) -> scatter.Axes:
        return scatter.Partial(self.solution.basis, self._direction, self.slope)
