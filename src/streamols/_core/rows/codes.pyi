from typing import Any

import numpy as np
from numpy.typing import NDArray

class Recoded:
    """Codes that `Rows` translates as it reads them. One that `places` lacks is missing."""

    stored: NDArray[np.integer[Any]]
    places: NDArray[np.int32]

    def __init__(self, stored: NDArray[np.integer[Any]], places: NDArray[np.int32]) -> None: ...
    def __getitem__(self, rows: slice | NDArray[Any]) -> NDArray[np.int32]:
        """These rows' translated codes."""

def first_rows(codes: NDArray[np.integer[Any]], n_values: int) -> NDArray[np.int64]:
    """Where each code from 0 on first occurs, or -1. It stops when it has met them all."""

def narrowed(
    values: NDArray[np.integer[Any]], n_threads: int | None
) -> tuple[NDArray[np.signedinteger[Any]], NDArray[np.integer[Any]]] | None:
    """Whole numbers, at least one, as 8-bit or 16-bit codes into their range; and that. None if too wide."""
