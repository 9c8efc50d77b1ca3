# The exact route from rows to sums. Each block takes its own origin and scale, so any finite data will do.
#
# Contract: a cross product errs by about 2⁻¹⁰⁰ of the product of the columns' lengths about those origins.

from libc.float cimport DBL_MIN
from libc.math cimport sqrt

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, power_of_two, specialised, vabs, vec, vlane, vleast, vload, vmax, vmin, vmuladd,
    vpreceding, vsplat, vstore, vsum, vzero,
)
from streamols._core.kernels.tiles cimport Operands, Products, add_gram, count_tiles, operands_of
from streamols._core.moments.merging cimport clear_moments, merge_runs
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, centre
from streamols._core.rows.block cimport Block, fill, is_wide, log_weight, remove_unusable
from streamols._core.rows.lookahead cimport look_past


ctypedef struct Range:
    double least, most


cdef inline double unit_for(double size) noexcept nogil:
    return max(power_of_two(size), DBL_MIN) if size > 0.0 else 1.0


cdef inline vdd.Pair pairs_at(Block block, Py_ssize_t column, Py_ssize_t row) noexcept nogil:
    return vdd.load(&block.hi[column, row], &block.lo[column, row])


cdef inline specialised set_pairs(
    Block block, Py_ssize_t column, Py_ssize_t row, vdd.Pair value
) noexcept nogil:
    vdd.store(&block.hi[column, row], &block.lo[column, row], value)


cdef inline Range range_of(Block block, Py_ssize_t column) noexcept nogil:
    cdef vec low = vsplat(block.hi[column, 0])
    cdef vec high = low
    cdef vec values
    cdef Py_ssize_t row
    if block.count < LANES:
        for row in range(block.count):
            low = vmin(low, vsplat(block.hi[column, row]))
            high = vmax(high, vsplat(block.hi[column, row]))
    else:
        for row from 0 <= row < block.count by LANES:
            values = vload(&block.hi[column, min(row, block.count - LANES)])  # the last may overlap
            low = vmin(low, values)
            high = vmax(high, values)
    return Range(vleast(low), -vleast(-high))


cdef inline void take_roots(Block block, double unit) noexcept nogil:
    """Replace the weights by √w / unit in double-double, keeping w / unit² in `probe`."""
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec weight
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        weight = vload(&block.hi[block.width, row]) * per_unit * per_unit
        vstore(&block.probe[row], weight)
        set_pairs(block, block.width, row, vdd.square_root(vdd.of(weight)))


cdef inline double weighted_mean(Block block, Py_ssize_t column, double unit) noexcept nogil:
    """Taken about the first row, so that it is exact for a constant."""
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec first = vsplat(block.hi[column, 0]) * per_unit
    cdef vec total = vzero()
    cdef vec weight = vzero()
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        total = vmuladd(vload(&block.probe[row]), vload(&block.hi[column, row]) * per_unit - first, total)
        weight = weight + vload(&block.probe[row])
    return (vlane(first, 0) + vsum(total) / vsum(weight)) * unit


cdef inline void shift_exactly(Block block, Py_ssize_t column, double origin, double unit) noexcept nogil:
    """For an unweighted narrow column, and an origin that subtracts without rounding."""
    cdef vec squares = vzero()
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec value
    cdef Py_ssize_t row
    for row in range(block.count, block.length):
        block.hi[column, row] = origin
    for row from 0 <= row < block.length by LANES:
        value = (vload(&block.hi[column, row]) - vsplat(origin)) * per_unit
        vstore(&block.hi[column, row], value)
        squares = vmuladd(value, value, squares)
    block.norms[column] = sqrt(vsum(squares))


cdef inline bint shift_in_pairs(Block block, Py_ssize_t column, double origin, double unit) noexcept nogil:
    """Set a column to root weight · (x - origin) / unit in double-double. Is any low part not zero?"""
    cdef bint wide = is_wide(block, column)
    cdef vec per_unit = vsplat(1.0 / unit)
    cdef vec start = vsplat(-origin) * per_unit
    cdef vec squares = vzero()
    cdef vec low_sizes = vzero()
    cdef vdd.Pair value
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        value = vdd.exact_sum(vload(&block.hi[column, row]) * per_unit, start)
        if wide:
            value = vdd.exact_sum(value.hi, vmuladd(vload(&block.lo[column, row]), per_unit, value.lo))
        value = vdd.loose_product(value, pairs_at(block, block.width, row))
        set_pairs(block, column, row, value)
        squares = vmuladd(value.hi, value.hi, squares)
        low_sizes = low_sizes + vabs(value.lo)
    block.norms[column] = sqrt(vsum(squares))
    return vsum(low_sizes) > 0.0


cdef inline void require_lows(Block block) noexcept nogil:
    """Make every column's low parts count, in an unweighted block."""
    cdef Py_ssize_t column
    for column in range(block.width):
        if not is_wide(block, column):
            fill(block.lo[column], 0, block.length, 0.0)
    block.has_low = True


cdef inline void standardise(Block block) noexcept nogil:
    """Choose the origin and units for a block of usable rows, and move it to them with no rounding."""
    cdef Py_ssize_t width = block.width
    cdef bint weighted = block.layout.weighted
    cdef bint any_low = False
    cdef Range span
    cdef double size
    cdef Py_ssize_t column
    block.units[width] = 1.0
    if weighted:
        block.units[width] = unit_for(sqrt(range_of(block, width).most))
        take_roots(block, block.units[width])
    else:
        fill(block.lo[width], 0, block.length, 0.0)
    block.norms[width] = sqrt(<double>block.count) * (2.0 if weighted else 1.0)
    for column in range(width):
        span = range_of(block, column)
        size = max(span.most, -span.least)
        block.units[column] = unit_for(size)
        if weighted:
            block.origin[column] = weighted_mean(block, column, block.units[column])
        elif span.most - span.least <= 0.5 * size:  # within a factor of two, a difference is exact (Sterbenz)
            block.origin[column] = span.least + 0.5 * (span.most - span.least)
        else:
            block.origin[column] = 0.0
        if weighted or is_wide(block, column):
            any_low |= shift_in_pairs(block, column, block.origin[column], block.units[column])
        else:
            shift_exactly(block, column, block.origin[column], block.units[column])
    block.has_low = weighted
    if any_low and not weighted:
        require_lows(block)


cdef inline dd.Pair cell_of(Block block, Py_ssize_t column, Py_ssize_t row) noexcept nogil:
    return dd.pair(block.hi[column, row], block.lo[column, row] if block.has_low else 0.0)


cdef inline void record_edge(double[:, ::1] edge, Block block, Py_ssize_t row) noexcept nogil:
    """Undo the packing of one row."""
    cdef dd.Pair root = cell_of(block, block.width, row)
    cdef dd.Pair value
    cdef Py_ssize_t j
    for j in range(block.width):
        value = dd.scaled(dd.divide(cell_of(block, j, row), root), block.units[j])
        dd.set_item(edge, j, dd.add(value, dd.of(block.origin[j])))
    dd.set_item(edge, block.width, dd.scaled(root, block.units[block.width]))


cdef inline void difference_in_pairs(Block block) noexcept nogil:
    """Replace each row by its difference from the one before, and the first by zeros."""
    cdef vdd.Pair before, values
    cdef Py_ssize_t column, row
    if not block.has_low:
        require_lows(block)
    block.has_ones = False
    for column in range(block.width + 1):
        before = vdd.splat(dd.pair(block.hi[column, 0], block.lo[column, 0]))
        for row from 0 <= row < block.length by LANES:
            values = pairs_at(block, column, row)
            set_pairs(block, column, row, vdd.subtract(
                values, vdd.pair(vpreceding(before.hi, values.hi), vpreceding(before.lo, values.lo))
            ))
            before = values
        for row in range(block.count, block.length):
            block.hi[column, row] = block.lo[column, row] = 0.0
        block.norms[column] *= 2.0


cdef inline void sum_exactly(Sums sums, Block block) noexcept nogil:
    cdef Operands columns = operands_of(block)
    cdef Products out = Products(&sums.products[HI, 0, 0], &sums.products[LO, 0, 0], sums.stride)
    add_gram(&columns, block.width + 1, True, out, &block.ahead)
    centre(sums, block.origin, block.units)


cdef inline void sum_block(Moments moments, Block block) noexcept nogil:
    """Fill cleared moments from a screened block that was packed without an origin."""
    cdef Py_ssize_t n_tiles = count_tiles(block.width + 1, True) * (1 + moments.serial)
    remove_unusable(block)
    moments.n_rows = block.count
    moments.n_dropped = block.n_missing
    look_past(&block.ahead, n_tiles * (block.length // LANES))
    if block.count == 0:
        return
    if block.layout.weighted:
        moments.log_weight = log_weight(block)
    standardise(block)
    sum_exactly(moments.values, block)
    if moments.serial:
        record_edge(moments.first, block, 0)
        record_edge(moments.last, block, block.count - 1)
        difference_in_pairs(block)
        sum_exactly(moments.steps, block)


cdef inline void add_block_exactly(Moments total, Moments latest, Block block) noexcept nogil:
    """`sum_block`, after the rows of `total`. If there are any, `latest` serves as scratch space."""
    if total.n_rows or total.n_dropped:
        clear_moments(latest)
        sum_block(latest, block)
        merge_runs(total, total, latest)
    else:
        sum_block(total, block)
