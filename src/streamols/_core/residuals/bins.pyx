"""Histograms, grids and rankings. `vmin` and `vmax` pass over a NaN in their first argument."""

cimport cython
from libc.math cimport INFINITY, floor
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from streamols._core.arena cimport (
    copy_indices, copy_matrix, copy_vector, new_arena, new_indices, new_matrix, new_vector,
)
from streamols._core.arithmetic.simd cimport (
    LANES, power_of_two, specialised, vabs, vec, vif_less, vleast, vload, vmax, vmin, vsplat, vstore, vsum,
    vzero,
)

from collections import namedtuple

import numpy as np

Ranked = namedtuple("Ranked", "keys rows counts values", module=__name__)


cdef enum:
    BINS = 128  # along each axis of a grid
    # A histogram's bin is given by 4 bits of the exponent and 8 of the mantissa.
    BIN_SHIFT = 44
    SIGN_SHIFT = 63


cdef enum:
    WEIGHTS, X_BINS, Y_BINS


cdef extern from *:
    const double LAST_KEY "131071.0"  # in the histogram's last bin
    const double ROUNDER "0x1.8p52"  # adding it rounds to a whole number, and leaves that in the low bits
    const double FINEST_BIN "0x1p-50"  # of the values' size, so that a bin's number fits those bits
    const double LEAST_SIZE "1e-280"


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef void add_to_histogram(
    double[:, ::1] counts, const double[::1] values, const double[::1] weights, Py_ssize_t length,
    double[::1] scratch,
) noexcept nogil:
    """The leading bits of 2 + |value| / 2 number the bin. Negative values take the second row."""
    cdef vec value, key
    cdef uint64_t bits
    cdef Py_ssize_t row
    for row from 0 <= row < length by LANES:
        value = vload(&values[row])
        key = vmin(vabs(value) * vsplat(0.5) + vsplat(2.0), vsplat(LAST_KEY))
        vstore(&scratch[row], vif_less(value, vzero(), -key, key))
    for row in range(length):
        bits = bits_of(scratch[row])
        counts[bits >> SIGN_SHIFT, (bits >> BIN_SHIFT) % HISTOGRAM_SIDE] += weights[row]


def read_histogram(counts):
    bits = bits_of(2.0) + (np.arange(HISTOGRAM_SIDE + 1, dtype=np.int64) << BIN_SHIFT)
    edges = 2.0 * (bits.view(float) - 2.0)
    return np.concatenate((-edges[:0:-1], edges)), np.concatenate((counts[1, ::-1], counts[0]))


cdef inline int64_t bin_of(Axis axis, double value) noexcept nogil:
    return <int64_t>floor(value / axis.width)


cdef inline Py_ssize_t stored_at(int64_t index) noexcept nogil:
    return index & (BINS - 1)


cdef Axis widened(Axis axis, Axis other) noexcept nogil:
    axis.least = min(axis.least, other.least)
    axis.greatest = max(axis.greatest, other.greatest)
    cdef double size = max(-axis.least, axis.greatest, LEAST_SIZE)
    axis.width = power_of_two(max(axis.greatest / BINS - axis.least / BINS, size * FINEST_BIN))
    while bin_of(axis, axis.greatest) - bin_of(axis, axis.least) >= BINS:
        axis.width *= 2.0
    return axis


cdef void pour(Grid target, Grid source) noexcept nogil:
    """Add the counts of a grid that the target spans."""
    cdef Py_ssize_t[BINS] columns
    cdef Py_ssize_t row
    cdef int64_t i, j
    if not source.x.width:
        return
    cdef int64_t first = bin_of(source.y, source.y.least)
    for j in range(first, first + BINS):
        columns[stored_at(j)] = stored_at(bin_of(target.y, j * source.y.width))
    for i in range(bin_of(source.x, source.x.least), bin_of(source.x, source.x.greatest) + 1):
        row = stored_at(bin_of(target.x, i * source.x.width))
        for j in range(BINS):
            target.counts[row, columns[j]] += source.counts[stored_at(i), j]


cdef void extend(Grid grid, Axis x, Axis y, Grid spare) noexcept nogil:
    """Make the grid span these ranges too."""
    cdef Py_ssize_t i, j
    spare.x, spare.y = grid.x, grid.y
    grid.x, grid.y = widened(grid.x, x), widened(grid.y, y)
    if spare.x.width and (grid.x.width != spare.x.width or grid.y.width != spare.y.width):
        for i in range(BINS):
            for j in range(BINS):
                spare.counts[i, j] = grid.counts[i, j]
                grid.counts[i, j] = 0.0
        pour(grid, spare)


cdef inline specialised store_bins(
    Axis axis, const double[::1] values, Py_ssize_t length, double[::1] out
) noexcept nogil:
    cdef vec per_width = vsplat(1.0 / axis.width)
    cdef vec position, nearest
    cdef Py_ssize_t row
    for row from 0 <= row < length by LANES:
        position = vload(&values[row]) * per_width
        nearest = position + vsplat(ROUNDER)
        vstore(&out[row], vif_less(position, nearest - vsplat(ROUNDER), nearest - vsplat(1.0), nearest))


cdef void add_to_grid(
    Grid grid, const double[::1] x, const double[::1] y, const double[::1] weights, Py_ssize_t length,
    double[:, ::1] scratch, Grid spare,
) noexcept nogil:
    cdef vec x_least = vsplat(grid.x.least)
    cdef vec x_greatest = vsplat(grid.x.greatest)
    cdef vec y_least = vsplat(grid.y.least)
    cdef vec y_greatest = vsplat(grid.y.greatest)
    cdef vec across, up
    cdef Py_ssize_t row
    for row from 0 <= row < length by LANES:
        up = vload(&y[row])
        up = up + (up - up)  # NaN in place of infinity
        across = vload(&x[row]) + (up - up)
        x_least = vmin(across, x_least)
        x_greatest = vmax(across, x_greatest)
        y_least = vmin(up, y_least)
        y_greatest = vmax(up, y_greatest)
        vstore(&scratch[WEIGHTS, row], vif_less(up, vsplat(INFINITY), vload(&weights[row]), vzero()))
    if not vsum(vmax(
        vmax(vsplat(grid.x.least) - x_least, x_greatest - vsplat(grid.x.greatest)),
        vmax(vsplat(grid.y.least) - y_least, y_greatest - vsplat(grid.y.greatest)),
    )) == 0.0:
        if vleast(y_least) == INFINITY:
            return
        extend(
            grid, Axis(vleast(x_least), -vleast(-x_greatest), 0.0),
            Axis(vleast(y_least), -vleast(-y_greatest), 0.0), spare,
        )
    store_bins(grid.x, x, length, scratch[X_BINS])
    store_bins(grid.y, y, length, scratch[Y_BINS])
    for row in range(length):
        grid.counts[
            bits_of(scratch[X_BINS, row]) % BINS, bits_of(scratch[Y_BINS, row]) % BINS
        ] += scratch[WEIGHTS, row]


cdef bins_in_use(Axis axis):
    return np.arange(bin_of(axis, axis.least), bin_of(axis, axis.greatest) + 1)


@cython.final
cdef class Grid:
    def __cinit__(self):
        self.arena = new_arena()
        self.x = self.y = Axis(INFINITY, -INFINITY, 0.0)
        self.counts = new_matrix(self.arena, BINS, BINS)

    def __reduce__(self):
        return Grid, (), (self.x, self.y, copy_matrix(self.counts))

    def __setstate__(self, state):
        self.x, self.y, counts = state
        self.counts = counts.reshape(BINS, BINS).copy()

    def merged(self, Grid other not None):
        cdef Grid both = Grid()
        if not (self.x.width and other.x.width):
            return self if self.x.width else other
        both.x, both.y = widened(self.x, other.x), widened(self.y, other.y)
        pour(both, self)
        pour(both, other)
        return both

    def read(self):
        if not self.x.width:
            return None
        across, up = bins_in_use(self.x), bins_in_use(self.y)
        return (
            np.append(across, across.max() + 1) * self.x.width,
            np.append(up, up.max() + 1) * self.y.width,
            copy_matrix(self.counts)[np.ix_(across % BINS, up % BINS)],
        )


@cython.final
cdef class Ranking:
    def __cinit__(self, Py_ssize_t capacity, Py_ssize_t n_columns):
        self.arena = new_arena()
        self.capacity = capacity
        self.threshold = -1.0 if capacity else INFINITY
        self.keys = new_vector(self.arena, capacity)
        self.counts = new_vector(self.arena, capacity)
        self.rows = new_indices(self.arena, capacity)
        self.values = new_matrix(self.arena, capacity, n_columns)

    def read(self):
        cdef Py_ssize_t size = self.size
        return Ranked(
            copy_vector(self.keys[:size]), copy_indices(self.rows[:size]), copy_vector(self.counts[:size]),
            copy_matrix(self.values[:size]),
        )


cdef void find_weakest(Ranking ranking) noexcept nogil:
    cdef Py_ssize_t weakest = 0
    cdef Py_ssize_t k
    for k in range(1, ranking.size):
        if ranking.keys[k] < ranking.keys[weakest] or (
            ranking.keys[k] == ranking.keys[weakest] and ranking.rows[k] > ranking.rows[weakest]
        ):
            weakest = k
    ranking.weakest = weakest
    ranking.threshold = ranking.keys[weakest]


cdef void rank(
    Ranking ranking, const double[::1] keys, const double[::1] counts, const double[:, ::1] columns,
    Py_ssize_t first_row, Py_ssize_t length,
) noexcept nogil:
    cdef vec threshold = vsplat(ranking.threshold)
    cdef vec any_better = vzero()
    cdef Py_ssize_t j, k, row
    for row from 0 <= row < length by LANES:
        any_better = vif_less(threshold, vabs(vload(&keys[row])), vsplat(1.0), any_better)
    if not vsum(any_better):
        return
    for row in range(length):
        if abs(keys[row]) > ranking.threshold and counts[row]:
            k = ranking.weakest if ranking.size == ranking.capacity else ranking.size
            ranking.keys[k] = abs(keys[row])
            ranking.rows[k] = first_row + row
            ranking.counts[k] = counts[row]
            for j in range(ranking.values.shape[1]):
                ranking.values[k, j] = columns[j, row]
            ranking.size = min(ranking.size + 1, ranking.capacity)
            if ranking.size == ranking.capacity:
                find_weakest(ranking)
