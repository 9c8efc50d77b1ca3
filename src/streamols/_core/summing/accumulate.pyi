from streamols._core.packing.rows import Rows
from streamols._core.summing.moments import Moments

def summarise(
    rows: Rows, allow_missing: bool = False, serial: bool = False, n_threads: int | None = None
) -> Moments:
    """The moments of some rows. Raises `BadCell`."""

def merge(earlier: Moments, later: Moments) -> Moments: ...
def summarise_arrays(
    X: object,
    y: object,
    weights: object,
    max_width: int,
    allow_missing: bool,
    serial: bool,
    n_threads: int | None,
) -> Moments | None:
    """`summarise` for [X y]. None unless these are plain arrays of usable numbers."""

def add_arrays(
    earlier: Moments, n_responses: int, X: object, y: object, weights: object, allow_missing: bool
) -> Moments | None:
    """`summarise_arrays` and `merge` in one call. None unless the chunk matches and is small."""
