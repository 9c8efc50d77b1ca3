import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.basis import Basis
from streamols._core.rows.rows import Rows

def count_entries(basis: Basis) -> int:
    """Of a row's vector: v without its spare slot, and then the residual."""

def count_products(basis: Basis) -> int:
    """Of the lower triangle of that vector's outer product, row by row, with padding at the end."""

def add_samples(
    data: Rows,
    basis: Basis,
    seed: int,
    first_row: int,
    sums: NDArray[np.float64],
    first_sample: int,
    stop_sample: int,
) -> NDArray[np.float64]:
    """Add all the rows to some samples of `sums`, which is samples × products. Returns the totals."""
