"""Rows whose columns lie mostly in a sparse matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._cached import cached
from streamols._core.rows.entries import unpack
from streamols._core.rows.rows import BadCell, Rows

Places = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed rows, in which the columns rise. The arrays are contiguous, aligned and in native order."""

    starts: NDArray[Any]
    """Each row's first entry, and then the end. Like `columns`, of int32 or int64."""
    columns: NDArray[Any]
    values: NDArray[Any]
    n_columns: int
    is_finite: bool = False
    """Whether every value is known to be."""

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def n_entries(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def rows(self, start: int, stop: int) -> SparseMatrix:
        return replace(self, starts=self.starts[start : stop + 1])


@dataclass(frozen=True, eq=False)
class SparseRows:
    """As `Rows`, without factors."""

    matrix: SparseMatrix
    places: Places
    """Among all columns, of each of the matrix's; -1 for one that is not used."""
    dense: Sequence[NDArray[Any]]
    """The other columns, which take the remaining places in order."""
    weights: NDArray[Any] | None = None
    selected: NDArray[np.bool_] | None = None

    @property
    def n_rows(self) -> int:
        return self.matrix.n_rows

    @cached
    def width(self) -> int:
        return int(np.count_nonzero(self.places >= 0)) + len(self.dense)

    @cached
    def dense_places(self) -> Places:
        return np.delete(np.arange(self.width), self.places[self.places >= 0])

    def dense_part(self, start: int, stop: int, unpacked: Sequence[int] | Places = ()) -> Rows:
        """The dense columns, then these of the matrix, then perhaps a probe for its bad cells."""
        arrays = [column[start:stop] for column in self.dense]
        if len(unpacked):
            arrays.append(unpack(self.matrix.rows(start, stop), unpacked))
        if not self.matrix.is_finite:
            arrays.append(self._probe[start:stop])
        arrays = arrays or [np.broadcast_to(0.0, stop - start)]
        weights, selected = (None if a is None else a[start:stop] for a in (self.weights, self.selected))
        return Rows(arrays, weights, (), selected)

    def usable(self, start: int, stop: int) -> NDArray[np.bool_]:
        return self.dense_part(start, stop).usable(0, stop - start)

    def require_sound(self, allow_missing: bool) -> None:
        """Raise `BadCell` for the first row that cannot be used, if there is one."""
        rows = self.dense_part(0, self.n_rows)
        try:
            rows.require_sound(allow_missing)
        except BadCell as error:
            if error.column < len(self.dense):
                place = self.dense_places[error.column]
            elif error.column == rows.width:
                place = self.width
            else:
                at, places, is_infinite = self._bad_cells
                place = places[(at == error.row) & (is_infinite == (error.problem == "infinite"))][0]
            raise BadCell(error.row, int(place), error.problem) from None

    def count_missing(self) -> Places:
        """For each place, the missing cells that the matrix has in the selected rows."""
        rows, places, _ = self._bad_cells
        counted = places if self.selected is None else places[self.selected[rows]]
        return np.bincount(counted, minlength=self.width)

    @cached
    def _bad_cells(self) -> tuple[Places, Places, NDArray[np.bool_]]:
        """The row and the place of each that is not finite, and whether it is infinite."""
        matrix = self.matrix
        first = int(matrix.starts[0])
        with np.errstate(over="ignore"):
            values = matrix.values[first : first if matrix.is_finite else matrix.starts[-1]].astype(
                float, copy=False
            )
        bad = np.flatnonzero(~np.isfinite(values))
        bad = bad[self.places[matrix.columns[first + bad]] >= 0]
        rows = np.searchsorted(matrix.starts, (first + bad).astype(matrix.starts.dtype), side="right") - 1
        return rows, self.places[matrix.columns[first + bad]], np.isinf(values[bad])

    @cached
    def _probe(self) -> NDArray[np.float32]:
        """Infinite or NaN in the rows where the matrix is, and else 0."""
        rows, _, is_infinite = self._bad_cells
        probe = np.zeros(self.n_rows, np.float32)
        probe[rows] = np.nan
        probe[rows[is_infinite]] = np.inf
        return probe
