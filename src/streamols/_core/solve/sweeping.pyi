from collections.abc import Sequence

from streamols._core.moments.moments import Moments

class Sweep:
    """A model that starts empty. Each term is some columns of the moments, and they may overlap."""

    rank: int  # without the intercept

    def __init__(
        self,
        moments: Moments,
        terms: Sequence[Sequence[int]],
        response: int,
        intercept: bool,
        tolerance: float,
    ) -> None: ...
    def enter(self, term: int) -> None: ...
    def remove(self, term: int) -> None: ...
    def trial(self, term: int) -> tuple[int, float, float, float]:
        """What a term, in the model or not, adds to the model's other terms. Nothing changes.

        Returns the rank that it adds; the root of the R² that it adds, with its coefficient's sign; the
        root of 1 − R² with it; and its own 1 − R² on the others, if it has one column.
        """
