import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.schur import Schur

class Preconditioner:
    def __init__(self, diagonal: NDArray[np.float64]) -> None:
        """Jacobi's, which eliminates nothing."""
    def apply(self, residual: NDArray[np.float64]) -> NDArray[np.float64]:
        """About S⁻¹ · residual, which is node × 4."""

def eliminate(schur: Schur, node_weights: NDArray[np.float64], limit: int, few_levels: int) -> Preconditioner:
    """Of all nodes that have at most `limit` neighbours when their turn comes.

    A factor of `few_levels`, beside one of many more, would be a neighbour of all. It is left to the steps,
    of which it costs at most two a level.
    """
