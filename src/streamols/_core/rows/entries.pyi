from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.sparse import SparseMatrix

def inspect(matrix: SparseMatrix, start: int, stop: int) -> tuple[bool, bool, bool]:
    """Whether in these rows the indices are in bounds, the columns rise, and the values are finite."""

def unpack(matrix: SparseMatrix, positions: Sequence[int] | NDArray[np.intp]) -> NDArray[Any]:
    """Some distinct columns as a dense array, in their own dtype."""
