from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched.estimates import Estimates, Problem
from streamols._core.moments.moments import Moments

_Floats: TypeAlias = NDArray[np.float64]

def size_of(width: int) -> int:
    """The numbers in a record. All zeros make an empty one."""

def counts_of(records: _Floats) -> tuple[_Floats, _Floats]:
    """Each record's usable rows, and all of its rows."""

def merge_records(total: _Floats, places: NDArray[Any], records: _Floats) -> None:
    """Merge each record into its place in `total`. No two may have the same place."""

def take_columns(records: _Floats, columns: Sequence[int]) -> _Floats:
    """The records of some columns; -1 gives one of zeros."""

def moments_of(records: _Floats, place: int, roundoff: _Floats) -> Moments: ...
def fit_records(
    records: _Floats, order: NDArray[Any], problem: Problem, n_threads: int | None = None
) -> Estimates: ...
