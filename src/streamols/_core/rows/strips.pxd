# A block as strips, each LANES columns wide and stored row by row, for the outer products.

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    HALF, LANES, round_up, specialised, vec, vjoin_floats, vload, vstore, vsum, vtranspose, vzero,
)
from streamols._core.rows.block cimport Block, pack_columns
from streamols._core.rows.gather cimport are_neighbours
from streamols._core.rows.layout cimport Column, Kind


ctypedef struct Strips:
    double* values
    Py_ssize_t stride  # between strips
    Py_ssize_t n_rows  # a multiple of LANES
    Py_ssize_t n_columns
    Py_ssize_t n_adjacent  # leading strips that lie side by side in each row of the caller's array


cdef inline Py_ssize_t count_adjacent(const Column* columns, Py_ssize_t width) noexcept:
    cdef Py_ssize_t run = 1
    while run < width and are_neighbours(columns + run - 1, columns + run):
        run += 1
    return run // LANES


cdef inline void open_strips(Strips* strips, Arena arena, Block block) except *:
    strips.n_adjacent = count_adjacent(block.layout.columns, block.width)
    strips.n_columns = block.width + 1
    strips.stride = (round_up(block.capacity, LANES) + 1) * LANES
    strips.values = <double*>arena.zeros((block.width // LANES + 1) * strips.stride, sizeof(double))


cdef inline vec turn(
    Strips* strips, Py_ssize_t strip, const double* source, Py_ssize_t stride
) noexcept nogil:
    """Fill a strip from LANES columns that lie `stride` apart. Returns the sum of its rows."""
    cdef double* out = strips.values + strip * strips.stride
    cdef Py_ssize_t step = stride * sizeof(double)
    cdef vec[HALF] rows
    cdef vec total = vzero()
    cdef vec few
    cdef Py_ssize_t k
    cdef int i
    for k in range(strips.n_rows // HALF):
        vtranspose(<const char*>(source + k * HALF), step, False, rows)
        for i in range(HALF):
            vstore(out + (k * HALF + i) * LANES, rows[i])
            few = few + rows[i] if i else rows[i]
        total = total + few
    return total


cdef inline void turn_block(Strips* strips, Block block) noexcept nogil:
    cdef Py_ssize_t strip
    strips.n_rows = block.length
    for strip in range(block.width // LANES + 1):
        turn(strips, strip, &block.hi[strip * LANES, 0], block.stride)


cdef inline void difference_strips(
    Strips* strips, Py_ssize_t count, double* previous, bint is_first
) noexcept nogil:
    """Replace each of `count` rows by its difference from the one before, and keep the last in `previous`."""
    cdef double* values
    cdef vec before, row
    cdef Py_ssize_t strip, k
    for strip in range((strips.n_columns + LANES - 1) // LANES):
        values = strips.values + strip * strips.stride
        before = vload(values if is_first else previous + strip * LANES)
        for k in range(count):
            row = vload(values + k * LANES)
            vstore(values + k * LANES, row - before)
            before = row
        vstore(previous + strip * LANES, before)


cdef inline specialised copy_rows(
    Strips* strips, const char* source, Py_ssize_t step, bint is_single, const double* origin, vec* total
) noexcept nogil:
    cdef double* values = strips.values
    cdef Py_ssize_t stride = strips.stride
    cdef Py_ssize_t n_adjacent = strips.n_adjacent
    cdef const char* row
    cdef const float* singles
    cdef vec[4] sums
    cdef vec value
    cdef Py_ssize_t k, strip
    cdef int i
    for i in range(4):
        sums[i] = vzero()
    for k in range(strips.n_rows // 4):
        for strip in range(n_adjacent):
            for i in range(4):
                row = source + (4 * k + i) * step
                singles = <const float*>row + strip * LANES
                if is_single:
                    value = vjoin_floats(singles, singles + HALF)
                else:
                    value = vload(<const double*>row + strip * LANES)
                value = value - vload(origin + strip * LANES)
                vstore(values + strip * stride + (4 * k + i) * LANES, value)
                sums[i] = sums[i] + value
    total[0] = (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline bint pack_strips(
    Strips* strips, Block block, Py_ssize_t start, const double* origin
) noexcept nogil:
    """`pack` and `turn_block` with less traffic, for a full block whose last column still holds ones.

    False if some cell is not finite. Either way the block's other columns are spoilt.
    """
    cdef const Column* first = block.layout.columns
    cdef const char* source = first.data + start * first.stride
    cdef Py_ssize_t last = block.width // LANES
    cdef Py_ssize_t strip, place
    cdef vec total = vzero()
    strips.n_rows = block.length
    if strips.n_adjacent and first.kind == Kind.FLOAT32:
        copy_rows(strips, source, first.stride, True, origin, &total)
    elif strips.n_adjacent:
        copy_rows(strips, source, first.stride, False, origin, &total)
    for strip in range(strips.n_adjacent, last + 1):
        place = strip * LANES if strip == last else 0  # the same few columns, which stay in cache
        pack_columns(block, strip * LANES, min((strip + 1) * LANES, block.width), place, start, origin)
        total = total + turn(strips, strip, &block.hi[place, 0], block.stride)
    return vsum(total) * 0.0 == 0.0
