"""The middle of a sandwich: sums over the rows' scores, which are share · residual · v."""

cimport cython
from libc.math cimport floor, sqrt
from libc.stdint cimport int64_t

from streamols._core.arena cimport Arena, copy_matrix, copy_vector, new_arena, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport (
    LANES, round_up, staggered, vadd_to, vec, vload, vsplat, vsqrt, vstore, vzero,
)
from streamols._core.kernels.tiles cimport HELD
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.coordinates cimport add_outer, add_row, add_squares, mirrored
from streamols._core.residuals.measures cimport gain_of, gains_of, room_left
from streamols._core.residuals.whitened cimport Whitened, new_whitened, whiten
from streamols._core.rows.block cimport fill
from streamols._core.rows.rows cimport Rows

import numpy as np


cdef enum:
    PENDING_ROWS = 128  # vectors whose products are taken together


def heteroskedastic(Rows data not None, Basis basis not None, int power, Py_ssize_t start, Py_ssize_t stop):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef double[:, ::1] meat = new_matrix(rows.block.arena, rows.size, rows.size)
    cdef double[::1] roots = new_vector(rows.block.arena, rows.block.stride)
    cdef vec intercept = vsplat(basis.intercept)
    cdef vec per_observation = vsplat(1.0 / basis.n_observations)
    cdef vec share, root, room
    cdef Py_ssize_t row
    with nogil:
        while start < stop and whiten(rows, start, stop, True):
            for row from 0 <= row < rows.block.length by LANES:
                share = vload(&rows.share[row])
                root = vload(&rows.residual[row]) * (vsqrt(share) if rows.frequency else share)
                if power:
                    room = room_left(
                        gains_of(rows, share) * (vload(&rows.distance[row]) + intercept) * per_observation
                    )
                    root = root / (room if power == 2 else vsqrt(room))
                vstore(&roots[row], root)
            add_outer(rows, roots, meat)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals), mirrored(meat)


def add_by_code(const double[:, ::1] scores, const int[::1] codes, double[:, ::1] out):
    cdef Py_ssize_t row, j
    if codes.shape[0] != scores.shape[0] or scores.shape[1] != out.shape[1]:
        raise ValueError("the shapes do not match")
    for row in range(scores.shape[0]):
        if not 0 <= codes[row] < out.shape[0]:
            raise IndexError(f"no row {codes[row]} among {out.shape[0]}")
        for j in range(scores.shape[1]):
            out[codes[row], j] += scores[row, j]


@cython.final
cdef class OuterSum:
    """Σ x·xᵀ over vectors that come one at a time."""

    cdef Arena arena
    cdef Py_ssize_t width, n_pending
    cdef double[:, ::1] pending  # entry × vector
    cdef double[:, ::1] total

    def __cinit__(self, Py_ssize_t width, Py_ssize_t size):
        self.arena = new_arena()
        self.width = width
        self.pending = new_matrix(self.arena, size, staggered(PENDING_ROWS))
        self.total = new_matrix(self.arena, size, size)

    cdef void flush(self) noexcept nogil:
        cdef Py_ssize_t length = round_up(self.n_pending, LANES)
        cdef Py_ssize_t j
        for j in range(self.width):
            fill(self.pending[j], self.n_pending, length, 0.0)
        add_squares(self.pending, self.width, length, self.total)
        self.n_pending = 0

    cdef inline void add(self, const double* vector, double multiple) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            self.pending[j, self.n_pending] = multiple * vector[j]
        self.n_pending += 1
        if self.n_pending == PENDING_ROWS:
            self.flush()


@cython.final
cdef class MovingSum:
    """The sum of the last `span` scores, and the sum of its squares."""

    cdef OuterSum squares  # its arena holds the views below too
    cdef Py_ssize_t span, oldest
    cdef int64_t n_scores
    cdef double[:, ::1] ring, head  # the last `span` scores, and the first
    cdef double[::1] total
    cdef double[:, ::1] scores  # of a block's rows, and then zeros

    def __cinit__(self, Whitened rows, Py_ssize_t span):
        cdef Py_ssize_t width = rows.n_numbers + rows.basis.n_levels + 1
        self.squares = OuterSum(width, rows.size)
        self.span = span
        self.ring = new_matrix(self.squares.arena, span, round_up(width, LANES))
        self.head = new_matrix(self.squares.arena, span, round_up(width, LANES))
        self.total = new_vector(self.squares.arena, round_up(width, LANES))
        self.scores = new_matrix(self.squares.arena, rows.block.capacity + 1, round_up(width + 1, LANES))

    cdef inline void slide(self, Py_ssize_t row) noexcept nogil:
        """Move on by one score."""
        cdef vec score
        cdef Py_ssize_t j
        for j from 0 <= j < self.total.shape[0] by LANES:
            score = vload(&self.scores[row, j])
            vadd_to(&self.total[j], score - vload(&self.ring[self.oldest, j]))
            vstore(&self.ring[self.oldest, j], score)
            if self.n_scores < self.span:
                vstore(&self.head[self.n_scores, j], score)
        self.n_scores += 1
        self.oldest = self.oldest + 1 if self.oldest + 1 < self.span else 0
        self.squares.add(&self.total[0], 1.0)

    cdef Py_ssize_t slide_over(self, Whitened rows) noexcept nogil:
        """Take a block's rows, each as often as it counts. Returns one whose count is not whole, or -1."""
        cdef double count
        cdef Py_ssize_t row, j, _
        for row in range(rows.block.count):
            for j from 0 <= j < self.scores.shape[1] by LANES:
                vstore(&self.scores[row, j], vzero())
            add_row(rows, row, rows.residual[row] * gain_of(rows, row), self.scores, row)
        for row in range(rows.block.count):
            count = rows.count[row]
            if rows.frequency and count != floor(count):
                return rows.block.start + row
            for _ in range(<Py_ssize_t>min(count, <double>self.span)):
                self.slide(row)
            if count > self.span:  # the sum holds only this row, and would stay as it is
                self.squares.add(&self.total[0], sqrt(count - self.span))
        return -1


def autocorrelated(
    Rows data not None, Basis basis not None, Py_ssize_t lags, Py_ssize_t start, Py_ssize_t stop
):
    """Two scores j rows apart share lags + 1 − j sums of lags + 1 rows, which is Bartlett's weight."""
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef MovingSum moving = MovingSum(rows, lags + 1)
    cdef Py_ssize_t width = moving.squares.width
    cdef Py_ssize_t fractional = -1
    cdef Py_ssize_t _
    with nogil:
        while fractional < 0 and start < stop and whiten(rows, start, stop, True):
            fractional = moving.slide_over(rows)
            start += rows.block.count
    if fractional < 0 and start < stop:
        data.raise_fault(True)
    cdef Py_ssize_t n_kept = min(moving.n_scores, lags)
    first = copy_matrix(moving.head[:n_kept, :width])
    last = copy_matrix(moving.ring[:, :width])[np.arange(moving.oldest - n_kept, moving.oldest)]
    with nogil:
        for _ in range(lags):
            moving.slide(rows.block.capacity)
        moving.squares.flush()
    return copy_vector(rows.totals), mirrored(moving.squares.total), first, last, fractional


def square(const double[:, ::1] scores):
    cdef OuterSum squares = OuterSum(scores.shape[1], round_up(scores.shape[1], HELD))
    cdef Py_ssize_t row
    with nogil:
        for row in range(scores.shape[0]):
            squares.add(&scores[row, 0], 1.0)
        squares.flush()
    return mirrored(squares.total)
