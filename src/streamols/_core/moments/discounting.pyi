from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows

def summarise_discounted(
    rows: Rows,
    half_life: float,
    allow_missing: bool = False,
    n_threads: int | None = None,
    earlier: Moments | None = None,
    exact: bool = False,
) -> Moments:
    """As `summarise`, with each weight halved for every `half_life` selected rows that follow its own."""

def effective(moments: Moments, frequency: bool) -> tuple[Moments, float]:
    """With the discounts d scaled to add up to (Σd)²/Σd², and that number of observations.

    With `frequency`, a row stands in those sums as often as its own weight says.
    """
