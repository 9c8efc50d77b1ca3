# The sums that involve factors, added up by level code, so that a row costs the same for any number of levels.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.lib cimport dd, vdd
from streamols._core.lib.block cimport (
    Block, clear_holes, highs, is_wide, lows, open_block, pack, screen,
)
from streamols._core.lib.exact cimport Frame, shift_in_pairs, take_roots, unit_for
from streamols._core.lib.simd cimport LANES, vload, vsplat
from streamols._core.lib.state cimport State
from streamols._core.lib.sums cimport Sums, cell, centre, entry, norm_of, offset_of
from streamols._core.lib.table cimport Column, Table, code_at


ctypedef struct Scatter:
    Block block
    Frame frame
    Sums* gram
    Py_ssize_t* columns  # for each factor and row, the indicator that is not zero
    double* values_hi  # and its packed value
    double* values_lo
    double* products_hi
    double* products_lo
    Py_ssize_t* cells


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
    for row in range(block.count):
        code = code_at(indicator, start + row)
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


cdef inline void add_by_cell(
    Scatter* scatter, Py_ssize_t factor, const double* other_hi, const double* other_lo, Py_ssize_t shift
) noexcept nogil:
    """Add each row's product of a factor's value and another column to its entry of `cells`, plus `shift`."""
    cdef Py_ssize_t at = factor * scatter.block.stride
    cdef double* hi = scatter.gram.hi + shift
    cdef double* lo = scatter.gram.lo + shift
    cdef double* products_hi = scatter.products_hi
    cdef double* products_lo = scatter.products_lo
    cdef const Py_ssize_t* cells = scatter.cells
    cdef Py_ssize_t row, k
    for k in range(scatter.block.length // LANES):
        row = k * LANES
        vdd.store(products_hi, products_lo, row, vdd.loose_product(
            vdd.load(scatter.values_hi, scatter.values_lo, at + row), vdd.load(other_hi, other_lo, row)
        ))
    for row in range(scatter.block.count):
        dd.store(hi, lo, cells[row], dd.add(dd.load(hi, lo, cells[row]), dd.load(products_hi, products_lo, row)))


cdef inline void scatter_block(Scatter* scatter, Py_ssize_t start) noexcept nogil:
    cdef Block* block = &scatter.block
    cdef const Table* table = block.table
    cdef Py_ssize_t stride = scatter.gram.stride
    cdef const Py_ssize_t* columns
    cdef Py_ssize_t factor, other, j, row, at
    pack(block, start, table.n_rows, NULL)
    screen(block, True)
    clear_holes(block)
    for j in range(block.width):
        for row in range(block.n_holes):
            lows(block, j)[block.holes[row]] = 0.0
    if table.weighted:
        take_roots(block, scatter.frame.units[table.width])
    for factor in range(table.n_factors):
        pack_factor(scatter, factor, start)
    for j in range(block.width):
        shift_in_pairs(block, j, scatter.frame.origin[j], scatter.frame.units[j])
    for factor in range(table.n_factors):
        columns = scatter.columns + factor * block.stride
        for row in range(block.count):
            scatter.cells[row] = columns[row] * stride
        for j in range(block.width):
            add_by_cell(scatter, factor, highs(block, j), lows(block, j), j)
        memcpy(scatter.cells, columns, block.count * sizeof(Py_ssize_t))
        add_by_cell(scatter, factor, highs(block, block.width), lows(block, block.width), table.width * stride)
        for other in range(factor + 1):
            at = other * block.stride
            for row in range(block.count):
                scatter.cells[row] = columns[row] * stride + scatter.columns[at + row]
            add_by_cell(scatter, factor, scatter.values_hi + at, scatter.values_lo + at, 0)


cdef inline int sum_levels(State* state, const State* dense, const Table* table) except -1:
    """Fill a fresh state of all the table's columns, given that of its dense ones."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef Scatter scatter
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stride, pause
    state.n_rows = dense.n_rows
    state.n_dropped = dense.n_dropped
    state.log_weight = dense.log_weight
    if not dense.n_rows:
        return 0
    open_block(&scatter.block, arena, table, table.n_dense, 0, table.n_rows)
    stride = scatter.block.stride
    scatter.gram = &state.values
    scatter.frame = Frame(arena.zeros(state.values.stride), arena.zeros(state.values.stride))
    scatter.columns = <Py_ssize_t*>arena.zeros(table.n_factors * stride)
    scatter.values_hi = arena.zeros(table.n_factors * stride)
    scatter.values_lo = arena.zeros(table.n_factors * stride)
    scatter.products_hi = arena.zeros(stride)
    scatter.products_lo = arena.zeros(stride)
    scatter.cells = <Py_ssize_t*>arena.zeros(stride)
    choose_frame(scatter.frame, &dense.values, table)
    copy_dense(&state.values, &dense.values, scatter.frame)
    while start < table.n_rows:
        pause = min(start + 256 * scatter.block.capacity, table.n_rows)
        with nogil:
            while start < pause:
                scatter_block(&scatter, start)
                start += scatter.block.capacity
        PyErr_CheckSignals()
    centre(&state.values, scatter.frame.origin, scatter.frame.units)
    return 0
