"""Left-looking Cholesky in bands. The contract is in banded.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport intptr_t
from libc.string cimport memset

from streamols._core.arithmetic.simd cimport HI
from streamols._core.kernels.cholesky cimport Cholesky, new_cholesky
from streamols._core.kernels.tiles cimport HELD, STREAMED, Operands, fast_strip
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead

from streamols._core.threads import fold


cdef enum:
    BAND = 64  # columns; a multiple of PADDING
    DEPTH = 512  # earlier columns at a time, so that the band's own rows stay in the second-level cache
    GROUP = 2 * STREAMED  # rows that stay in the first-level cache
    TASK_ROWS = 16 * GROUP
    THREADS_FROM = 1 << 15  # entries of earlier columns, in the rows that are left


@cython.final
cdef class Band:
    """Some columns from their diagonal down, as a factor of their own."""

    cdef const double[:, ::1] gram
    cdef double[:, ::1] lower
    cdef Py_ssize_t start, stop
    cdef Cholesky factor

    def load(self, Py_ssize_t first_row, Py_ssize_t stop_row):
        """Fill in at most TASK_ROWS rows, less what the earlier columns account for."""
        cdef double[TASK_ROWS][BAND] dots
        cdef intptr_t nowhere
        cdef Lookahead idle = idle_lookahead(&nowhere)
        cdef Py_ssize_t start = self.start
        cdef Py_ssize_t stride = self.lower.shape[1]
        cdef double[:, ::1] own = self.factor.lower[HI]
        cdef Operands rows
        cdef Py_ssize_t first, row, held, j
        with nogil:
            memset(dots, 0, sizeof(dots))
            for first from 0 <= first < start by DEPTH:
                rows = Operands(&self.lower[0, first], NULL, NULL, stride, min(start - first, DEPTH))
                for row from first_row <= row < stop_row by GROUP:
                    for held from start <= held < min(self.stop, row + GROUP) by HELD:
                        fast_strip(
                            &self.lower[held, first], &rows, row, min(row + GROUP, stop_row),
                            &dots[row - first_row][held - start], BAND, &idle,
                        )
            for row in range(first_row, stop_row):
                for j in range(min(self.stop, row + 1) - start):
                    own[row - start, j] = self.gram[row, start + j] - dots[row - first_row][j]
        return 0

    cdef void store(self) noexcept nogil:
        cdef Py_ssize_t row, j
        for row in range(self.factor.n_rows):
            for j in range(min(self.factor.n_pivots, row + 1)):
                self.lower[self.start + row, self.start + j] = self.factor.lower[HI, row, j]


cdef bint factorise_in_bands(
    const double[:, ::1] gram, double shift, double[:, ::1] lower, n_threads
) except -1:
    cdef Py_ssize_t size = gram.shape[0]
    cdef Band band = Band.__new__(Band)
    cdef Py_ssize_t start, j
    band.gram, band.lower = gram, lower
    for start from 0 <= start < size by BAND:
        band.start, band.stop = start, min(start + BAND, size)
        band.factor = new_cholesky(band.stop - start, size - start, False, False)
        bounds = [*range(start, size, TASK_ROWS), size]
        fold(band.load, min, bounds, n_threads if start * (size - start) >= THREADS_FROM else 1, len(bounds))
        for j in range(band.stop - start):
            band.factor.lower[HI, j, j] -= shift
        band.factor.factorise()
        if band.factor.count_aliased():
            return False
        band.store()
        PyErr_CheckSignals()
    return True
