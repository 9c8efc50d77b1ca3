from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.sparse import SparseMatrix

def inspect(matrix: SparseMatrix) -> tuple[bool, bool, bool]:
    """Whether the indices are in bounds, the columns rise, and the values are known to be finite."""

def unpack(matrix: SparseMatrix, positions: Sequence[int] | NDArray[np.intp]) -> NDArray[Any]:
    """Some distinct columns as a dense array, in their own dtype."""
