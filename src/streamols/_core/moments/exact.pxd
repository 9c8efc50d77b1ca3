# The exact route from rows to sums. Each block takes its own origin and scale, so any finite data will do.

from libc.float cimport DBL_MIN
from libc.math cimport sqrt

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    LANES, power_of_two, vabs, vec, vlane, vleast, vload, vmax, vmin, vmuladd, vsplat, vstore, vsum, vzero,
)
from streamols._core.rows.block cimport (
    Block, fill, highs, is_wide, log_weight, lows, zero_lows,
)
from streamols._core.rows.lookahead cimport look_past
from streamols._core.moments.state cimport Edge, State
from streamols._core.moments.sums cimport Sums, centre
from streamols._core.kernels.tiles cimport Columns, Products, add_gram, as_columns, count_tiles


ctypedef struct Frame:  # what `centre` needs to know of how a block was packed
    double* origin
    double* units


cdef inline double unit_for(double size) noexcept nogil:
    return max(power_of_two(size), DBL_MIN) if size > 0.0 else 1.0


cdef inline void find_range(Block* block, Py_ssize_t column, double* least, double* most) noexcept nogil:
    cdef double* values = highs(block, column)
    cdef vec low = vsplat(values[0])
    cdef vec high = low
    cdef Py_ssize_t k
    for k in range(block.count // LANES):
        low = vmin(low, vload(values + k * LANES))
        high = vmax(high, vload(values + k * LANES))
    if block.count >= LANES:  # the last rows, some for the second time
        low = vmin(low, vload(values + block.count - LANES))
        high = vmax(high, vload(values + block.count - LANES))
    for k in range(block.count if block.count < LANES else 0):
        low = vmin(low, vsplat(values[k]))
        high = vmax(high, vsplat(values[k]))
    least[0] = vleast(low)
    most[0] = -vleast(-high)


cdef inline void take_roots(Block* block, double unit) noexcept nogil:
    """Replace the weights by √w / unit in double-double, keeping w / unit² in `probe`."""
    cdef double* hi = highs(block, block.width)
    cdef double* lo = lows(block, block.width)
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec weight
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        weight = vload(hi + k * LANES) * per_unit * per_unit
        vstore(block.probe + k * LANES, weight)
        vdd.store(hi, lo, k * LANES, vdd.square_root(vdd.of(weight)))


cdef inline double weighted_mean(const Block* block, Py_ssize_t column, double unit) noexcept nogil:
    """Taken about the first row, so that it is exact for a constant."""
    cdef const double* values = highs(block, column)
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec first = vsplat(values[0]) * per_unit
    cdef vec total = vzero()
    cdef vec weight = vzero()
    cdef Py_ssize_t k
    for k in range(block.length // LANES):
        total = vmuladd(vload(block.probe + k * LANES), vload(values + k * LANES) * per_unit - first, total)
        weight = weight + vload(block.probe + k * LANES)
    return (vlane(first, 0) + vsum(total) / vsum(weight)) * unit


cdef inline void shift_exactly(Block* block, Py_ssize_t column, double origin, double unit) noexcept nogil:
    """For an unweighted narrow column, and an origin that subtracts without rounding."""
    cdef double* values = highs(block, column)
    cdef vec squares = vzero()
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec value
    cdef Py_ssize_t k
    fill(values, block.count, block.length, origin)
    for k in range(block.length // LANES):
        value = (vload(values + k * LANES) - vsplat(origin)) * per_unit
        vstore(values + k * LANES, value)
        squares = vmuladd(value, value, squares)
    block.norms[column] = sqrt(vsum(squares))


cdef inline bint shift_in_pairs(Block* block, Py_ssize_t column, double origin, double unit) noexcept nogil:
    """Set a column to root weight · (x - origin) / unit in double-double. Is any low part not zero?"""
    cdef double* hi = highs(block, column)
    cdef double* lo = lows(block, column)
    cdef bint wide = is_wide(block, column)
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec start = vsplat(-origin) * per_unit
    cdef vec squares = vzero()
    cdef vec low_sizes = vzero()
    cdef vdd.Pair value
    cdef Py_ssize_t k, row
    for k in range(block.length // LANES):
        row = k * LANES
        value = vdd.exact_sum(vload(hi + row) * per_unit, start)
        if wide:
            value = vdd.exact_sum(value.hi, vmuladd(vload(lo + row), per_unit, value.lo))
        value = vdd.loose_product(value, vdd.load(highs(block, block.width), lows(block, block.width), row))
        vdd.store(hi, lo, row, value)
        squares = vmuladd(value.hi, value.hi, squares)
        low_sizes = low_sizes + vabs(value.lo)
    block.norms[column] = sqrt(vsum(squares))
    return vsum(low_sizes) > 0.0


cdef inline void require_lows(Block* block) noexcept nogil:
    """Make every column's low parts count, in an unweighted block."""
    cdef Py_ssize_t column
    for column in range(block.width):
        if not is_wide(block, column):
            zero_lows(block, column)
    block.has_low = True


cdef inline void standardise(Block* block, Frame frame) noexcept nogil:
    """Choose a frame for a block without holes and move the block into it, with no rounding."""
    cdef Py_ssize_t width = block.width
    cdef bint weighted = block.table.weighted
    cdef bint any_low = False
    cdef double least, most, size
    cdef Py_ssize_t column
    frame.units[width] = 1.0
    if weighted:
        find_range(block, width, &least, &most)
        frame.units[width] = unit_for(sqrt(most))
        take_roots(block, frame.units[width])
    else:
        zero_lows(block, width)
    block.norms[width] = sqrt(<double>block.count) * (2.0 if weighted else 1.0)
    for column in range(width):
        find_range(block, column, &least, &most)
        size = max(most, -least)
        frame.units[column] = unit_for(size)
        if weighted:
            frame.origin[column] = weighted_mean(block, column, frame.units[column])
        elif most - least <= 0.5 * size:  # within a factor of two, a difference is exact (Sterbenz)
            frame.origin[column] = least + 0.5 * (most - least)
        else:
            frame.origin[column] = 0.0
        if weighted or is_wide(block, column):
            any_low |= shift_in_pairs(block, column, frame.origin[column], frame.units[column])
        else:
            shift_exactly(block, column, frame.origin[column], frame.units[column])
    block.has_low = weighted
    if any_low and not weighted:
        require_lows(block)


cdef inline void record_edge(Edge edge, const Block* block, Py_ssize_t row, Frame frame) noexcept nogil:
    """Undo the packing of one row."""
    cdef Py_ssize_t width = block.width
    cdef dd.Pair root = dd.pair(highs(block, width)[row], lows(block, width)[row] if block.has_low else 0.0)
    cdef dd.Pair value
    cdef Py_ssize_t j
    for j in range(width):
        value = dd.pair(highs(block, j)[row], lows(block, j)[row] if block.has_low else 0.0)
        value = dd.scaled(dd.divide(value, root), frame.units[j])
        dd.store(edge.hi, edge.lo, j, dd.add(value, dd.of(frame.origin[j])))
    dd.store(edge.hi, edge.lo, width, dd.scaled(root, frame.units[width]))


cdef inline void difference_in_pairs(Block* block) noexcept nogil:
    """Replace each row by its difference from the one before, and the first by zeros."""
    cdef double* hi
    cdef double* lo
    cdef Py_ssize_t column, k
    if not block.has_low:
        require_lows(block)
    block.has_ones = False
    for column in range(block.width + 1):
        hi = highs(block, column)
        lo = lows(block, column)
        (hi - 1)[0] = hi[0]
        (lo - 1)[0] = lo[0]
        for k in range(block.length // LANES - 1, -1, -1):
            vdd.store(hi, lo, k * LANES, vdd.subtract(
                vdd.load(hi, lo, k * LANES), vdd.load(hi, lo, k * LANES - 1)
            ))
        fill(hi, block.count, block.length, 0.0)
        fill(lo, block.count, block.length, 0.0)
        block.norms[column] *= 2.0


cdef inline void sum_exactly(Sums* sums, Block* block, Frame frame) noexcept nogil:
    cdef Columns columns = as_columns(block)
    add_gram(&columns, block.width + 1, True, Products(sums.hi, sums.lo, sums.stride), &block.ahead)
    centre(sums, frame.origin, frame.units)


cdef inline void sum_block(State* state, Block* block, Frame frame) noexcept nogil:
    """Fill a cleared state from a block that was packed without an origin and has no holes."""
    cdef Py_ssize_t n_tiles = count_tiles(block.width + 1, True) * (1 + state.serial)
    state.n_rows = block.count
    state.n_dropped = block.n_missing
    look_past(&block.ahead, n_tiles * (block.length // LANES))
    if block.count == 0:
        return
    if block.table.weighted:
        state.log_weight = log_weight(block)
    standardise(block, frame)
    sum_exactly(&state.values, block, frame)
    if state.serial:
        record_edge(state.first, block, 0, frame)
        record_edge(state.last, block, block.count - 1, frame)
        difference_in_pairs(block)
        sum_exactly(&state.steps, block, frame)
