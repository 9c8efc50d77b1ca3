import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.residuals.survey import Findings
from streamols._core.rows.rows import Rows

def scatter(
    data: Rows,
    basis: Basis,
    direction: NDArray[np.float64],
    slope: float,
    n_worst: int,
    n_points: int,
    start: int,
    stop: int,
) -> Findings:
    """Of y = residual + slope · x against x = direction · v, in the user's units."""
