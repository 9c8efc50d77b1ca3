# The sums that involve factors, added up by level code, so that more levels cost a row nothing.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HALF, LANES, round_up, vec, vload, vsplat, vtranspose
from streamols._core.rows.block cimport Block, clear_holes, highs, is_wide, lows, open_block, pack, screen
from streamols._core.rows.table cimport Column, Table, code_at
from streamols._core.moments.exact cimport Frame, shift_in_pairs, take_roots, unit_for
from streamols._core.moments.state cimport State
from streamols._core.moments.sums cimport Sums, cell, centre, entry, norm_of, offset_of


ctypedef struct Scatter:
    Block block
    Frame frame
    Sums* gram
    Py_ssize_t* columns  # for each factor and row, the indicator that is not zero
    double* values_hi  # and its packed value
    double* values_lo
    double* products_hi
    double* products_lo
    double* records  # for each indicator, its products with the block's columns: high parts, then low
    Py_ssize_t record_width


cdef inline void choose_frame(Frame frame, const Sums* dense, const Table* table) noexcept nogil:
    """About the dense columns' means; indicators stay about zero, which keeps them sparse."""
    cdef double root_weight = sqrt(dense.weight.hi)
    cdef Py_ssize_t j, multiplier
    frame.units[table.width] = unit_for(root_weight) if table.weighted else 1.0
    for j in range(table.width):
        multiplier = table.columns[j].multiplier
        if j < dense.width:
            frame.origin[j] = dense.origin[j]
            frame.units[j] = unit_for(max(abs(dense.origin[j]), norm_of(dense, j) / root_weight))
        else:
            frame.units[j] = frame.units[multiplier] if multiplier >= 0 else 1.0


cdef inline void copy_dense(Sums* gram, const Sums* dense, Frame frame) noexcept nogil:
    """Enter the dense columns' sums as the plain products that `centre` expects."""
    cdef double per_root = 1.0 / frame.units[gram.width]
    cdef dd.Pair weight = dd.scaled(dd.scaled(dense.weight, per_root), per_root)
    cdef dd.Pair total, product
    cdef Py_ssize_t i, j
    dd.store(gram.hi, gram.lo, cell(gram, gram.width, gram.width), weight)
    for i in range(dense.width):
        total = dd.multiply(weight, dd.scaled(offset_of(dense, i), 1.0 / frame.units[i]))
        dd.store(gram.hi, gram.lo, cell(gram, gram.width, i), total)
        for j in range(i + 1):
            product = dd.scaled(entry(dense, i, j), dense.scale[i] / frame.units[i] * per_root)
            product = dd.scaled(product, dense.scale[j] / frame.units[j] * per_root)
            product = dd.add_product(product, total, dd.scaled(offset_of(dense, j), 1.0 / frame.units[j]))
            dd.store(gram.hi, gram.lo, cell(gram, i, j), product)


cdef inline void pack_factor(Scatter* scatter, Py_ssize_t factor, Py_ssize_t start) noexcept nogil:
    """Needs the root weights, and the dense columns as they were gathered."""
    cdef Block* block = &scatter.block
    cdef Py_ssize_t first = block.table.factor_starts[factor]
    cdef Py_ssize_t n_levels = block.table.factor_starts[factor + 1] - first
    cdef const Column* indicator = &block.table.columns[first]
    cdef Py_ssize_t at = factor * block.stride
    cdef Py_ssize_t multiplier = indicator.multiplier
    cdef vdd.Pair value, raw
    cdef int32_t code
    cdef Py_ssize_t row, k
    for row in range(block.length):
        code = code_at(indicator, start + row) if row < block.count else 0
        scatter.columns[at + row] = first + (code if 0 <= code < n_levels else 0)  # a hole adds zeros
    for k in range(block.length // LANES):
        row = k * LANES
        value = vdd.load(highs(block, block.width), lows(block, block.width), row)
        if multiplier >= 0:
            raw = vdd.of(vload(highs(block, multiplier) + row))
            if is_wide(block, multiplier):
                raw.lo = vload(lows(block, multiplier) + row)
            value = vdd.multiply(value, vdd.scaled(raw, vsplat(1.0 / scatter.frame.units[first])))
        vdd.store(scatter.values_hi, scatter.values_lo, at + row, value)


cdef inline void add_to_records(Scatter* scatter, Py_ssize_t factor, Py_ssize_t first) noexcept nogil:
    """Add the factor's products with LANES of the block's columns, from `first` on, a row at a time."""
    cdef const Block* block = &scatter.block
    cdef Py_ssize_t at = factor * block.stride
    cdef Py_ssize_t width = scatter.record_width
    cdef Py_ssize_t step = block.stride * sizeof(double)
    cdef const Py_ssize_t* columns = scatter.columns + at
    cdef vec[HALF] rows_hi, rows_lo
    cdef vdd.Pair value
    cdef double* record
    cdef Py_ssize_t k, row
    cdef int i
    for k in range(block.length // HALF):
        vtranspose(<const char*>(highs(block, first) + k * HALF), step, False, rows_hi)
        vtranspose(<const char*>(lows(block, first) + k * HALF), step, False, rows_lo)
        for i in range(HALF):
            row = k * HALF + i
            value = vdd.splat(dd.load(scatter.values_hi, scatter.values_lo, at + row))
            record = scatter.records + (columns[row] - block.width) * 2 * width
            vdd.store(record, record + width, first, vdd.add_product(
                vdd.load(record, record + width, first), value, vdd.pair(rows_hi[i], rows_lo[i])
            ))


cdef inline void add_crossed(Scatter* scatter, Py_ssize_t factor, Py_ssize_t other) noexcept nogil:
    """Add the products of a factor with an earlier one, or with itself."""
    cdef Py_ssize_t a = factor * scatter.block.stride
    cdef Py_ssize_t b = other * scatter.block.stride
    cdef Py_ssize_t stride = scatter.gram.stride
    cdef double* hi = scatter.gram.hi
    cdef double* lo = scatter.gram.lo
    cdef const double* values_hi = scatter.values_hi
    cdef const double* values_lo = scatter.values_lo
    cdef double* products_hi = scatter.products_hi
    cdef double* products_lo = scatter.products_lo
    cdef const Py_ssize_t* columns = scatter.columns
    cdef Py_ssize_t row, k, at
    for k in range(scatter.block.length // LANES):
        row = k * LANES
        vdd.store(products_hi, products_lo, row, vdd.loose_product(
            vdd.load(values_hi, values_lo, a + row), vdd.load(values_hi, values_lo, b + row)
        ))
    for row in range(scatter.block.count):
        at = columns[a + row] * stride + columns[b + row]
        dd.store(hi, lo, at, dd.add(dd.load(hi, lo, at), dd.load(products_hi, products_lo, row)))


cdef inline void copy_records(Scatter* scatter) noexcept nogil:
    cdef const Table* table = scatter.block.table
    cdef Sums* gram = scatter.gram
    cdef const double* hi
    cdef const double* lo
    cdef Py_ssize_t column, j
    for column in range(table.n_dense, table.width):
        hi = scatter.records + (column - table.n_dense) * 2 * scatter.record_width
        lo = hi + scatter.record_width
        for j in range(table.n_dense):
            dd.store(gram.hi, gram.lo, cell(gram, column, j), dd.load(hi, lo, j))
        dd.store(gram.hi, gram.lo, cell(gram, table.width, column), dd.load(hi, lo, table.n_dense))
        if table.columns[column].multiplier < 0:  # an indicator is its own square
            dd.store(gram.hi, gram.lo, cell(gram, column, column), dd.load(hi, lo, table.n_dense))


cdef inline void scatter_block(Scatter* scatter, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Block* block = &scatter.block
    cdef const Table* table = block.table
    cdef Py_ssize_t factor, other, j
    pack(block, start, stop, NULL)
    screen(block, True)
    clear_holes(block)
    if table.weighted:
        take_roots(block, scatter.frame.units[table.width])
    for factor in range(table.n_factors):
        pack_factor(scatter, factor, start)
    for j in range(block.width):
        shift_in_pairs(block, j, scatter.frame.origin[j], scatter.frame.units[j])
    for factor in range(table.n_factors):
        for j in range(scatter.record_width // LANES):
            add_to_records(scatter, factor, j * LANES)
        for other in range(factor + (table.columns[table.factor_starts[factor]].multiplier >= 0)):
            add_crossed(scatter, factor, other)


cdef inline void derive_entry(
    Sums* sums, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t multiplier, Py_ssize_t level, Py_ssize_t j
) noexcept nogil:
    """Columns `first` to `stop` add up to their multiplier, or to a constant. That settles one of them."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t k
    if multiplier >= 0:
        total = dd.scaled(entry(sums, multiplier, j), sums.scale[multiplier] / sums.scale[level])
    for k in range(first, stop):
        if k != level:
            total = dd.subtract(total, dd.scaled(entry(sums, k, j), sums.scale[k] / sums.scale[level]))
    dd.store(sums.hi, sums.lo, cell(sums, level, j), total)


cdef inline void mend_dominant_level(Sums* sums, const Table* table, Py_ssize_t factor) noexcept nogil:
    """A level with nearly all the weight cancels when it is centred, so take its sums from the others'."""
    cdef Py_ssize_t first = table.factor_starts[factor]
    cdef Py_ssize_t stop = table.factor_starts[factor + 1]
    cdef Py_ssize_t multiplier = table.columns[first].multiplier
    cdef double total = sums.scale[multiplier] if multiplier >= 0 else 0.0
    cdef Py_ssize_t level = first
    cdef Py_ssize_t j
    for j in range(first, stop):
        total += sums.scale[j]
        if sums.scale[j] > sums.scale[level]:
            level = j
    if sums.scale[level] > 16.0 * (total - sums.scale[level]):
        for j in range(sums.width):
            if j != level:
                derive_entry(sums, first, stop, multiplier, level, j)
        derive_entry(sums, first, stop, multiplier, level, level)


cdef inline int sum_levels(
    State* state, const State* dense, const Table* table, Py_ssize_t start, Py_ssize_t stop
) except -1:
    """Fill a fresh state of all the table's columns, given that of its dense ones."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef Scatter scatter
    cdef Py_ssize_t stride, pause, factor
    state.n_rows = dense.n_rows
    state.n_dropped = dense.n_dropped
    state.log_weight = dense.log_weight
    if not dense.n_rows:
        return 0
    open_block(&scatter.block, arena, table, table.n_dense, start, stop)
    stride = scatter.block.stride
    scatter.gram = &state.values
    scatter.frame = Frame(arena.zeros(state.values.stride), arena.zeros(state.values.stride))
    scatter.columns = <Py_ssize_t*>arena.zeros(table.n_factors * stride)
    scatter.values_hi = arena.zeros(table.n_factors * stride)
    scatter.values_lo = arena.zeros(table.n_factors * stride)
    scatter.products_hi = arena.zeros(stride)
    scatter.products_lo = arena.zeros(stride)
    scatter.record_width = round_up(table.n_dense + 1, LANES)
    scatter.records = arena.zeros((table.width - table.n_dense) * 2 * scatter.record_width)
    choose_frame(scatter.frame, &dense.values, table)
    copy_dense(&state.values, &dense.values, scatter.frame)
    while start < stop:
        pause = min(start + 256 * scatter.block.capacity, stop)
        with nogil:
            while start < pause:
                scatter_block(&scatter, start, stop)
                start += scatter.block.capacity
        PyErr_CheckSignals()
    copy_records(&scatter)
    centre(&state.values, scatter.frame.origin, scatter.frame.units)
    for factor in range(table.n_factors):
        mend_dominant_level(&state.values, table, factor)
    return 0
