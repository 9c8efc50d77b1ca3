"""What leaving out a few rows together does to a fit. Each deletion is an update of rank one."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from streamols._core.residuals.bins import Ranked
from streamols._core.residuals.findings import N_SUSPECTS
from streamols._inference.arithmetic import Floats
from streamols._inference.distributions import f_tail, t_critical, t_two_tails
from streamols._inference.residuals import Histogram
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution, surveyed

_NO_ROOM = 1e-8  # of 1 − leverage: without such a row a coefficient has no estimate
_NOTHING_LEFT = 1e-10  # of the residual sum of squares, after which the updates have no digits


class Deletion(NamedTuple):
    rows: tuple[int, ...]
    """A row of frequency weight recurs for each observation that goes."""
    term: int | None
    """Among the solution's terms, the slope that moves by most standard errors."""
    shift: float
    """Of that slope, in the whole fit's ordinary standard errors."""
    spread: float
    """The residuals' standard deviation, as a share of the whole fit's."""
    pvalue: float
    """That the rows fit the others' model, had they been picked blindly."""


class Tails(NamedTuple):
    limit: float
    n_beyond: float
    spread: float
    """Without the rows whose standardized residuals lie beyond the limit, as in a `Deletion`."""


def tails(solution: Solution, histogram: Histogram, alpha: float) -> Tails:
    """For outliers too many to be kept. Each counts at its bin's inner edge, and the fit stays as it is."""
    limit = t_critical(alpha, solution.df_resid)
    sizes = np.maximum(histogram.edges[:-1], -histogram.edges[1:])
    counts = histogram.counts * (sizes >= limit)
    squares, n_beyond = max(solution.df_resid - float(counts @ sizes**2), 0), float(counts.sum())
    return Tails(limit, n_beyond, sqrt(squares / (solution.df_resid - n_beyond)))


class Suspects:
    """The rows that pull hardest at a fit. With instruments, the first stage stays as it is without them."""

    def __init__(self, solution: Solution, ranked: Ranked) -> None:
        seen = surveyed(solution)
        basis, absorption = seen.basis, seen.absorption
        copies = np.minimum(np.ceil(ranked.counts), N_SUSPECTS).astype(int)
        picks = np.repeat(np.arange(len(copies)), copies)[:N_SUSPECTS]
        values, self._rows = ranked.values[picks], ranked.rows[picks]
        end = values.shape[1] - len(seen.spec.absorbed)
        self._residuals, roots = values[:, 0], np.sqrt(values[:, 1] / basis.nobs)
        vectors, levels = _vectors(seen, values[:, 2:end]) * roots[:, None], values[:, end:].astype(np.intp)
        axes = basis.on_axes(vectors.T)
        self._hat, self._moves = axes.T @ axes, np.nan_to_num(vectors @ basis.loadings[:, basis.intercept :])
        if absorption:
            from streamols._core.levels.refitting import hat_of_levels

            of_levels = hat_of_levels(absorption, levels, seen.spec.options.n_threads)
            self._hat += np.outer(roots, roots) * (of_levels * basis.weight - 1)
        if isinstance(solution, WideSolution):
            self._moves = solution.moves(self._moves, levels[:, 0], roots * sqrt(basis.weight))[:, 1:]
        self._first, self._df_resid = int(solution.intercept), basis.df_resid

    def deletions(self, alpha: float = inf) -> Iterator[Deletion]:
        """Leave out ever more rows: each time the one of largest Cook's distance among those with p <
        `alpha`."""
        residuals, hat, moves, df_resid = self._residuals, self._hat, self._moves, self._df_resid
        shifts, squares, df = np.zeros(moves.shape[1]), float(df_resid), df_resid
        rows: tuple[int, ...] = ()
        is_left = np.ones(len(hat), bool)
        while (df := df - 1) >= 1 and squares > _NOTHING_LEFT * df_resid:
            room = 1 - hat.diagonal()
            is_left &= room > _NO_ROOM
            with np.errstate(all="ignore"):
                own = residuals**2 / room
                pvalues = t_two_tails(np.sqrt(own * df / np.maximum(squares - own, 0)), df)
                pulls = np.where(is_left & (pvalues < alpha), own * (1 - room) / room, -inf)
            if not (pulls > 0).any():
                return
            i = int(pulls.argmax())
            carried, is_left[i] = hat[i] / room[i], False
            shifts = shifts - moves[i] * residuals[i] / room[i]
            squares, rows = max(squares - float(own[i]), 0.0), (*rows, int(self._rows[i]))
            residuals, moves = residuals + carried * residuals[i], moves + np.outer(carried, moves[i])
            hat = hat + np.outer(carried, hat[i])
            f = (df_resid - squares) / len(rows) * df / squares if squares else inf
            term = int(abs(shifts).argmax()) if shifts.any() else None
            yield Deletion(
                rows,
                None if term is None else self._first + term,
                0.0 if term is None else float(shifts[term]),
                sqrt(squares / df),
                float(f_tail(f, len(rows), df)),
            )


def _vectors(solution: Solution, stored: Floats) -> Floats:
    """The rows' v = [z, 1, levels, spare], from z and the slots of their levels."""
    one = solution.basis.n_numbers
    vectors = np.zeros((len(stored), one + solution.basis.n_levels + 2))
    vectors[:, :one], vectors[:, one] = stored[:, :one], 1.0
    vectors[np.arange(len(stored))[:, None], one + stored[:, one:].astype(int)] = 1.0
    return vectors
