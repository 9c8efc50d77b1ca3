from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.intp]

def arrange(groups: NDArray[np.int32], n_groups: int) -> tuple[_Indices, _Indices | None, _Indices | None]:
    """Put rows group by group, in their order. As such they are called items.

    Returns where each group's items start, and then their count; each item's row; and each row's item. The
    last two are None if no row has to move.
    """

class Windows:
    """A window for each of `count` items.

    Args:
        n_rows: The most items in a window.
        n_early: How many windows at the start of each group are not fitted.
        bounds, order: As `arrange` gives them.
        times: Of the items, as int64 or float64. They must not fall within a group.
        length: A window holds only times after its own less this.
        half_life: 0 for none. It counts items, unless `ages_in_time`.
    """

    def __init__(
        self,
        count: int,
        n_rows: int | None = None,
        n_early: int = 0,
        bounds: _Indices | None = None,
        order: _Indices | None = None,
        times: NDArray[Any] | None = None,
        length: Fraction | None = None,
        half_life: float = 0.0,
        ages_in_time: bool = False,
        n_threads: int | None = None,
    ) -> None: ...
