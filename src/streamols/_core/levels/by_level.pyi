from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]
_Counts = NDArray[np.int64]

def aligned_zeros(*shape: int) -> _Floats:
    """That start at a cache line."""

def new_records(*shape: int) -> _Floats:
    """Zeros, with a last axis for the record, which lies within one cache line."""

def add_rows(
    rows: Rows, quad: int, origin: _Floats, factors: Sequence[tuple[_Codes, _Floats, _Counts | None]]
) -> None:
    """Add w·(x − origin) of four columns to the records of each row's levels, and perhaps count the rows.

    A row with a negative code adds nothing.
    """

def add_weights(codes: _Codes, weights: _Floats, out: _Floats) -> None:
    """`out[codes] += weights`, which may lack their low parts."""

def add_records(codes: _Codes | None, records: _Floats, out: _Floats) -> None:
    """`out[codes] += records`; without codes, to the first of them."""

def add_to_all(record: _Floats, out: _Floats) -> None: ...
def move_origin(
    records: _Floats, counts: _Counts, weights: _Floats | None, old: _Floats, new: _Floats
) -> None: ...
def find_means(records: _Floats, counts: _Counts, weights: _Floats | None, out: _Floats) -> None: ...
def add_products(
    left: _Floats, left_units: _Floats, right: _Floats, right_units: _Floats, out: _Floats
) -> None:
    """Add leftᵀ·right, in units that are powers of two, to a record for each column of `left`."""

def combine(table: _Floats, slopes: _Floats) -> _Floats:
    """For each level, the sum of its columns times `slopes`, which are part × column."""
