from collections.abc import Sequence

from streamols._core.levels.absorbing import Absorption
from streamols._core.solve.replacement import Replacement

class Derivation:
    """From the data's rows to those that a fit's moments are of."""

    n_absorbed: int  # the parameters that the factors add to an intercept
    has_leverage: bool

    def __init__(
        self, absorption: Absorption | None, n_absorbed: int, replacements: Sequence[Replacement]
    ) -> None: ...
