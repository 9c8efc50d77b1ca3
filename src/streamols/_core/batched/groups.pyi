from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows

def sum_groups(
    rows: Rows,
    codes: NDArray[Any],
    least: int,
    n_groups: int,
    allow_missing: bool,
    n_threads: int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A record for each group, and each column's roundoff.

    A row's group is its code less `least`. It has none if that is masked or out of range.
    """
