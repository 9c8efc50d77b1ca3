from collections.abc import Sequence

from streamols._core.moments.moments import Moments

class Candidates:
    """Terms to choose among. Each is some columns of the moments, and they may overlap.

    They serve one search, which may change them.
    """

    def __init__(
        self,
        moments: Moments,
        terms: Sequence[Sequence[int]],
        response: int,
        intercept: bool,
        tolerance: float,
    ) -> None: ...
