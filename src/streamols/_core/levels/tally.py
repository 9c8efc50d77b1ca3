"""What is kept of rows by their levels of some factors: sums by level, and counts of the combinations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels import by_level
from streamols._core.levels.cells import Cells, group
from streamols._core.moments.moments import Moments
from streamols._core.rows.rows import Rows
from streamols._core.threads import run_all

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Listed = tuple[list[Codes], Codes | None, Floats | None]

QUAD = 4
_FAR = 4.0  # standard deviations from zero; a nearer mean costs the sums too little to be worth subtracting
_ASTRAY, _LOST = 100.0, 1e20  # standard deviations from the origin to the mean
_CYCLES_PER_ROW = 10


class LevelSums(NamedTuple):
    """Of one factor. A level may have no rows."""

    sums: Floats
    """Quad × level × record: Σ w·(x − origin)."""
    counts: NDArray[np.int64]
    weights: Floats | None
    """Level × part. None if they are the counts."""

    @classmethod
    def zeros(cls, n_quads: int, n_levels: int, weighted: bool) -> LevelSums:
        weights = np.zeros((n_levels, 2)) if weighted else None
        return cls(by_level.new_records(n_quads, n_levels), np.zeros(n_levels, np.int64), weights)

    @property
    def weight_parts(self) -> Floats:
        """With or without the low ones."""
        return self.counts[:, None].astype(float) if self.weights is None else self.weights

    def part(self, levels: slice) -> LevelSums:
        weights = None if self.weights is None else self.weights[levels]
        return LevelSums(self.sums[:, levels], self.counts[levels], weights)

    def copy_into(self, out: LevelSums) -> None:
        own = out.part(slice(len(self.counts)))
        own.sums[:], own.counts[:] = self.sums, self.counts
        if own.weights is not None:
            own.weights[:, : self.weight_parts.shape[1]] = self.weight_parts


class Tally(NamedTuple):
    """Nothing changes it."""

    origin: Floats
    """Of each column, padded to whole quads."""
    factors: Sequence[LevelSums]
    cells: Cells | None
    """None for a single factor."""

    @property
    def n_levels(self) -> list[int]:
        return [len(factor.counts) for factor in self.factors]

    def take(self, columns: Sequence[int]) -> Tally:
        """These columns, in this order. -1 makes a column of zeros."""
        origin = np.zeros(padded(len(columns)))
        factors = [
            factor._replace(sums=by_level.new_records(len(origin) // QUAD, len(factor.counts)))
            for factor in self.factors
        ]
        for place, column in enumerate(columns):
            if column >= 0:
                origin[place] = self.origin[column]
                for new, old in zip(factors, self.factors, strict=True):
                    new.sums[place // QUAD, :, place % QUAD :: QUAD] = old.sums[
                        column // QUAD, :, column % QUAD :: QUAD
                    ]
        return Tally(origin, factors, self.cells)


def padded(width: int) -> int:
    return -(-width // QUAD) * QUAD


def origin_for(moments: Moments) -> Floats:
    origin, means = np.zeros(padded(moments.width)), moments.means()
    origin[: len(means)] = np.where(abs(means) * np.sqrt(moments.weight) > _FAR * moments.norms(), means, 0.0)
    return origin


class LostDigits(ValueError):
    """The sums of one column cannot give the fit. The text goes on from that column's name."""

    def __init__(self, column: int, cause: str) -> None:
        super().__init__(column, cause)
        self.column, self.cause = column, cause


def recentred(tally: Tally, moments: Moments) -> Tally:
    """The first rows chose the origin. If they weigh little it may be far from the mean, which costs the sums
    by level that ratio, but would cost their products its square."""
    origin, deviations = tally.origin[: moments.width], moments.norms() / np.sqrt(moments.weight)
    gaps = np.where(deviations > 0, abs(moments.means() - origin), 0.0)
    if not (gaps / _ASTRAY > deviations).any():
        return tally
    if (is_lost := (gaps / _LOST > deviations) & (origin != 0)).any():
        raise LostDigits(
            int(is_lost.argmax()),
            f"starts with rows of almost no weight that are over {_LOST:g} standard deviations from its mean",
        )
    tallying = Tallying(origin_for(moments), len(tally.factors), 1)
    tallying.add_tally(tally, None, tally.n_levels)
    return tallying.finish(tally.n_levels)


class Tallying:
    """A tally that still grows, in place, so that a batch costs no more for the levels that came before."""

    def __init__(
        self, origin: Floats, n_factors: int, n_threads: int | None, counts_cells: bool = True
    ) -> None:
        self._counts_cells = counts_cells and n_factors > 1
        self._origin, self._n_threads = origin, n_threads
        self._factors = [LevelSums.zeros(len(origin) // QUAD, 0, False)] * n_factors
        self._n_levels = [0] * n_factors
        self._cells: Cells | None = None
        self._waiting: list[Listed] = []

    @property
    def n_cells(self) -> int:
        """At least."""
        return len(self._cells or ())

    def add_rows(self, rows: Rows, weights: Floats | None, codes: list[Codes], n_levels: list[int]) -> None:
        """A row that does not count has a negative code of every factor."""
        self._reserve(n_levels, weights is not None)
        tasks: list[Callable[[], None]] = [partial(self._add_cells, (codes, None, _column(weights)))]
        factors = list(zip(codes, self._factors, strict=True))
        for quad in range(len(self._origin) // QUAD):
            destinations = [(own, f.sums[quad], None if quad else f.counts) for own, f in factors]
            tasks.append(partial(by_level.add_rows, rows, quad, self._origin, destinations))
        for own, (_, _, totals) in factors:
            if totals is not None:
                each = np.broadcast_to(1.0, (rows.n_rows, 1)) if weights is None else weights[:, None]
                tasks.append(partial(by_level.add_weights, own, each, totals))
        run_all(tasks, _CYCLES_PER_ROW * rows.n_rows, self._n_threads)

    def add_tally(self, tally: Tally, places: Sequence[Codes] | None, n_levels: list[int]) -> None:
        """`places` has the code here of each level there. With None they are the same."""
        self._reserve(n_levels, tally.factors[0].weights is not None)
        for number, (own, other) in enumerate(zip(self._factors, tally.factors, strict=True)):
            codes = np.arange(len(other.counts), dtype=np.int32) if places is None else places[number]
            own.counts[codes] += other.counts
            if own.weights is not None:
                by_level.add_weights(codes, other.weight_parts, own.weights)
            for quad, sums in enumerate(other.sums):
                old, new = (origin[QUAD * quad :][:QUAD] for origin in (tally.origin, self._origin))
                if (old != new).any():
                    by_level.move_origin(sums := sums.copy(), other.counts, other.weights, old, new)
                by_level.add_records(codes, sums, own.sums[quad])
        if places is None and self._cells is None:
            self._cells = tally.cells
        elif tally.cells is not None:
            listed, counts, weights = tally.cells.listed()
            if places is not None:
                listed = [own.take(codes) for own, codes in zip(places, listed, strict=True)]
            self._add_cells((listed, counts, weights))

    def finish(self, n_levels: list[int]) -> Tally:
        self._reserve(n_levels, False)
        if self._waiting:
            self._group()
        factors = [f.part(slice(count)) for f, count in zip(self._factors, self._n_levels, strict=True)]
        cells = None if self._cells is None else self._cells.padded(n_levels[self._cells.lead])
        return Tally(self._origin, factors, cells)

    def _reserve(self, n_levels: list[int], weighted: bool) -> None:
        for number, (factor, count) in enumerate(zip(self._factors, n_levels, strict=True)):
            if count > len(factor.counts) or (weighted and factor.weights is None):
                # Memory that is never written takes no room, so later growth is generous.
                room = max(count, 2 * self._n_levels[number])
                larger = LevelSums.zeros(len(factor.sums), room, weighted or factor.weights is not None)
                factor.part(slice(self._n_levels[number])).copy_into(larger)
                self._factors[number] = larger
        self._n_levels = n_levels

    def _add_cells(self, listed: Listed) -> None:
        if self._counts_cells:
            self._waiting.append(listed)
            if 2 * sum(len(codes[0]) for codes, _, _ in self._waiting) > self.n_cells + 4 * max(
                self._n_levels
            ):
                self._group()

    def _group(self) -> None:
        self._cells, self._waiting = group(self._cells, self._waiting, self._n_levels), []


def _column(weights: Floats | None) -> Floats | None:
    """A copy, since the cells may wait longer than the caller's buffer stays as it is."""
    return None if weights is None else weights[:, None].copy()
