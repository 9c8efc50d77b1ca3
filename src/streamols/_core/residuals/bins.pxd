# Bounded pictures of any number of rows: counts in bins, and the few rows that stand out.
#
# `vmin` and `vmax` pass over a NaN in their first argument.

from libc.math cimport INFINITY, floor
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from streamols._core.arithmetic.simd cimport (
    LANES, power_of_two, vabs, vec, vif_less, vlane, vload, vmax, vmin, vsplat, vstore, vsum, vzero,
)


cdef enum:
    BINS = 128  # along each axis of a grid
    HISTOGRAM_SIDE = 4096


ctypedef struct Axis:
    double least, greatest
    double width  # the least power of two with which BINS bins span the values


ctypedef struct Grid:  # bin i of an axis starts at i · width, and is stored at i mod BINS
    Axis x, y
    double[BINS * BINS] counts


ctypedef struct Ranking:  # the rows with the greatest keys, in no order; of equals, the earliest
    double* records  # capacity × [key, row, count, columns]
    Py_ssize_t capacity, width, size, weakest
    double threshold


cdef inline uint64_t bits_at(const double* value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, value, 8)
    return bits


cdef inline double least_lane(vec values) noexcept nogil:
    cdef double least = INFINITY
    cdef int lane
    for lane in range(LANES):
        least = min(least, vlane(values, lane))
    return least


cdef inline void add_to_histogram(
    double* counts, const double* values, const double* weights, Py_ssize_t length, double* work
) noexcept nogil:
    """The leading bits of 2 + |value| / 2 number the bin. Negative values take the second side."""
    cdef vec value, key
    cdef uint64_t bits
    cdef Py_ssize_t k
    for k in range(length // LANES):
        value = vload(values + k * LANES)
        key = vmin(vabs(value) * vsplat(0.5) + vsplat(2.0), vsplat(131071.0))
        vstore(work + k * LANES, vif_less(value, vzero(), -key, key))
    for k in range(length):
        bits = bits_at(work + k)
        counts[(bits >> 44) % HISTOGRAM_SIDE + (bits >> 63) * HISTOGRAM_SIDE] += weights[k]


cdef inline void clear_grid(Grid* grid) noexcept nogil:
    """For a grid whose counts are zeros."""
    grid.x = grid.y = Axis(INFINITY, -INFINITY, 0.0)


cdef inline int64_t bin_of(const Axis* axis, double value) noexcept nogil:
    return <int64_t>floor(value / axis.width)


cdef inline Axis widened(Axis axis, double least, double greatest) noexcept nogil:
    axis.least = min(axis.least, least)
    axis.greatest = max(axis.greatest, greatest)
    cdef double size = max(-axis.least, axis.greatest, 1e-280)
    axis.width = power_of_two(max(axis.greatest / BINS - axis.least / BINS, size * 2.0 ** -50))
    while bin_of(&axis, axis.greatest) - bin_of(&axis, axis.least) >= BINS:
        axis.width *= 2.0
    return axis


cdef inline Py_ssize_t moved_bin(const Axis* old, const Axis* new, int64_t index) noexcept nogil:
    return bin_of(new, index * old.width) & (BINS - 1)


cdef inline void pour(Grid* target, const Grid* source) noexcept nogil:
    """Add the counts of a grid that the target spans."""
    cdef Py_ssize_t[BINS] columns
    cdef const double* counts
    cdef double* out
    cdef int64_t i, j
    if not source.x.width:
        return
    cdef int64_t first = bin_of(&source.y, source.y.least)
    for j in range(first, first + BINS):
        columns[j & (BINS - 1)] = moved_bin(&source.y, &target.y, j)
    for i in range(bin_of(&source.x, source.x.least), bin_of(&source.x, source.x.greatest) + 1):
        counts = &source.counts[(i & (BINS - 1)) * BINS]
        out = &target.counts[moved_bin(&source.x, &target.x, i) * BINS]
        for j in range(BINS):
            out[columns[j]] += counts[j]


cdef inline void extend(Grid* grid, Axis x, Axis y, Grid* spare) noexcept nogil:
    """Make the grid span these ranges too."""
    x = widened(grid.x, x.least, x.greatest)
    y = widened(grid.y, y.least, y.greatest)
    cdef bint coarser = grid.x.width and (x.width != grid.x.width or y.width != grid.y.width)
    if coarser:
        spare[0] = grid[0]
        memset(grid.counts, 0, sizeof(grid.counts))
    grid.x = x
    grid.y = y
    if coarser:
        pour(grid, spare)


cdef inline void store_bins(
    const Axis* axis, const double* values, Py_ssize_t length, double* out
) noexcept nogil:
    """Adding 1.5 · 2⁵² rounds to a whole number, and leaves that in the low bits."""
    cdef vec per_width = vsplat(1.0 / axis.width)
    cdef vec rounder = vsplat(1.5 * 2.0 ** 52)
    cdef vec position, nearest
    cdef Py_ssize_t k
    for k in range(length // LANES):
        position = vload(values + k * LANES) * per_width
        nearest = position + rounder
        vstore(out + k * LANES, vif_less(position, nearest - rounder, nearest - vsplat(1.0), nearest))


cdef inline void add_to_grid(
    Grid* grid, const double* x, const double* y, const double* weights, Py_ssize_t length, double* work,
    Grid* spare,
) noexcept nogil:
    """Points whose y is NaN are passed over. `work` holds three columns."""
    cdef vec x_least = vsplat(grid.x.least)
    cdef vec x_greatest = vsplat(grid.x.greatest)
    cdef vec y_least = vsplat(grid.y.least)
    cdef vec y_greatest = vsplat(grid.y.greatest)
    cdef vec across, up
    cdef Py_ssize_t k
    for k in range(length // LANES):
        up = vload(y + k * LANES)
        up = up + (up - up)  # NaN in place of infinity
        across = vload(x + k * LANES) + (up - up)
        x_least = vmin(across, x_least)
        x_greatest = vmax(across, x_greatest)
        y_least = vmin(up, y_least)
        y_greatest = vmax(up, y_greatest)
        vstore(work + k * LANES, vif_less(up, vsplat(INFINITY), vload(weights + k * LANES), vzero()))
    if not vsum(vmax(
        vmax(vsplat(grid.x.least) - x_least, x_greatest - vsplat(grid.x.greatest)),
        vmax(vsplat(grid.y.least) - y_least, y_greatest - vsplat(grid.y.greatest)),
    )) == 0.0:
        if least_lane(y_least) == INFINITY:
            return
        extend(
            grid, Axis(least_lane(x_least), -least_lane(-x_greatest), 0.0),
            Axis(least_lane(y_least), -least_lane(-y_greatest), 0.0), spare,
        )
    store_bins(&grid.x, x, length, work + length)
    store_bins(&grid.y, y, length, work + 2 * length)
    for k in range(length):
        grid.counts[
            bits_at(work + length + k) % BINS * BINS + bits_at(work + 2 * length + k) % BINS
        ] += work[k]


cdef inline void find_weakest(Ranking* ranking) noexcept nogil:
    cdef const double* record
    cdef double row = 0.0
    cdef Py_ssize_t k
    ranking.threshold = INFINITY
    for k in range(ranking.size):
        record = ranking.records + k * ranking.width
        if record[0] < ranking.threshold or (record[0] == ranking.threshold and record[1] > row):
            ranking.threshold = record[0]
            ranking.weakest = k
            row = record[1]


cdef inline void rank(
    Ranking* ranking, const double* keys, const double* weights, const double* columns, Py_ssize_t stride,
    Py_ssize_t start, Py_ssize_t length,
) noexcept nogil:
    """Consider a block's rows of positive weight, by the size of their keys. NaN does not rank."""
    cdef vec threshold = vsplat(ranking.threshold)
    cdef vec n_better = vzero()
    cdef double* record
    cdef Py_ssize_t k, row
    for k in range(length // LANES):
        n_better = vif_less(threshold, vabs(vload(keys + k * LANES)), vsplat(1.0), n_better)
    for row in range(length if vsum(n_better) else 0):
        if abs(keys[row]) > ranking.threshold and weights[row]:
            record = ranking.records + ranking.width * (
                ranking.weakest if ranking.size == ranking.capacity else ranking.size
            )
            record[0] = abs(keys[row])
            record[1] = start + row
            record[2] = weights[row]
            for k in range(ranking.width - 3):
                record[k + 3] = columns[k * stride + row]
            ranking.size = min(ranking.size + 1, ranking.capacity)
            if ranking.size == ranking.capacity:
                find_weakest(ranking)
