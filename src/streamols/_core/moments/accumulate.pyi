from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows

def summarise(
    rows: Rows,
    allow_missing: bool = False,
    serial: bool = False,
    n_threads: int | None = None,
    earlier: Moments | None = None,
    exact: bool = False,
) -> Moments:
    """The moments of some rows, merged with those of any `earlier` ones. Raises `BadCell`.

    `exact` rules out the fast tile, for sums of which a later step will cancel an unknown share.
    """

def merge(earlier: Moments, later: Moments) -> Moments: ...
