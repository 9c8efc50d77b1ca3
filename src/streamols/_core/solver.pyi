from collections.abc import Sequence

from .fit import Fit
from .moments import Moments

def solve(
    moments: Moments,
    predictors: Sequence[int],
    responses: Sequence[int],
    intercept: bool = True,
    tolerance: float = 0.0,
    ridge: float = 0.0,
) -> Fit:
    """Regress some columns on others. A predictor that depends on earlier ones is aliased."""
