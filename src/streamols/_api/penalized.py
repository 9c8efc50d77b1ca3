"""Estimators with a penalty. The sums do not depend on it, so a new one needs no data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from sys import float_info
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._api.streaming import StreamingRegressor
from streamols._inference.arithmetic import Floats
from streamols._inference.penalty import Penalty
from streamols._inference.solution import problem_of
from streamols._model.options import Columns, check_flag

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ALPHAS = 10_000


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedRegressor(StreamingRegressor):
    formula: str | None = None
    where: str | None = None
    fit_intercept: bool = True
    positive: bool = False
    standardize: bool = False
    missing: str = "raise"
    categorical: Columns = ()
    numeric: Columns = ()
    baseline: Mapping[str, Any] | None = None
    unseen: str = "raise"
    n_threads: int | None = None

    def path(self, alphas: Any = None) -> tuple[Floats, Floats]:
        """The alphas, falling, and the slopes as terms × alphas. A 2-D `y` adds a first axis.

        Args:
            alphas: Some values, or how many. By default 100 (30 for a ridge), down from next to no fit.
        """
        wanted, penalty = check_alphas(alphas), self._penalty()
        problem = problem_of(summary := self._current(is_penalized=True))
        grid = np.array(wanted) if isinstance(wanted, tuple) else penalty.grid(problem, wanted)
        slopes = penalty.path(problem, grid).transpose(0, 2, 1)
        return grid, slopes[0] if summary.design.spec.flat_y else slopes

    def plot_path(self, alphas: Any = None, ax: Any = None) -> Figure:
        """Each term's slope against alpha, with a line at the model's own."""
        from streamols._report.penalty_plots import draw_path

        grid, slopes = self.path(alphas)
        summary = self._current(is_penalized=True)
        return draw_path(ax, summary, grid, slopes.reshape(-1, *slopes.shape[-2:]), self._penalty())

    def _penalty_of(self, alpha: Any, l1_ratio: Any, per_row: bool) -> Penalty:
        return Penalty(
            _check_number("alpha", alpha, float_info.max, "one finite number, at least 0"),
            _check_number("l1_ratio", l1_ratio, 1, "a number from 0 to 1"),
            per_row,
            check_flag("positive", self.positive),
            check_flag("standardize", self.standardize),
        )


@dataclass(eq=False, repr=False)
class _GivenPenalty(PenalizedRegressor):
    alpha: float = 1.0
    _: KW_ONLY
    absorb: Columns = ()
    half_life: float | None = None


@dataclass(eq=False, repr=False)
class Ridge(_GivenPenalty):
    """Minimizes Σ w·(y − c − x·b)² + alpha·‖b‖² exactly, in one pass. The intercept c is not penalized.

    The sums do not depend on `alpha`, so a new one needs no data:

    >>> import streamols as so
    >>> model = so.Ridge(alpha=2.0).partial_fit([[1], [2]], [3, 5]).partial_fit([[3]], [7])
    >>> model.coef_
    array([1.])
    >>> model.set_params(alpha=6.0).coef_
    array([0.5])

    Args:
        alpha: The penalty, one for all responses. A factor's levels shrink towards its baseline. Absorbed
            factors are not penalized. 0 gives least squares.
        positive: Allow no negative slope.
        standardize: Penalize each term as if it had variance 1. `coef_` stays in the data's units.

    The other arguments are those of `LinearRegression`.
    """

    __module__ = "streamols"  # which is all that a pickle names

    def _penalty(self) -> Penalty:
        return self._penalty_of(self.alpha, 0.0, per_row=False)


@dataclass(eq=False, repr=False)
class Lasso(_GivenPenalty):
    """Minimizes Σ w·(y − c − x·b)² / (2·Σ w) + alpha·‖b‖₁ exactly, in one pass. Its arguments are `Ridge`'s.

    >>> import streamols as so
    >>> so.Lasso(alpha=0.5).fit([[1, 0], [2, 1], [3, 0]], [3, 5, 7]).coef_
    array([1.25, 0.  ])
    """

    __module__ = "streamols"

    def _penalty(self) -> Penalty:
        return self._penalty_of(self.alpha, 1.0, per_row=True)


@dataclass(eq=False, repr=False)
class ElasticNet(_GivenPenalty):
    """As `Lasso`, with the penalty alpha·(l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖² / 2).

    >>> import streamols as so
    >>> so.ElasticNet(alpha=2 / 3, l1_ratio=0.5).fit([[1, 0], [2, 1], [3, 0]], [3, 5, 7]).coef_
    array([1., 0.])
    """

    __module__ = "streamols"

    l1_ratio: float = 0.5

    def _penalty(self) -> Penalty:
        return self._penalty_of(self.alpha, self.l1_ratio, per_row=True)


def check_alphas(alphas: Any) -> int | tuple[float, ...] | None:
    """How many to choose, or the given ones from the largest down."""
    if alphas is None:
        return None
    is_count = isinstance(alphas, Integral) and not isinstance(alphas, bool)
    if not (is_count or np.ndim(alphas) == 1) or not 1 <= (alphas if is_count else len(alphas)) <= MAX_ALPHAS:
        raise ValueError(f"alphas must be a list of 1 to {MAX_ALPHAS:,} values, or how many, not {alphas!r}")
    if is_count:
        return int(alphas)
    rule = "a finite number, at least 0"
    return tuple(sorted([_check_number("each alpha", a, float_info.max, rule) for a in alphas], reverse=True))


def _check_number(name: str, value: Any, most: float, rule: str) -> float:
    number = value if type(value) in (float, int) else float(value) if isinstance(value, Real) else -1
    if not 0 <= number <= most:
        raise ValueError(f"{name} must be {rule}, not {value!r}")
    return float(number)
