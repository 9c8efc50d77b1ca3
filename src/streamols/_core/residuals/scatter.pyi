import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.residuals.findings import Findings
from streamols._core.rows.rows import Rows

class Axes:
    """What a plot shows of each row."""

class Response(Axes):
    def __init__(self, by_predictor: bool) -> None:
        """Against the first predictor, or against the fitted value."""

class Partial(Axes):
    def __init__(self, basis: Basis, direction: NDArray[np.float64], slope: float) -> None:
        """y = residual + slope · x against x = direction · v, in the user's units."""

def scatter(
    data: Rows, basis: Basis, axes: Axes, n_worst: int, n_points: int, start: int, stop: int
) -> Findings: ...
