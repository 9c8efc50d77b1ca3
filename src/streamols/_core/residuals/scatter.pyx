"""The points of a scatter plot: the first rows, the furthest from the fit, and a grid of all."""

cimport cython
from libc.math cimport NAN

from streamols._core.arena cimport copy_vector, new_matrix
from streamols._core.arithmetic.simd cimport LANES, vec, vload, vmuladd, vsplat, vstore, vzero
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.bins cimport GRID_SCRATCH, Grid, Ranking, add_to_grid, rank
from streamols._core.residuals.whitened cimport Whitened, new_whitened, read_number, whiten, write_column
from streamols._core.rows.block cimport Block, set_unusable
from streamols._core.rows.rows cimport Rows

from streamols._core.residuals.findings import Findings, worst_first


cdef enum:
    X, Y, N_COORDINATES


cdef class Axes:
    cdef void find_points(self, Whitened rows, double[:, ::1] points) noexcept nogil:
        pass


@cython.final
cdef class Response(Axes):
    cdef bint by_predictor

    def __cinit__(self, bint by_predictor):
        self.by_predictor = by_predictor

    cdef void find_points(self, Whitened rows, double[:, ::1] points) noexcept nogil:
        if self.by_predictor:
            read_number(rows, 0, points[X])
        else:
            write_column(rows.block, rows.fitted, rows.basis.unit, rows.basis.centre, &points[X, 0])
        read_number(rows, rows.n_numbers, points[Y])


@cython.final
cdef class Partial(Axes):
    cdef const double[::1] direction
    cdef double slope

    def __cinit__(self, Basis basis not None, const double[::1] direction not None, double slope):
        if direction.shape[0] != basis.n_numbers + basis.n_levels + 2:
            raise ValueError("the direction needs a value for each entry of v")
        self.direction, self.slope = direction, slope

    cdef void find_points(self, Whitened rows, double[:, ::1] points) noexcept nogil:
        """What the other terms leave of the response is the residual, plus the slope times x."""
        cdef const double[::1] direction = self.direction
        cdef vec x
        cdef Py_ssize_t j, factor, row
        for row from 0 <= row < rows.block.length by LANES:
            x = vzero()
            for j in range(rows.n_numbers + 1):
                x = vmuladd(vsplat(direction[j]), vload(&rows.z[j, row]), x)
            vstore(&points[X, row], x)
        for factor in range(rows.n_factors):
            for row in range(rows.block.count):
                points[X, row] += direction[rows.n_numbers + rows.slots[factor, row]]
        for row in range(rows.block.count):
            points[Y, row] = rows.residual[row] * rows.basis.unit + self.slope * points[X, row]


def scatter(
    Rows data not None, Basis basis not None, Axes axes not None, Py_ssize_t n_worst, Py_ssize_t n_points,
    Py_ssize_t start, Py_ssize_t stop,
):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef Block block = rows.block
    cdef double[:, ::1] points = new_matrix(block.arena, N_COORDINATES, block.stride)
    cdef double[:, ::1] scratch = new_matrix(block.arena, GRID_SCRATCH, block.stride)
    cdef Grid grid = Grid()
    cdef Grid spare = Grid()
    cdef Ranking furthest = Ranking(n_worst, N_COORDINATES)
    cdef Ranking earliest = Ranking(min(n_points, stop - start), N_COORDINATES)
    cdef Py_ssize_t row = start
    with nogil:
        while row < stop and whiten(rows, row, stop, True):
            axes.find_points(rows, points)
            set_unusable(block, points[Y], NAN)
            add_to_grid(grid, points[X], points[Y], rows.count, block.length, scratch, spare)
            rank(furthest, rows.residual, rows.count, points, row - start, block.length)
            if earliest.size < earliest.capacity:
                rank(earliest, rows.count, rows.count, points, row - start, block.length)
            row += block.count
    if row < stop:
        data.raise_fault(True)
    outliers = worst_first(furthest.read(), n_worst)
    return Findings(
        stop - start, n_worst, n_points, copy_vector(rows.totals), (grid,), outliers, earliest.read()
    )
