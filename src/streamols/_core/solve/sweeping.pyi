from streamols._core.solve.tableau import Candidates

class Sweep:
    """A model that starts empty."""

    rank: int  # without the intercept

    def __init__(self, candidates: Candidates) -> None: ...
    def enter(self, term: int) -> None: ...
    def remove(self, term: int) -> None: ...
    def trial(self, term: int) -> tuple[int, float, float, float]:
        """What a term, in the model or not, adds to the model's other terms. Nothing changes.

        Returns the rank that it adds; the root of the R² that it adds, with its coefficient's sign; the
        root of 1 − R² with it; and its own 1 − R² on the others, if it has one column.
        """
