import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis

MEASURES: tuple[str, ...]
INFLUENCE: tuple[str, ...]  # the first of them

def units_of(basis: Basis) -> NDArray[np.float64]:
    """For each measure: the scale and the offset that bring it to the user's units, and its typical value."""
