"""The mean and the spread of the fitted values, from the sums alone."""

from __future__ import annotations

from math import hypot, nan, sqrt

from streamols import _core
from streamols._inference.arithmetic import length
from streamols._inference.solution import Solution
from streamols._inference.wide import surveyed

_FLAT = 1e-12  # of the response's spread


def fitted_mean_and_std(solution: Solution) -> tuple[float, float]:
    """Both are weighted. The deviation is NaN where the fitted values are all equal."""
    basis, slopes, norm = surveyed(solution).basis, solution.slopes[0], solution.norms[0]
    if solution.stages or not basis.intercept:
        centred = _core.solve(solution.within, solution.predictors, solution.responses, True)
        norm = length(centred.root() @ (centred.column_norms()[:-1] * slopes))
    if solution.absorption:  # the factors' part is orthogonal to that of the terms
        total, within = (m.norms()[solution.responses[0]] for m in (solution.observed, solution.within))
        norm = hypot(norm, sqrt(max(total - within, 0.0)) * sqrt(total + within))
    mean = (
        basis.centre if basis.intercept else float(solution.observed.means()[[*solution.predictors]] @ slopes)
    )
    std = norm * sqrt(basis.weight_scale / (basis.nobs - 1)) if basis.nobs > 1 else nan
    return mean, std if std > _FLAT * basis.unit else nan
