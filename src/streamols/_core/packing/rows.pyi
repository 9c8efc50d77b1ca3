from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

class BadCell(ValueError):
    row: int
    column: int
    problem: Literal["infinite", "missing", "negative"]

class Rows:
    """The columns of some 1-D or 2-D arrays, perhaps masked, and then each factor's indicators.

    Dates count as days. A factor is its codes (negative where missing), its number of levels, and the
    dense column that stands in place of 1, or -1.
    """

    def __init__(
        self,
        arrays: Sequence[NDArray[Any]],
        weights: NDArray[Any] | None = None,
        factors: Sequence[tuple[NDArray[np.int32], int, int]] = (),
    ) -> None: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def width(self) -> int: ...
