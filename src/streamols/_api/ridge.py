"""Ridge regression, from the same sums as least squares."""

from collections.abc import Mapping
from numbers import Real
from sys import float_info
from typing import Any

from streamols._api.streaming import StreamingRegressor
from streamols._model.options import Columns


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
            shrink towards its baseline. Absorbed factors are not penalized. 0 gives least squares.

    The other arguments are those of `LinearRegression`.
    """

    __module__ = "streamols"  # which is all that a pickle names

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        formula: str | None = None,
        where: str | None = None,
        absorb: Columns = (),
        fit_intercept: bool = True,
        missing: str = "raise",
        categorical: Columns = (),
        numeric: Columns = (),
        baseline: Mapping[str, Any] | None = None,
        unseen: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.alpha, self.formula, self.where, self.fit_intercept = alpha, formula, where, fit_intercept
        self.missing, self.categorical, self.numeric, self.baseline = missing, categorical, numeric, baseline
        self.absorb, self.unseen, self.n_threads = absorb, unseen, n_threads

    def _penalty(self) -> float:
        alpha: Any = self.alpha
        penalty = alpha if type(alpha) in (float, int) else float(alpha) if isinstance(alpha, Real) else -1
        if not 0 <= penalty <= float_info.max:
            raise ValueError(f"alpha must be one finite number, at least 0, not {alpha!r}")
        return float(penalty)
