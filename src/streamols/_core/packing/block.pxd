# A block of rows, packed column by column so that it stays in cache.
#
# After the data comes one more column, the root weights: √w, or ones. Multiplied into the others, it
# makes every weighted sum a plain inner product, and its own products are the sums of the columns.

from libc.math cimport M_LN2, NAN, isinf, isnan, log
from libc.string cimport memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    LANES, PADDING, round_up, staggered, vec, vif_less, vkeep, vlane, vload, vmin, vmuladd, vset,
    vshift_right, vsplat, vsqrt, vstore, vsum, vzero,
)
from streamols._core.packing.gather cimport count_neighbours, gather, gather_neighbours
from streamols._core.packing.lookahead cimport Lookahead, fetch_early, fetch_start, open_lookahead
from streamols._core.packing.table cimport Column, Table, code_at
from streamols._core.summing.tiles cimport Columns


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
    Py_ssize_t* holes  # rows that are missing or weigh nothing, in order
    Py_ssize_t n_holes, n_missing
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
    block.hi = arena.zeros((2 * n_columns + 3) * block.stride + n_columns) + block.stride
    block.lo = block.hi + n_columns * block.stride
    block.probe = block.lo + n_columns * block.stride
    block.holes = <Py_ssize_t*>(block.probe + block.stride)
    block.norms = block.probe + 2 * block.stride
    block.has_ones = False
    open_lookahead(&block.ahead, arena, table, start, block.capacity if stop - start > 2 * capacity else 0)


cdef inline double* highs(const Block* block, Py_ssize_t column) noexcept nogil:
    return block.hi + column * block.stride


cdef inline double* lows(const Block* block, Py_ssize_t column) noexcept nogil:
    return block.lo + column * block.stride


cdef inline bint is_wide(const Block* block, Py_ssize_t column) noexcept nogil:
    return column < block.width and block.table.columns[column].wide


cdef inline Columns as_columns(const Block* block) noexcept nogil:
    cdef Columns columns
    columns.hi = block.hi
    columns.lo = block.lo if block.has_low else NULL
    columns.norms = block.norms
    columns.stride = block.stride
    columns.length = block.length
    return columns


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


cdef inline void pack(Block* block, Py_ssize_t start, Py_ssize_t stop, const double* origin) noexcept nogil:
    """Read as many rows from `start` as fit, as `gather` does. The last column gets the plain weights."""
    cdef const Table* table = block.table
    cdef Py_ssize_t count = min(block.capacity, stop - start)
    cdef Py_ssize_t width = block.width
    cdef const Column* indicator
    cdef Py_ssize_t factor, row
    block.count = count
    block.length = round_up(count, LANES)
    block.n_holes = block.n_missing = 0
    block.has_low = False
    pack_columns(block, 0, width, 0, start, origin)
    if table.weighted:
        gather(table, table.weights_index, start, count, NULL, highs(block, width), lows(block, width))
    elif not block.has_ones:
        fill(highs(block, width), 0, block.capacity, 1.0)
        block.has_ones = True
    for factor in range(table.n_factors):
        indicator = &table.columns[table.factor_starts[factor]]
        for row in range(count):
            if code_at(indicator, start + row) < 0 and not isinf(block.hi[row]):
                block.hi[row] = NAN  # a row without a level is missing
    clear_padding(block)


cdef inline bint probe_rows(Block* block) noexcept nogil:
    """Set `probe` to NaN where a cell is not finite, else to 0. Is any row amiss?"""
    cdef Py_ssize_t n_columns = block.width + block.table.weighted
    cdef const double* weights = highs(block, block.width)
    cdef vec[UNROLL] probes
    cdef vec total = vzero()
    cdef vec lightest = vsplat(1.0)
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
        if block.table.weighted:
            for k in range(UNROLL):
                lightest = vmin(lightest, vload(weights + row + k * LANES))
        row += UNROLL * LANES
    return not vsum(total + vif_less(vzero(), lightest, vzero(), vsplat(1.0))) == 0.0


cdef inline Py_ssize_t fault_in_row(const Block* block, Py_ssize_t row, bint allow_missing) noexcept nogil:
    """The first column whose cell is an error, or -1."""
    cdef double value
    cdef Py_ssize_t column
    for column in range(block.width + block.table.weighted):
        value = highs(block, column)[row]
        if isinf(value) or (isnan(value) and not allow_missing) or (column == block.width and value < 0.0):
            return column
    return -1


cdef inline Py_ssize_t screen(Block* block, bint allow_missing) noexcept nogil:
    """List the holes of a freshly packed block. Returns the first row that is an error, or -1."""
    cdef const double* weights = highs(block, block.width)
    cdef Py_ssize_t row
    if not probe_rows(block):
        return -1
    for row in range(block.count):
        if not block.probe[row] + weights[row] > 0.0:
            if fault_in_row(block, row, allow_missing) >= 0:
                return row
            block.holes[block.n_holes] = row
            block.n_holes += 1
            block.n_missing += isnan(block.probe[row]) != 0
    return -1


cdef inline void clear_holes(Block* block) noexcept nogil:
    """Zero the holes and the padding, so that they add nothing. The other rows stay in place."""
    cdef Py_ssize_t column, k
    if block.n_holes:
        block.has_ones = False
        for column in range(block.width + 1):
            for k in range(block.n_holes):
                highs(block, column)[block.holes[k]] = 0.0
    clear_padding(block)


cdef inline void close_up(double* values, const Block* block) noexcept nogil:
    cdef Py_ssize_t k, row, stop
    for k in range(block.n_holes):
        stop = block.holes[k + 1] if k + 1 < block.n_holes else block.count
        for row in range(block.holes[k] + 1, stop):
            values[row - k - 1] = values[row]


cdef inline void remove_holes(Block* block) noexcept nogil:
    """Move the other rows together, in order."""
    cdef Py_ssize_t column
    if block.n_holes:
        block.has_ones = False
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
