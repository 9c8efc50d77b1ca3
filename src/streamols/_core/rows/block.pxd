# A block of rows, packed column by column so that it stays in cache.
#
# After the data comes one more column, the root weights: √w, or ones. Multiplied into the others, it
# makes every weighted sum a plain inner product, and its own products are the sums of the columns.

from libc.math cimport INFINITY, M_LN2, NAN, isinf, isnan, log
from libc.string cimport memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    LANES, PADDING, round_up, staggered, vabs, vec, vif_less, vkeep, vlane, vload, vmax, vmin, vmuladd, vset,
    vshift_right, vsplat, vsqrt, vstore, vsum, vzero,
)
from streamols._core.rows.gather cimport count_neighbours, gather, gather_neighbours, gather_selection
from streamols._core.rows.lookahead cimport Lookahead, fetch_early, fetch_start, open_lookahead
from streamols._core.rows.table cimport Column, Table, code_at, first_missing_factor


cdef enum:
    UNROLL = 4  # vectors that a loop may take at once; the columns have room for them


ctypedef struct Block:
    const Table* table
    Py_ssize_t width  # the table's leading columns that are packed; the root weights have this index
    Py_ssize_t capacity, stride
    double* hi
    double* lo
    double* norms
    double* probe  # a column of scratch space
    Py_ssize_t count  # rows in use
    Py_ssize_t length  # `count`, rounded up to whole vectors
    Py_ssize_t start  # the table's row that comes first
    double* usable  # if there are holes: 0 for a row that is excluded, missing or weighs nothing, else 1
    Py_ssize_t* kept  # scratch space for the numbers of the usable rows
    Py_ssize_t n_holes, n_missing, n_excluded
    double* missing_cells  # by column, in all the blocks so far
    bint has_low  # every column's `lo` counts, not just a wide one's
    bint has_ones  # the root weights still hold ones from the previous block
    Lookahead ahead


cdef inline Py_ssize_t block_rows(Py_ssize_t width) noexcept nogil:
    """Narrow blocks fit the first-level cache with their source; wide ones amortize each tile's end."""
    if width > 20:
        return 256 if width < 192 else 512
    return min(max(1536 // (width + 1) // 32 * 32, 128), 128 * LANES)


cdef inline void open_block(
    Block* block, Arena arena, const Table* table, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop
) except *:
    """Make room for packing the first `width` columns of rows `start` to `stop`, in order."""
    open_block_of(block, arena, table, width, start, stop, block_rows(width))


cdef inline void open_block_of(
    Block* block, Arena arena, const Table* table, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t capacity,
) except *:
    cdef Py_ssize_t n_columns = round_up(width + 1, PADDING)
    block.table = table
    block.width = width
    fetch_start(table, start, min(capacity, stop - start))
    block.capacity = min(capacity, stop - start)
    block.stride = staggered(round_up(block.capacity, UNROLL * LANES) + 1)
    # The spare cell before each column lets `difference` read the row before the first.
    block.hi = arena.zeros((2 * n_columns + 4) * block.stride + 2 * n_columns) + block.stride
    block.lo = block.hi + n_columns * block.stride
    block.probe = block.lo + n_columns * block.stride
    block.kept = <Py_ssize_t*>(block.probe + block.stride)
    block.usable = block.probe + 2 * block.stride
    block.norms = block.probe + 3 * block.stride
    block.missing_cells = block.norms + n_columns
    block.has_ones = False
    open_lookahead(&block.ahead, arena, table, start, block.capacity if stop - start > 2 * capacity else 0)


cdef inline double* highs(const Block* block, Py_ssize_t column) noexcept nogil:
    return block.hi + column * block.stride


cdef inline double* lows(const Block* block, Py_ssize_t column) noexcept nogil:
    return block.lo + column * block.stride


cdef inline bint is_wide(const Block* block, Py_ssize_t column) noexcept nogil:
    return column < block.width and block.table.columns[column].wide


cdef inline void fill(double* values, Py_ssize_t start, Py_ssize_t stop, double value) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, stop):
        values[row] = value


cdef inline void clear_padding(Block* block) noexcept nogil:
    cdef Py_ssize_t column, row
    for row in range(block.count, block.length):
        block.has_ones = False
        for column in range(block.width + 1):
            highs(block, column)[row] = 0.0
            lows(block, column)[row] = 0.0


cdef inline void pack_columns(
    Block* block, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t place, Py_ssize_t start, const double* origin
) noexcept nogil:
    """Read the table's columns `first` to `stop` into the block's from `place` on."""
    cdef const Table* table = block.table
    cdef Py_ssize_t count = block.count
    cdef int taken
    while first < stop:
        taken = count_neighbours(table, first, stop)
        if first + taken <= table.n_dense:
            fetch_early(&block.ahead, first, first + taken)
        if taken > 1:
            gather_neighbours(table, first, taken, start, count, origin, highs(block, place), block.stride)
        else:
            gather(table, first, start, count, origin, highs(block, place), lows(block, place))
        first += taken
        place += taken


cdef inline void set_holes(const Block* block, double* values, double value) noexcept nogil:
    cdef const double* usable = block.usable
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        vstore(values + k * LANES, vif_less(
            vzero(), vload(usable + k * LANES), vload(values + k * LANES), vsplat(value)
        ))


cdef inline void clear_holes(Block* block) noexcept nogil:
    """Zero the holes and the padding, so that they add nothing. The other rows stay in place."""
    cdef Py_ssize_t column
    if block.n_holes:
        block.has_ones = False
        for column in range(block.width + 1):
            set_holes(block, highs(block, column), 0.0)
            if is_wide(block, column):
                set_holes(block, lows(block, column), 0.0)
    clear_padding(block)


cdef inline Py_ssize_t count_usable(const Block* block) noexcept nogil:
    cdef vec total = vzero()
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        total = total + vload(block.usable + k * LANES)
    return <Py_ssize_t>vsum(total)


cdef inline void pack(Block* block, Py_ssize_t start, Py_ssize_t stop, const double* origin) noexcept nogil:
    """Read as many rows from `start` as fit, as `gather` does. The last column gets the plain weights.

    Excluded rows become zeros, so that nothing later sees what they held.
    """
    cdef const Table* table = block.table
    cdef Py_ssize_t count = min(block.capacity, stop - start)
    cdef Py_ssize_t width = block.width
    block.start = start
    block.count = count
    block.length = round_up(count, LANES)
    block.n_holes = block.n_missing = block.n_excluded = 0
    block.has_low = False
    pack_columns(block, 0, width, 0, start, origin)
    if table.weighted:
        gather(table, table.weights_index, start, count, NULL, highs(block, width), lows(block, width))
    elif not block.has_ones:
        fill(highs(block, width), 0, block.capacity, 1.0)
        block.has_ones = True
    if table.selected:
        gather_selection(table, start, count, block.usable)
        fill(block.usable, count, block.length, 0.0)
        block.n_holes = block.n_excluded = count - count_usable(block)
    clear_holes(block)


cdef inline bint probe_cells(Block* block) noexcept nogil:
    """Set `probe` to NaN where a cell is not finite, else to 0. Is there such a row?"""
    cdef Py_ssize_t n_columns = block.width + block.table.weighted
    cdef vec[UNROLL] probes
    cdef vec total = vzero()
    cdef Py_ssize_t column
    cdef int k
    cdef Py_ssize_t row = 0
    while row < block.length:
        for k in range(UNROLL):
            probes[k] = vzero()
        for column in range(n_columns):
            for k in range(UNROLL):
                probes[k] = vmuladd(vload(highs(block, column) + row + k * LANES), vzero(), probes[k])
        for k in range(UNROLL):
            vstore(block.probe + row + k * LANES, probes[k])
        total = total + ((probes[0] + probes[1]) + (probes[2] + probes[3]))
        row += UNROLL * LANES
    return not vsum(total) == 0.0


cdef inline bint is_selected(const Block* block, Py_ssize_t row) noexcept nogil:
    return not block.table.selected or block.table.selected[block.start + row]


cdef inline bint probe_codes(Block* block) noexcept nogil:
    """Set `probe` to NaN where a selected row has no level. Is there such a row?"""
    cdef const Table* table = block.table
    cdef const Column* indicator
    cdef bint found = False
    cdef Py_ssize_t factor, row
    for factor in range(table.n_factors):
        indicator = &table.columns[table.factor_starts[factor]]
        for row in range(block.count):
            if code_at(indicator, block.start + row) < 0 and is_selected(block, row):
                block.probe[row] = NAN
                found = True
    return found


cdef inline bint count_missing_cells(Block* block) noexcept nogil:
    """Add each column's NaNs to `missing_cells`. Is any cell infinite?"""
    cdef vec largest = vzero()
    cdef vec n_missing, size
    cdef Py_ssize_t column, k
    for column in range(block.width + block.table.weighted):
        n_missing = vzero()
        for k in range(block.length // LANES):
            size = vabs(vload(highs(block, column) + k * LANES))
            n_missing = n_missing + vif_less(vsplat(-1.0), size, vzero(), vsplat(1.0))
            largest = vmax(size, largest)
        block.missing_cells[column] += vsum(n_missing)
    return vsum(vif_less(largest, vsplat(INFINITY), vzero(), vsplat(1.0))) > 0.0


cdef inline bint find_holes(Block* block) noexcept nogil:
    """From the probe and the weights. Is any weight negative?"""
    cdef const double* weights = highs(block, block.width)
    cdef vec one = vsplat(1.0)
    cdef vec n_missing = vzero()
    cdef vec lightest = vzero()
    cdef vec probe, weight
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        probe, weight = vload(block.probe + k * LANES), vload(weights + k * LANES)
        vstore(block.usable + k * LANES, vif_less(vzero(), probe + weight, one, vzero()))
        n_missing = n_missing + vif_less(probe, one, vzero(), one)
        lightest = vmin(weight, lightest)
    block.n_holes = block.count - count_usable(block)
    block.n_missing = <Py_ssize_t>vsum(n_missing)
    return vsum(lightest) < 0.0


cdef inline Py_ssize_t fault_in_row(const Block* block, Py_ssize_t row, bint allow_missing) noexcept nogil:
    """The table's first column whose cell is an error, or -1."""
    cdef Py_ssize_t uncoded = -1
    cdef double value
    cdef Py_ssize_t column
    if not allow_missing and is_selected(block, row):
        uncoded = first_missing_factor(block.table, block.start + row)
    if uncoded >= 0:
        return uncoded
    for column in range(block.width + block.table.weighted):
        value = highs(block, column)[row]
        if isinf(value) or (isnan(value) and not allow_missing) or (column == block.width and value < 0.0):
            return column if column < block.width else block.table.weights_index
    return -1


cdef inline Py_ssize_t screen(Block* block, bint allow_missing) noexcept nogil:
    """Find the holes of a freshly packed block. Returns the first row that is an error, or -1."""
    cdef bint has_gaps = probe_cells(block)
    cdef bint is_faulty = has_gaps and count_missing_cells(block)
    cdef Py_ssize_t row
    has_gaps |= probe_codes(block)
    if has_gaps or block.table.weighted:
        is_faulty |= find_holes(block)
    if is_faulty or (block.n_missing and not allow_missing):
        for row in range(block.count):
            if fault_in_row(block, row, allow_missing) >= 0:
                return row
    return -1


cdef inline void list_usable(Block* block) noexcept nogil:
    """Fill `kept`, without a branch that a random selection would make unpredictable."""
    cdef Py_ssize_t n_kept = 0
    cdef Py_ssize_t row
    for row in range(block.count):
        block.kept[n_kept] = row
        n_kept += <Py_ssize_t>block.usable[row]


cdef inline void close_up(double* values, const Block* block) noexcept nogil:
    """Move a column's usable rows together, as `list_usable` found them."""
    cdef const Py_ssize_t* kept = block.kept
    cdef Py_ssize_t row
    for row in range(block.count - block.n_holes):
        values[row] = values[kept[row]]


cdef inline void remove_holes(Block* block) noexcept nogil:
    """Move the other rows together, in order."""
    cdef Py_ssize_t column
    if block.n_holes:
        block.has_ones = False
        list_usable(block)
        for column in range(block.width + 1):
            close_up(highs(block, column), block)
            if is_wide(block, column):
                close_up(lows(block, column), block)
        block.count -= block.n_holes
        block.length = round_up(block.count, LANES)
        block.n_holes = 0
    clear_padding(block)


cdef inline void shift(Block* block, Py_ssize_t column, double origin) noexcept nogil:
    """Turn a column that was packed without an origin into rounded differences from this one."""
    cdef double* hi = highs(block, column)
    cdef const double* lo = lows(block, column)
    cdef Py_ssize_t row
    if is_wide(block, column):
        for row in range(block.length):
            hi[row] = (hi[row] - origin) + lo[row]
    else:
        for row in range(block.length):
            hi[row] -= origin


cdef inline double weigh(Block* block) noexcept nogil:
    """Replace the weights by their roots and multiply those into the data. Returns the weights' sum."""
    cdef double* roots = highs(block, block.width)
    cdef double* values
    cdef vec total = vzero()
    cdef Py_ssize_t n_vectors = block.length // LANES
    cdef Py_ssize_t column, k
    for k in range(n_vectors):
        total = total + vload(roots + k * LANES)
        vstore(roots + k * LANES, vsqrt(vload(roots + k * LANES)))
    for column in range(block.width):
        values = highs(block, column)
        for k in range(n_vectors):
            vstore(values + k * LANES, vload(values + k * LANES) * vload(roots + k * LANES))
    return vsum(total)


cdef inline double log_weight(const Block* block) noexcept nogil:
    """Σ ln w over the positive weights, from their exponents and the product of their mantissas."""
    cdef const double* weights = highs(block, block.width)
    cdef vec mantissas = vsplat(1.0)
    cdef vec exponents = vzero()
    cdef vec weight
    cdef double product = 1.0
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        weight = vload(weights + k * LANES)
        weight = vif_less(vzero(), weight, weight, vsplat(1.0))
        mantissas = mantissas * vset(vkeep(weight, 0x000FFFFFFFFFFFFFULL), 0x3FF0000000000000ULL)
        # Planted in the mantissa of 2⁵², the biased exponent reads as a number.
        exponents = exponents + (
            vset(vshift_right(weight, 52), 0x4330000000000000ULL) - vsplat(4503599627370496.0 + 1023.0)
        )
    for k in range(LANES):
        product *= vlane(mantissas, <int>k)
    return log(product) + M_LN2 * vsum(exponents)


cdef inline void zero_lows(Block* block, Py_ssize_t column) noexcept nogil:
    memset(lows(block, column), 0, block.length * sizeof(double))
