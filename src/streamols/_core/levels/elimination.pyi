import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.schur import Schur

class Preconditioner:
    def __init__(self, diagonal: NDArray[np.float64]) -> None:
        """Jacobi's, which eliminates nothing."""
    def apply(self, residual: NDArray[np.float64]) -> NDArray[np.float64]:
        """About S⁻¹ · residual, which is node × 4."""

def eliminate(schur: Schur, limit: int) -> Preconditioner:
    """Of all nodes that have at most `limit` neighbours when their turn comes."""
