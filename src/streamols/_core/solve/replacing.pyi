from collections.abc import Iterable

from streamols._core.moments.moments import Moments
from streamols._core.solve.replacement import Replacement

def replaced(moments: Moments, replacements: Iterable[Replacement]) -> Moments:
    """Each takes effect in turn. The sums for Durbin-Watson stay as they are."""
