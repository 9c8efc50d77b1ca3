"""Solving S·a = r, four columns at a time, by conjugate gradients with as much elimination as it takes."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.by_level import add_records
from streamols._core.levels.elimination import Preconditioner, eliminate
from streamols._core.levels.schur import Schur, add_multiple, dots
from streamols._core.levels.tally import QUAD, Floats


class Effort(NamedTuple):
    """How many steps a preconditioner is worth, and the arguments of its elimination."""

    n_steps: int
    limit: int = 0
    few_levels: int = 0


EFFORTS = (Effort(25), Effort(200, 64, 256), Effort(1_000, 256), Effort(20_000, 1_024))
MAX_ROUNDS = 8
UNLIKE_WEIGHTS = 1e6
"""The ratio of weights from which a light cell can hide an error that matters to the fit."""
_FLOAT64_GAIN = 1e-26
"""The share of a squared residual at which float64 stops; an exact residual must then take over."""
_NEAR_FLOOR = 1e-14


class NotConverged(ValueError):
    def __init__(self, weight_ratio: float = 1.0) -> None:
        super().__init__(weight_ratio)

    def __str__(self) -> str:
        cause = (
            f"the weights differ by a factor of {self.args[0]:.0e}: bring them closer, leave the lightest "
            "rows out, or absorb only one factor"
            if self.args[0] > UNLIKE_WEIGHTS
            else "some levels are tied to the rest too loosely: leave those rows out, or absorb fewer factors"
        )
        return f"the effects of the absorbed factors did not converge to ten digits, since {cause}"


class Solver:
    """Errors are sums of squares: what a fit with these effects leaves beyond the best one."""

    def __init__(self, schur: Schur, node_weights: Floats) -> None:
        self._schur, self._preconditioner, self._effort = schur, Preconditioner(node_weights), 0
        self._node_weights = node_weights
        self.growth = 1.0  # from a preconditioned residual to an error, as far as the steps have shown

    def error_of(self, residual: Floats) -> Floats:
        return dots(residual, self._preconditioner.apply(residual)) * self.growth

    def size_of(self, residual: Floats) -> Floats:
        """Like an error, but whatever the steps have shown."""
        return dots(residual, Preconditioner(self._node_weights).apply(residual))

    def refine(
        self,
        effects: Floats,
        residuals: list[Floats],
        find_residual: Callable[[int], Floats],
        allowed: Floats,
        units: Floats,
        judge: Callable[[], tuple[NDArray[np.bool_], Floats]],
        n_rounds: int = MAX_ROUNDS,
    ) -> None:
        """Change the nodes' effects and their residuals, a quad at a time: float64 finds each correction,
        from a residual that is exact. `judge` tells which columns are still off, and what error they need."""
        unfinished = list(range(len(effects)))
        for _ in range(n_rounds):
            goals = np.where(allowed, allowed, np.inf).reshape(-1, QUAD)
            for quad in unfinished:
                self._correct(effects[quad], residuals[quad], goals[quad], units[quad])
                residuals[quad] = find_residual(quad)
            is_off, needed = judge()
            if not (unfinished := np.flatnonzero(is_off.reshape(-1, QUAD).any(axis=1)).tolist()):
                return
            allowed = needed / 100
        raise NotConverged

    def _correct(self, effects: Floats, residual: Floats, allowed: Floats, units: Floats) -> None:
        """Add to the nodes' records, as far as float64 goes towards errors within `allowed`."""
        solution, residual = np.zeros_like(residual), residual.copy()
        while not self._descend(solution, residual, allowed):
            self._effort += 1
            if self._effort == len(EFFORTS):
                raise NotConverged
            self._preconditioner = eliminate(self._schur, self._node_weights, *EFFORTS[self._effort][1:])
            self.growth = 1.0
        add_records(None, np.hstack([solution * units, np.zeros_like(solution)]), effects)

    def _descend(self, solution: Floats, residual: Floats, allowed: Floats) -> bool:
        """Change both in place. False as soon as it looks too slow."""
        direction = self._preconditioner.apply(residual)
        size = first = least = length = dots(residual, direction)
        # The trace of the inverse of Lanczos's matrix bounds the inverse of the least eigenvalue that has
        # shown.
        trace, since_least = np.zeros((2, QUAD))
        n_steps = EFFORTS[self._effort].n_steps
        for step in range(2 * n_steps):
            goal = np.maximum(allowed / np.maximum(trace, self.growth), _FLOAT64_GAIN * first)
            has_stalled = (least < _NEAR_FLOOR * first) & (since_least > 10 + step / 4)
            if not (active := (least > goal) & ~has_stalled).any():
                self.growth = max(self.growth, trace.max())
                return True
            may_give_up = self._effort + 1 < len(EFFORTS) and step >= n_steps // 8
            if (
                may_give_up
                and max(map(_steps_left, first[active], least[active], goal[active])) * step > n_steps
            ):
                return False
            product = self._schur.times(direction)
            curvature = dots(direction, product)
            active &= curvature > 0
            stride = _ratio(size, curvature, active)
            add_multiple(solution, stride, direction)
            add_multiple(residual, -stride, product)
            trace += _ratio(stride * length, size, active)
            former, direction = direction, self._preconditioner.apply(residual)
            kept = _ratio(later := dots(residual, direction), size, active)
            add_multiple(direction, kept, former)
            since_least = np.where(later < least, 0, since_least + 1)
            size, least, length = (
                later,
                np.where(active, np.minimum(least, later), 0.0),
                later + kept**2 * length,
            )
        return False


def _steps_left(first: float, least: float, goal: float) -> float:
    """For each step so far, at their rate."""
    return log(least / goal) / log(first / least) if least < first else inf


def _ratio(a: Floats, b: Floats, where: np.ndarray) -> Floats:
    return np.divide(a, b, out=np.zeros(QUAD), where=where)
