from collections.abc import Sequence

from streamols._core.moments.moments import Moments
from streamols._core.solve.fit import Fit

def solve(
    moments: Moments,
    predictors: Sequence[int],
    responses: Sequence[int],
    intercept: bool = True,
    tolerance: float = 0.0,
    ridge: float = 0.0,
    slopes_only: bool = False,
    n_threads: int | None = 1,
) -> Fit:
    """Regress some columns on others. A predictor that depends on earlier ones is aliased.

    With `slopes_only`, a wide fit may skip being `factorised`.
    """
