import numpy as np
from numpy.typing import NDArray

from streamols._core.moments.moments import Moments

_Floats = NDArray[np.float64]

def units_of(moments: Moments) -> _Floats:
    """A power of two near each column's length, padded to whole quads."""

def within(moments: Moments, origin: _Floats, products: _Floats) -> Moments:
    """The same means, with the cross products about `origin` less `products`."""

def without_rows(
    moments: Moments,
    origin: _Floats,
    products: _Floats,
    totals: _Floats,
    weight: _Floats,
    n_rows: int,
    log_weight: float,
) -> Moments:
    """Less some rows, given by their sums about `origin`. `totals` is quad × 1 × record."""

def means_about(moments: Moments, origin: _Floats) -> _Floats:
    """Part × column."""

def with_means(moments: Moments, source: Moments | None) -> Moments:
    """The same centred sums, with the rows and the means of `source`, or about means of zero."""
