"""The rows that windows slide over. The contract is in series.pxd."""

cimport cython

from streamols._core.arena cimport (
    copy_vector, new_arena, new_index_matrix, new_indices, new_matrix, new_vector,
)
from streamols._core.rows.block cimport fill
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport code_at, roundoff_of
from streamols._core.rows.rows cimport Rows

from functools import partial

import numpy as np

from streamols._core.threads import cut, fold


cdef enum:
    BLOCK_ROWS = 248
    CYCLES_PER_CELL = 8


def copy_rows(Rows rows not None):
    cdef Rows copy = Rows.__new__(Rows)
    copy.arena = new_arena()
    copy.n_selected = rows.n_selected
    open_excerpt(&copy.layout, copy.arena, &rows.layout, rows.layout.n_rows)
    with nogil:
        fill_excerpt(&copy.layout, &rows.layout, NULL, rows.layout.n_rows)
    return copy


@cython.final
cdef class Series:
    def __init__(self, parts, Py_ssize_t width):
        cdef Rows rows
        cdef Py_ssize_t k, j, place
        self.width = width
        self.arena = new_arena()
        self.parts = [part for part in parts if part[0].n_rows]
        self.layouts = <const Layout**>self.arena.zeros(len(self.parts), sizeof(Layout*))
        self.starts = new_indices(self.arena, len(self.parts))
        self.places = new_index_matrix(self.arena, len(self.parts), width)
        j = max([len(part[2]) for part in self.parts], default=0)
        self.unknown = new_index_matrix(self.arena, len(self.parts), j + 1)
        for k, (rows, columns, unknown) in enumerate(self.parts):
            for j, place in enumerate([*unknown, -1]):
                if place >= rows.layout.width or 0 <= place < rows.layout.n_dense:
                    raise IndexError(f"column {place} is no level")
                self.unknown[k, j] = place
            for j in range(width):
                self.places[k, j] = place = columns[j]
                if place >= rows.layout.width:
                    raise IndexError(f"no column {place} among {rows.layout.width}")
                self.has_low |= place >= 0 and rows.layout.columns[place].wide
            self.layouts[k] = &rows.layout
            self.starts[k] = self.count
            self.count += rows.layout.n_rows

    def roundoff(self):
        cdef double[::1] coarsest = new_vector(self.arena, self.width)
        cdef Py_ssize_t k, j
        for k in range(self.places.shape[0]):
            for j in range(self.width):
                if self.places[k, j] >= 0:
                    coarsest[j] = max(coarsest[j], roundoff_of(self.layouts[k], self.places[k, j]))
        return copy_vector(coarsest)

    cdef Py_ssize_t part_of(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t low = 0
        cdef Py_ssize_t high = self.starts.shape[0]
        while high - low > 1:
            if self.starts[(low + high) // 2] <= row:
                low = (low + high) // 2
            else:
                high = (low + high) // 2
        return low

    cdef void read_part(
        self, Py_ssize_t part, Py_ssize_t start, Py_ssize_t count, double[:, ::1] hi, double[:, ::1] lo
    ) noexcept nogil:
        cdef const Layout* layout = self.layouts[part]
        cdef double[::1] weights = hi[self.width]
        cdef Py_ssize_t j, row
        if layout.weighted:
            gather(layout, layout.weights_index, start, count, NULL, &weights[0], &lo[0, 0])
        else:
            fill(weights, 0, count, 1.0)
        if layout.selected:
            for row in range(count):
                weights[row] = weights[row] if layout.selected[start + row] else 0.0
        if layout.n_factors:  # some dense columns may only multiply one
            for j in range(layout.n_dense):
                gather(layout, j, start, count, NULL, &hi[0, 0], &lo[0, 0])
                for row in range(count):
                    weights[row] += 0.0 * hi[0, row]
        for j in range(self.width):
            if self.has_low:
                fill(lo[j], 0, count, 0.0)
            if self.places[part, j] < 0:
                fill(hi[j], 0, count, 0.0)
            else:
                gather(layout, self.places[part, j], start, count, NULL, &hi[j, 0], &lo[j, 0])
            for row in range(count):
                weights[row] += 0.0 * hi[j, row]
        for j in range(layout.n_factors):
            for row in range(count):
                if code_at(&layout.columns[layout.factor_starts[j]], start + row) < 0:
                    weights[row] = -1.0
        for j in range(self.unknown.shape[1]):
            if self.unknown[part, j] < 0:
                break
            for row in range(count):
                if code_at(&layout.columns[self.unknown[part, j]], start + row) == (
                    layout.columns[self.unknown[part, j]].level
                ):
                    weights[row] = -1.0

    cdef void read(
        self, Py_ssize_t first, Py_ssize_t count, double[:, ::1] hi, double[:, ::1] lo
    ) noexcept nogil:
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t part, start, n_rows, j, k
        if self.is_reordered:
            for j in range(self.width + 1):
                for k in range(count):
                    hi[j, k] = self.reordered[first + k, j]
            for j in range(self.width * self.has_low):
                for k in range(count):
                    lo[j, k] = self.reordered[first + k, self.width + 1 + j]
            return
        part = self.part_of(first)
        while done < count:
            start = first + done - self.starts[part]
            n_rows = min(count - done, self.layouts[part].n_rows - start)
            self.read_part(part, start, n_rows, hi[:, done:], lo[:, done:])
            done += n_rows
            part += 1

    def reorder(self, places, n_threads=None):
        if len(places) != self.count:
            raise ValueError("each row needs a place")
        self.reordered = np.empty((self.count, self.width * (1 + self.has_low) + 1))
        fold(partial(self.scatter, places), max, cut(self.count, self.width * CYCLES_PER_CELL), n_threads)
        self.is_reordered = True

    def scatter(self, const Py_ssize_t[::1] places, Py_ssize_t start, Py_ssize_t stop):
        cdef Arena arena = new_arena()
        cdef double[:, ::1] hi = new_matrix(arena, self.width + 1, BLOCK_ROWS)
        cdef double[:, ::1] lo = new_matrix(arena, self.width + 1, BLOCK_ROWS)
        cdef Py_ssize_t first, count, j, k
        with nogil:
            for first from start <= first < stop by BLOCK_ROWS:
                count = min(stop - first, <Py_ssize_t>BLOCK_ROWS)
                self.read(first, count, hi, lo)
                for k in range(count):
                    for j in range(self.width + 1):
                        self.reordered[places[first + k], j] = hi[j, k]
                    for j in range(self.width * self.has_low):
                        self.reordered[places[first + k], self.width + 1 + j] = lo[j, k]
        return stop
