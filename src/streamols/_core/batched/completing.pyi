from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments

_Floats: TypeAlias = NDArray[np.float64]

class FlatPair(ValueError):
    """Its arguments are two columns. The first varies, but not in the rows that have both."""

def sizes_of(records: _Floats) -> tuple[_Floats, _Floats]:
    """Each pair's rows, and their weight."""

def extended_means(moments: Moments) -> NDArray[np.complex128]: ...
def substituted(counts: Moments, records: _Floats) -> Moments:
    """Of the rows with each missing cell at its column's mean."""

def pairwise(counts: Moments, records: _Floats, smallest: int, frequency: bool) -> Moments:
    """With each column's own mean and deviation, each pair's correlation, and the size of the `smallest`
    pair, which must have more than one case. Raises `FlatPair`.
    """

def count_possible(moments: Moments) -> int:
    """How many of the first columns have cross products that some rows could give."""
