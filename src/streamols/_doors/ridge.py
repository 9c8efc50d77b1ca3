"""Ridge regression, from the same sums as least squares."""

from collections.abc import Mapping, Sequence
from numbers import Real
from sys import float_info
from typing import Any

from streamols._doors.streaming import StreamingRegressor


class Ridge(StreamingRegressor):
    """Minimizes Σ w·(y − c − x·b)² + alpha·‖b‖² exactly, in one pass. The intercept c is not penalized.

    The sums do not depend on `alpha`, so a new one needs no data:

    >>> import streamols as so
    >>> model = so.Ridge(alpha=2.0).partial_fit([[1], [2]], [3, 5]).partial_fit([[3]], [7])
    >>> model.coef_
    array([1.])
    >>> model.set_params(alpha=6.0).coef_
    array([0.5])

    Args:
        alpha: The penalty, one for all responses. Columns are not standardized, and a factor's levels
            shrink towards its baseline. 0 gives least squares.

    The other arguments are those of `LinearRegression`.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        missing: str = "raise",
        categorical: str | Sequence[str | int] = (),
        baseline: Mapping[str, Any] | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.baseline = baseline
        self.n_threads = n_threads

    def _penalty(self) -> float:
        alpha: Any = self.alpha
        penalty = alpha if type(alpha) in (float, int) else float(alpha) if isinstance(alpha, Real) else -1
        if not 0 <= penalty <= float_info.max:
            raise ValueError(f"alpha must be one finite number, at least 0, not {alpha!r}")
        return float(penalty)
