from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.rows import Rows

_Floats = NDArray[np.float64]

def survey(data: Rows, basis: Any, n_worst: int, n_points: int, start: int, stop: int) -> dict[str, Any]:
    """The fields of a `Findings`. It keeps up to `n_points` rows, or with 0 counts them in grids."""

def scatter(
    data: Rows, basis: Any, by_predictor: bool, n_worst: int, n_points: int, start: int, stop: int
) -> dict[str, Any]:
    """Some fields of a `Findings`, for the response against the first predictor or the fitted value."""

def merge_grids(first: _Floats, second: _Floats) -> _Floats: ...
def read_grid(counts: _Floats) -> tuple[_Floats, _Floats, _Floats] | None:
    """The edges along x and y, and the counts. None if there are no points."""

def read_histogram(counts: _Floats) -> tuple[_Floats, _Floats]:
    """The edges and the counts, in rising order."""
