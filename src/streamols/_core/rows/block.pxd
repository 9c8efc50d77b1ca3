# A block of rows, packed column by column so that it stays in cache.
#
# After the data comes one more column, the root weights: √w, or ones. Multiplied into the others, it
# makes every weighted sum a plain inner product, and its own products are the sums of the columns.
#
# Contract: after `pack` and `screen`, every row is either finite and of positive weight, or marked unusable.

cimport cython
from libc.math cimport INFINITY, M_LN2, NAN, isinf, isnan, log
from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vec, vexponent, vif_less, vlane, vload, vmantissa, vmax, vmin, vmuladd, vsplat,
    vsqrt, vstore, vsum, vzero,
)
from streamols._core.rows.gather cimport (
    count_neighbours, gather, gather_codes, gather_neighbours, gather_selection,
)
from streamols._core.rows.layout cimport Layout, first_missing_factor
from streamols._core.rows.lookahead cimport Lookahead, fetch_early


cdef enum:
    UNROLL = 4  # vectors that a loop may take at once; the columns have room for them
    ROW_MULTIPLE = 32  # of a block's capacity: UNROLL of the widest vectors
    # A narrow block fits the first-level cache with its source.
    NARROW_UP_TO = 20
    NARROW_CELLS = 1536
    MIN_NARROW_ROWS = 128
    MAX_VECTORS = 128
    # A wide one amortizes the end of each tile.
    WIDE_ROWS = 256
    VERY_WIDE_FROM = 192


@cython.final
cdef class Block:
    cdef Arena arena
    cdef const Layout* layout
    cdef Py_ssize_t width  # the layout's leading columns that are packed; the root weights have this index
    cdef Py_ssize_t capacity, stride
    cdef Py_ssize_t start  # the layout's row that comes first
    cdef Py_ssize_t count  # rows in use
    cdef Py_ssize_t length  # `count`, rounded up to whole vectors
    cdef double[:, ::1] hi, lo  # columns × rows
    cdef bint has_low  # every column's `lo` counts, not just a wide one's
    cdef bint has_ones  # the root weights still hold ones from the previous block
    cdef Lookahead ahead
    cdef int32_t[:, ::1] codes  # factors × rows, once `screen` has run; rows never move here

    cdef Py_ssize_t n_unusable, n_missing, n_excluded
    cdef double[::1] usable  # if any row is not: 0 where it is excluded, missing or weighs nothing, else 1
    cdef double[::1] probe  # NaN where a row is missing; later, scratch space
    cdef Py_ssize_t[::1] kept  # the usable rows, once `list_usable` has run
    cdef Py_ssize_t[::1] missing_cells  # by column, in all the blocks so far

    # For summing: a column holds √w · (x - origin) / units, and `norms` bounds its length.
    cdef double[::1] origin, units, norms


# For packing the first `width` columns of rows `start` to `stop`, in order. The layout must outlive it.
cdef Block new_block(
    const Layout* layout, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t capacity
)


cdef extern from * nogil:
    int32_t[:, ::1] view_codes "VIEW_2"(void* data, Py_ssize_t size, Py_ssize_t m, Py_ssize_t n)


cdef inline int32_t[:, ::1] new_codes(Arena arena, Py_ssize_t m, Py_ssize_t n):
    return view_codes(arena.zeros(m * n, sizeof(int32_t)), sizeof(int32_t), m, n)


cdef inline Py_ssize_t block_rows(Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n_rows = NARROW_CELLS // (width + 1) // ROW_MULTIPLE * ROW_MULTIPLE
    if width > NARROW_UP_TO:
        return WIDE_ROWS if width < VERY_WIDE_FROM else 2 * WIDE_ROWS
    return min(max(n_rows, <Py_ssize_t>MIN_NARROW_ROWS), MAX_VECTORS * LANES)


cdef inline Block dense_block(const Layout* layout, Py_ssize_t start, Py_ssize_t stop):
    return new_block(layout, layout.n_dense, start, stop, block_rows(layout.n_dense))


cdef inline bint is_wide(Block block, Py_ssize_t column) noexcept nogil:
    return column < block.width and block.layout.columns[column].wide


cdef inline bint is_selected(Block block, Py_ssize_t row) noexcept nogil:
    return not block.layout.selected or block.layout.selected[block.start + row]


cdef inline specialised fill(
    double[::1] values, Py_ssize_t start, Py_ssize_t stop, double value
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        values[row] = value


cdef inline void clear_padding(Block block) noexcept nogil:
    cdef Py_ssize_t column, row
    for row in range(block.count, block.length):
        block.has_ones = False
        for column in range(block.width + 1):
            block.hi[column, row] = block.lo[column, row] = 0.0


cdef inline specialised set_unusable(Block block, double[::1] values, double value) noexcept nogil:
    """In the unusable rows and the padding."""
    cdef Py_ssize_t row
    if not block.n_unusable:
        fill(values, block.count, block.length, value)
        return
    for row from 0 <= row < block.length by LANES:
        vstore(&values[row], vif_less(vzero(), vload(&block.usable[row]), vload(&values[row]), vsplat(value)))


cdef inline void clear_lanes(double* values, vec usable) noexcept nogil:
    vstore(values, vif_less(vzero(), usable, vload(values), vzero()))


cdef inline void clear_few(Block block) noexcept nogil:
    """Visit only the vectors that have an unusable row."""
    cdef vec usable
    cdef Py_ssize_t column, row
    for row from 0 <= row < block.length by LANES:
        usable = vload(&block.usable[row])
        if vsum(usable) < LANES:
            for column in range(block.width + 1):
                clear_lanes(&block.hi[column, row], usable)
                if is_wide(block, column):
                    clear_lanes(&block.lo[column, row], usable)


cdef inline void clear_unusable(Block block) noexcept nogil:
    """Zero the unusable rows and the padding, so that they add nothing. The other rows stay in place."""
    cdef Py_ssize_t column
    block.has_ones &= not block.n_unusable
    if block.n_unusable and block.width > 4 and 4 * LANES * block.n_unusable < block.count:
        clear_few(block)
    elif block.n_unusable:
        for column in range(block.width + 1):
            set_unusable(block, block.hi[column], 0.0)
            if is_wide(block, column):
                set_unusable(block, block.lo[column], 0.0)
    clear_padding(block)


cdef inline Py_ssize_t count_usable(Block block) noexcept nogil:
    cdef vec total = vzero()
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        total = total + vload(&block.usable[row])
    return <Py_ssize_t>vsum(total)


cdef inline void pack_columns(
    Block block, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t place, Py_ssize_t start, const double* origin
) noexcept nogil:
    """Read the layout's columns `first` to `stop` into the block's from `place` on."""
    cdef const Layout* layout = block.layout
    cdef Py_ssize_t count = block.count
    cdef int taken
    while first < stop:
        taken = count_neighbours(layout, first, stop)
        if first + taken <= layout.n_dense:
            fetch_early(&block.ahead, first, first + taken)
        if taken > 1:
            gather_neighbours(layout, first, taken, start, count, origin, &block.hi[place, 0], block.stride)
        else:
            gather(layout, first, start, count, origin, &block.hi[place, 0], &block.lo[place, 0])
        first += taken
        place += taken


cdef inline void pack(Block block, Py_ssize_t start, Py_ssize_t stop, const double* origin) noexcept nogil:
    """Read as many rows from `start` as fit, as `gather` does. The last column gets the plain weights.

    Excluded rows become zeros, so that nothing later sees what they held.
    """
    cdef const Layout* layout = block.layout
    cdef Py_ssize_t count = min(block.capacity, stop - start)
    cdef Py_ssize_t width = block.width
    block.start = start
    block.count = count
    block.length = (count + LANES - 1) // LANES * LANES
    block.n_unusable = block.n_missing = block.n_excluded = 0
    block.has_low = False
    pack_columns(block, 0, width, 0, start, origin)
    if layout.weighted:
        gather(layout, layout.weights_index, start, count, NULL, &block.hi[width, 0], &block.lo[width, 0])
    elif not block.has_ones:
        fill(block.hi[width], 0, block.capacity, 1.0)
        block.has_ones = True
    if layout.selected:
        gather_selection(layout, start, count, &block.usable[0])
        fill(block.usable, count, block.length, 0.0)
        block.n_unusable = block.n_excluded = count - count_usable(block)
    clear_unusable(block)


cdef inline bint is_finite(Block block, Py_ssize_t column) noexcept nogil:
    """It may also be false for what lies past the block's length."""
    cdef vec[UNROLL] probes
    cdef Py_ssize_t row
    cdef int k
    for k in range(UNROLL):
        probes[k] = vzero()
    for row from 0 <= row < block.length by UNROLL * LANES:
        for k in range(UNROLL):
            probes[k] = vmuladd(vload(&block.hi[column, row + k * LANES]), vzero(), probes[k])
    return vsum((probes[0] + probes[1]) + (probes[2] + probes[3])) == 0.0


cdef inline bint pack_codes(Block block, Py_ssize_t factor, Py_ssize_t start) noexcept nogil:
    """Does any row lack a level?"""
    cdef int32_t* codes = &block.codes[factor, 0]
    cdef int32_t signs = 0
    cdef Py_ssize_t row
    gather_codes(&block.layout.columns[block.layout.factor_starts[factor]], start, block.count, codes)
    for row in range(block.count):
        signs |= codes[row]
    return signs < 0


cdef inline bint probe_codes(Block block) noexcept nogil:
    """Set `probe` to NaN where a selected row has no level. May there be such a row?"""
    cdef double* probe = &block.probe[0]
    cdef const int32_t* codes
    cdef bint found = False
    cdef Py_ssize_t factor, row
    for factor in range(block.layout.n_factors):
        if pack_codes(block, factor, block.start):
            found = True
            codes = &block.codes[factor, 0]
            for row in range(block.count):
                probe[row] = NAN if codes[row] < 0 else probe[row]
    if found and block.n_excluded:
        for row from 0 <= row < block.length by LANES:
            vstore(probe + row, vif_less(vzero(), vload(&block.usable[row]), vload(probe + row), vzero()))
    return found


cdef inline bint probe_column(Block block, Py_ssize_t column) noexcept nogil:
    """Set `probe` to NaN where a cell is not finite, and count the NaNs. Is any cell infinite?"""
    cdef vec one = vsplat(1.0)
    cdef vec n_missing = vzero()
    cdef vec largest = vzero()
    cdef vec size
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        size = vabs(vload(&block.hi[column, row]))
        vstore(&block.probe[row], vmuladd(size, vzero(), vload(&block.probe[row])))
        n_missing = n_missing + vif_less(-one, size, vzero(), one)
        largest = vmax(size, largest)
    block.missing_cells[column] += <Py_ssize_t>vsum(n_missing)
    return vsum(vif_less(largest, vsplat(INFINITY), vzero(), one)) > 0.0


cdef inline bint are_weights_positive(Block block) noexcept nogil:
    cdef vec lightest = vsplat(1.0)
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        lightest = vmin(vload(&block.hi[block.width, row]), lightest)
    return vsum(vif_less(vzero(), lightest, vzero(), vsplat(1.0))) == 0.0


cdef inline bint find_unusable(Block block) noexcept nogil:
    """From the probe and the weights. Is any weight negative?"""
    cdef vec one = vsplat(1.0)
    cdef vec n_usable = vzero()
    cdef vec n_missing = vzero()
    cdef vec lightest = vzero()
    cdef vec probe, weight, usable
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        probe = vload(&block.probe[row])
        weight = vload(&block.hi[block.width, row])
        usable = vif_less(vzero(), probe + weight, one, vzero())
        vstore(&block.usable[row], usable)
        n_usable = n_usable + usable
        n_missing = n_missing + vif_less(probe, one, vzero(), one)
        lightest = vmin(weight, lightest)
    block.n_unusable = block.count - <Py_ssize_t>vsum(n_usable)
    block.n_missing = <Py_ssize_t>vsum(n_missing)
    return vsum(lightest) < 0.0


cdef inline Py_ssize_t fault_in_row(Block block, Py_ssize_t row, bint allow_missing) noexcept nogil:
    """The layout's first column whose cell is an error, or -1."""
    cdef Py_ssize_t uncoded = -1
    cdef double value
    cdef Py_ssize_t column
    if not allow_missing and is_selected(block, row):
        uncoded = first_missing_factor(block.layout, block.start + row)
    if uncoded >= 0:
        return uncoded
    for column in range(block.width + block.layout.weighted):
        value = block.hi[column, row]
        if isinf(value) or (isnan(value) and not allow_missing) or (column == block.width and value < 0.0):
            return column if column < block.width else block.layout.weights_index
    return -1


cdef inline Py_ssize_t screen(Block block, bint allow_missing) noexcept nogil:
    """Mark the unusable rows of a freshly packed block. Returns the first row that is an error, or -1."""
    cdef bint has_gaps = False
    cdef bint is_faulty = False
    cdef Py_ssize_t column, row
    fill(block.probe, 0, block.length, 0.0)
    for column in range(block.width + block.layout.weighted):
        if not is_finite(block, column):
            has_gaps = True
            is_faulty |= probe_column(block, column)
    has_gaps |= probe_codes(block)
    if has_gaps or (block.layout.weighted and not are_weights_positive(block)):
        is_faulty |= find_unusable(block)
    if is_faulty or (block.n_missing and not allow_missing):
        for row in range(block.count):
            if fault_in_row(block, row, allow_missing) >= 0:
                return row
    return -1


cdef inline void list_usable(Block block) noexcept nogil:
    """Fill `kept`, without a branch that a random selection would make unpredictable."""
    cdef Py_ssize_t[::1] kept = block.kept
    cdef double[::1] usable = block.usable
    cdef Py_ssize_t n_kept = 0
    cdef Py_ssize_t row
    for row in range(block.count):
        kept[n_kept] = row
        n_kept += usable[row] > 0.0


cdef inline specialised close_up(Block block, double[::1] values) noexcept nogil:
    """Move a column's usable rows together, as `list_usable` found them."""
    cdef Py_ssize_t row
    for row in range(block.count - block.n_unusable):
        values[row] = values[block.kept[row]]


cdef inline void remove_unusable(Block block) noexcept nogil:
    """Move the other rows together, in order."""
    cdef Py_ssize_t column
    if block.n_unusable:
        block.has_ones = False
        list_usable(block)
        for column in range(block.width + 1):
            close_up(block, block.hi[column])
            if is_wide(block, column):
                close_up(block, block.lo[column])
        block.count -= block.n_unusable
        block.length = (block.count + LANES - 1) // LANES * LANES
        block.n_unusable = 0
    clear_padding(block)


cdef inline void shift(Block block, Py_ssize_t column, double origin) noexcept nogil:
    """Turn a column that was packed without an origin into rounded differences from this one."""
    cdef bint wide = is_wide(block, column)
    cdef vec difference
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        difference = vload(&block.hi[column, row]) - vsplat(origin)
        if wide:
            difference = difference + vload(&block.lo[column, row])
        vstore(&block.hi[column, row], difference)


cdef inline double weigh(Block block) noexcept nogil:
    """Replace the weights by their roots and multiply those into the data. Returns the weights' sum."""
    cdef Py_ssize_t roots = block.width
    cdef vec total = vzero()
    cdef Py_ssize_t column, row
    for row from 0 <= row < block.length by LANES:
        total = total + vload(&block.hi[roots, row])
        vstore(&block.hi[roots, row], vsqrt(vload(&block.hi[roots, row])))
    for column in range(block.width):
        for row from 0 <= row < block.length by LANES:
            vstore(&block.hi[column, row], vload(&block.hi[column, row]) * vload(&block.hi[roots, row]))
    return vsum(total)


cdef inline double log_weight(Block block) noexcept nogil:
    """Σ ln w over the positive weights, from their exponents and the product of their mantissas."""
    cdef vec mantissas = vsplat(1.0)
    cdef vec exponents = vzero()
    cdef vec weight
    cdef double product = 1.0
    cdef Py_ssize_t row
    cdef int lane
    for row from 0 <= row < block.length by LANES:
        weight = vload(&block.hi[block.width, row])
        weight = vif_less(vzero(), weight, weight, vsplat(1.0))
        mantissas = mantissas * vmantissa(weight)
        exponents = exponents + vexponent(weight)
    for lane in range(LANES):
        product *= vlane(mantissas, lane)
    return log(product) + M_LN2 * vsum(exponents)
