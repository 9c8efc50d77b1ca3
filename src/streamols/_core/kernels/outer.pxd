# The fast tile for many columns: outer products of rows, as in a BLAS.
#
# Inner products of columns load too much for each FMA once a block outgrows the first-level cache. Here a
# tile multiplies a few strips, as vectors, by each column of another, broadcast.
#
# Contract: that of the fast tile in tiles.pxd.

from streamols._core.arithmetic.simd cimport (
    LANES, prefetch, specialised, vec, vload, vmuladd, vsplat, vstore, vzero,
)
from streamols._core.rows.lookahead cimport Lookahead, fetch
from streamols._core.rows.strips cimport Strips


cdef enum:
    TILE = 3 + 3 * (LANES == 2)  # strips whose sums with one other fill the registers
    ROWS_PER_FETCH = 1 + (LANES < 8)  # it must divide LANES, as that is what blocks are padded to
    PANEL = 192 // LANES  # strips that stay in the second-level cache together


cdef inline specialised outer_tile(
    const double* vectors, const double* scalars, Py_ssize_t stride, Py_ssize_t n_rows,
    int n_vectors, int n_scalars, double* out, Py_ssize_t out_stride, Lookahead* lookahead,
) noexcept nogil:
    cdef vec[LANES][TILE] sums
    cdef vec[TILE] operands
    cdef vec value
    cdef Lookahead ahead = lookahead[0]
    cdef Py_ssize_t step, at
    cdef int i, j, row
    for i in range(n_scalars):
        for j in range(n_vectors):
            sums[i][j] = vzero()
            prefetch(out + i * out_stride + j * LANES, 1, 3)
    for step in range(n_rows // ROWS_PER_FETCH):
        fetch(&ahead)
        for row in range(ROWS_PER_FETCH):
            at = (step * ROWS_PER_FETCH + row) * LANES
            for j in range(n_vectors):
                operands[j] = vload(vectors + j * stride + at)
            for i in range(n_scalars):
                value = vsplat(scalars[at + i])
                for j in range(n_vectors):
                    sums[i][j] = vmuladd(value, operands[j], sums[i][j])
    for i in range(n_scalars):
        for j in range(n_vectors):
            at = i * out_stride + j * LANES
            vstore(out + at, vload(out + at) + sums[i][j])
    lookahead.cursor = ahead.cursor


cdef inline int tile_width(Py_ssize_t remaining) noexcept nogil:
    """A tile of one strip waits on its own latency, so four are split evenly."""
    return TILE if remaining >= TILE and remaining != 4 else 2 if remaining == 4 else <int>min(remaining, 3)


cdef inline specialised outer_tiles(
    const Strips* strips, Py_ssize_t strip, int n_scalars, Py_ssize_t first, Py_ssize_t stop,
    double* out, Py_ssize_t out_stride, Lookahead* ahead,
) noexcept nogil:
    """The first `n_scalars` columns of one strip against strips `first` to `stop`."""
    cdef Py_ssize_t stride = strips.stride
    cdef const double* scalars = strips.values + strip * stride
    cdef const double* vectors
    cdef double* corner
    cdef int taken
    while first < stop:
        vectors = strips.values + first * stride
        corner = out + first * LANES
        taken = tile_width(stop - first)
        if taken == TILE:
            outer_tile(vectors, scalars, stride, strips.n_rows, TILE, n_scalars, corner, out_stride, ahead)
        elif taken > 2:
            outer_tile(vectors, scalars, stride, strips.n_rows, 3, n_scalars, corner, out_stride, ahead)
        elif taken == 2:
            outer_tile(vectors, scalars, stride, strips.n_rows, 2, n_scalars, corner, out_stride, ahead)
        else:
            outer_tile(vectors, scalars, stride, strips.n_rows, 1, n_scalars, corner, out_stride, ahead)
        first += taken


cdef inline specialised strip_products(
    const Strips* strips, Py_ssize_t strip, Py_ssize_t first, Py_ssize_t stop,
    double* out, Py_ssize_t out_stride, Lookahead* ahead,
) noexcept nogil:
    """Add one strip's products with strips `first` to `stop`. `out` is the row of its first column."""
    cdef Py_ssize_t n_scalars = strips.n_columns - strip * LANES
    if n_scalars <= 2:
        outer_tiles(strips, strip, 2, first, stop, out, out_stride, ahead)
    elif LANES == 8 and n_scalars <= 4:
        outer_tiles(strips, strip, LANES // 2, first, stop, out, out_stride, ahead)
    elif LANES == 8 and n_scalars <= 6:
        outer_tiles(strips, strip, LANES * 3 // 4, first, stop, out, out_stride, ahead)
    else:
        outer_tiles(strips, strip, LANES, first, stop, out, out_stride, ahead)


cdef inline Py_ssize_t count_outer_steps(Py_ssize_t n_columns, Py_ssize_t n_rows) noexcept nogil:
    """How often `add_outer_products` calls `fetch`."""
    cdef Py_ssize_t n_tiles = 0
    cdef Py_ssize_t strip, remaining
    for strip in range((n_columns + LANES - 1) // LANES):
        remaining = (strip + 1) % PANEL
        n_tiles += (strip + 1) // PANEL * (PANEL // TILE) + remaining // TILE
        remaining %= TILE
        n_tiles += (remaining > 0) + (remaining > 3)
    return n_tiles * (n_rows // ROWS_PER_FETCH)


cdef inline void add_outer_products(
    const Strips* strips, double* out, Py_ssize_t out_stride, Lookahead* ahead
) noexcept nogil:
    """Add the lower triangle of the Gram matrix to `out`, which is padded to whole strips both ways."""
    cdef Py_ssize_t n_strips = (strips.n_columns + LANES - 1) // LANES
    cdef Py_ssize_t panel, first, strip, stop
    for panel in range((n_strips + PANEL - 1) // PANEL):
        first = panel * PANEL
        for strip in range(first, n_strips):
            stop = min(first + PANEL, strip + 1)
            strip_products(strips, strip, first, stop, out + strip * LANES * out_stride, out_stride, ahead)
