"""Summing factors by joint codes, in float64. The contract is in joint.pxd."""

cimport cython

from streamols._core.arena cimport Arena, new_cube, new_indices, new_matrix, new_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, round_up, specialised, vabs, vadd_to, vec, vif_less, vload, vsplat, vstore, vzero,
)
from streamols._core.kernels.tiles cimport HELD, STREAMED, Operands, fast_strip, operands_of
from streamols._core.moments.sums cimport product_of, set_product
from streamols._core.rows.block cimport fill, new_codes
from streamols._core.rows.layout cimport Layout, count_levels
from streamols._core.rows.lookahead cimport Lookahead, fetch


cdef extern from * nogil:
    """
    #define apart __attribute__((noinline)) void
    #define rarely(condition) __builtin_expect(condition, 0)
    """
    ctypedef void apart  # as a return type: the function's loop has the registers to itself
    bint rarely(bint condition)


cdef enum:
    MAX_JOINT_SIZE = 256
    MAX_TABLE_ENTRIES = 3 << 15  # of all tables, so that they stay in the second-level cache
    ROWS_PER_RECORD = 64  # at least, or the margins would cost more than the rows
    MIN_RECORDS = 32
    MAX_TILED_PRODUCTS = 128  # of a row, beyond which adding it to a record is quicker
    FLUSH_BLOCKS = 16
    FLUSH_ROWS = 128  # that a record adds in float64; equal values round the same way each time


@cython.final
@cython.no_gc
cdef class JointSums:
    pass


cdef Py_ssize_t arrange(JointSums sums, Py_ssize_t max_size) noexcept:
    """Put each factor, the largest first, under the first joint code with room. Returns the tables' size."""
    cdef const Layout* layout = sums.block.layout
    cdef Py_ssize_t n_entries = 0
    cdef Py_ssize_t factor, other, joint
    sums.n_joints = 0
    for factor in range(layout.n_factors):
        sums.steps[factor] = 0
    for _ in range(layout.n_factors):
        factor = -1
        for other in range(layout.n_factors):
            if not sums.steps[other]:
                if factor < 0 or count_levels(layout, other) > count_levels(layout, factor):
                    factor = other
        joint = 0
        while joint < sums.n_joints and sums.sizes[joint] * count_levels(layout, factor) > max_size:
            joint += 1
        if joint == sums.n_joints:
            sums.sizes[joint] = 1
            sums.n_joints += 1
        sums.joint_of[factor], sums.steps[factor] = joint, sums.sizes[joint]
        sums.sizes[joint] *= count_levels(layout, factor)
    for joint in range(sums.n_joints):
        n_entries += sums.firsts[joint] * sums.sizes[joint]
        sums.firsts[joint + 1] = sums.firsts[joint] + sums.sizes[joint]
    return n_entries * (1 + layout.weighted)


cdef JointSums new_joint_sums(Block block, const Strips* strips, bint is_turned, Py_ssize_t n_rows):
    cdef JointSums sums = JointSums.__new__(JointSums)
    cdef Arena arena = block.arena
    cdef Py_ssize_t n_factors = block.layout.n_factors
    cdef Py_ssize_t n_columns = round_up(block.width + 1, LANES)
    cdef Py_ssize_t max_size = min(<Py_ssize_t>MAX_JOINT_SIZE, n_rows // ROWS_PER_RECORD)
    cdef Py_ssize_t most_levels = 0
    cdef Py_ssize_t factor, record
    sums.block = block
    sums.strips = strips
    sums.joint_of = new_indices(arena, n_factors)
    sums.steps = new_indices(arena, n_factors)
    sums.sizes = new_indices(arena, n_factors)
    sums.firsts = new_indices(arena, n_factors + 1)
    while arrange(sums, max_size) > min(<Py_ssize_t>MAX_TABLE_ENTRIES, n_rows) and max_size > 1:
        max_size //= 2
    sums.tables = new_vector(arena, arrange(sums, max_size) + 1)
    sums.n_copies = 1
    cdef Py_ssize_t n_held = round_up(sums.sizes[0], HELD)
    sums.reads_strips = is_turned or sums.n_joints > 1 or n_held * (block.width + HELD) > MAX_TILED_PRODUCTS
    if not sums.reads_strips:
        sums.indicators = new_matrix(arena, HELD + 1, block.stride)
        sums.tiled = new_matrix(arena, block.width + 1, n_held)
    elif sums.n_joints == 1:
        while sums.n_copies * sums.sizes[0] < MIN_RECORDS:
            sums.n_copies *= 2
    sums.firsts[sums.n_joints] *= sums.n_copies
    cdef Py_ssize_t n_records = sums.firsts[sums.n_joints]
    sums.cells = new_codes(arena, sums.n_joints, block.stride)
    sums.recent = new_matrix(arena, n_records, n_columns)
    sums.room = new_indices(arena, n_records)
    for record in range(n_records):
        sums.room[record] = FLUSH_ROWS
    sums.records = new_cube(arena, n_records, 2, n_columns)
    if sums.n_joints > 1:
        for factor in range(n_factors):
            most_levels = max(most_levels, count_levels(block.layout, factor))
        sums.margin = new_matrix(arena, most_levels, max(most_levels, max_size))
    return sums


cdef Py_ssize_t count_joint_fetches(JointSums sums) noexcept nogil:
    if sums.reads_strips:
        return (sums.n_joints + 1) // 2 * sums.block.length
    cdef Py_ssize_t n_tiles = sums.tiled.shape[1] // HELD * ((sums.block.width + STREAMED) // STREAMED)
    return n_tiles * sums.block.length // LANES


cdef inline void join_codes(JointSums sums) noexcept nogil:
    cdef Py_ssize_t length = sums.block.length
    cdef int32_t last_copy = <int32_t>sums.n_copies - 1
    cdef const int32_t* codes
    cdef int32_t* cells
    cdef int32_t first, step, k
    cdef Py_ssize_t joint, factor, row
    for joint in range(sums.n_joints):
        cells, step = &sums.cells[joint, 0], <int32_t>sums.sizes[joint]
        first = <int32_t>sums.firsts[joint]
        for k in range(<int32_t>length):
            cells[k] = first + (k & last_copy) * step
    for factor in range(sums.block.layout.n_factors):
        cells, step = &sums.cells[sums.joint_of[factor], 0], <int32_t>sums.steps[factor]
        codes = &sums.block.codes[factor, 0]
        for row in range(length):
            cells[row] += max(codes[row], 0) * step  # a row without a level adds zeros


cdef apart flush(JointSums sums, Py_ssize_t record) noexcept nogil:
    cdef vdd.Pair total
    cdef Py_ssize_t j
    for j from 0 <= j < sums.recent.shape[1] by LANES:
        total = vdd.load(&sums.records[record, HI, j], &sums.records[record, LO, j])
        total = vdd.add(total, vdd.of(vload(&sums.recent[record, j])))
        vdd.store(&sums.records[record, HI, j], &sums.records[record, LO, j], total)
        vstore(&sums.recent[record, j], vzero())
    sums.room[record] = FLUSH_ROWS


cdef void flush_tiled(JointSums sums) noexcept nogil:
    cdef Py_ssize_t record, j
    for record in range(sums.sizes[0]):
        for j in range(sums.block.width + 1):
            sums.recent[record, j], sums.tiled[j, record] = sums.tiled[j, record], 0.0
        flush(sums, record)


cdef inline specialised add_strips(
    JointSums sums, Py_ssize_t joint, int n_joints, Py_ssize_t n_strips
) noexcept nogil:
    """Add each row to its records under one or two joint codes."""
    cdef const int32_t* cells = &sums.cells[joint, 0]
    cdef Py_ssize_t cells_stride = sums.cells.shape[1]
    cdef const double* roots = &sums.block.hi[sums.block.width, 0]
    cdef const double* values = sums.strips.values
    cdef Py_ssize_t stride = sums.strips.stride
    cdef double* recent = &sums.recent[0, 0]
    cdef Py_ssize_t* room = &sums.room[0]
    cdef Lookahead ahead = sums.block.ahead  # a local copy stays in registers
    cdef Py_ssize_t[2] records
    cdef vec root, value
    cdef Py_ssize_t row, strip
    cdef int k
    for row in range(sums.block.length):
        fetch(&ahead)
        root = vsplat(roots[row])
        for k in range(n_joints):
            records[k] = cells[k * cells_stride + row]
        for strip in range(n_strips):
            value = root * vload(values + strip * stride + row * LANES)
            for k in range(n_joints):
                vadd_to(recent + (records[k] * n_strips + strip) * LANES, value)
        for k in range(n_joints):
            room[records[k]] -= 1
            if rarely(room[records[k]] == 0):
                flush(sums, records[k])
    sums.block.ahead.cursor = ahead.cursor


cdef inline specialised add_unrolled(JointSums sums, Py_ssize_t joint, int n_joints) noexcept nogil:
    cdef Py_ssize_t n_strips = sums.recent.shape[1] // LANES
    if n_strips == 1:
        add_strips(sums, joint, n_joints, 1)
    elif n_strips == 2:
        add_strips(sums, joint, n_joints, 2)
    else:
        add_strips(sums, joint, n_joints, n_strips)


cdef apart add_to_records(JointSums sums) noexcept nogil:
    cdef Py_ssize_t pair
    for pair in range(sums.n_joints // 2):
        add_unrolled(sums, 2 * pair, 2)
    if sums.n_joints % 2:
        add_unrolled(sums, sums.n_joints - 1, 1)


cdef void add_by_tile(JointSums sums) noexcept nogil:
    """For a joint code of so few values that it pays to write out their indicators."""
    cdef Operands columns = operands_of(sums.block)
    cdef const int32_t* cells = &sums.cells[0, 0]
    cdef const double* roots = &sums.block.hi[sums.block.width, 0]
    cdef double* indicators = &sums.indicators[0, 0]
    cdef vec cell, root
    cdef Py_ssize_t first, row
    cdef int i
    for row in range(columns.length):
        sums.indicators[HELD, row] = cells[row]
    for first from 0 <= first < sums.sizes[0] by HELD:
        for row from 0 <= row < columns.length by LANES:
            cell, root = vload(indicators + HELD * columns.stride + row), vload(roots + row)
            for i in range(HELD):
                vstore(
                    indicators + i * columns.stride + row,
                    vif_less(vabs(cell - vsplat(first + i)), vsplat(0.5), root, vzero()),
                )
        fast_strip(
            indicators, &columns, 0, sums.block.width + 1, &sums.tiled[0, first], sums.tiled.shape[1],
            &sums.block.ahead,
        )
    sums.n_blocks += 1
    if sums.n_blocks % FLUSH_BLOCKS == 0:
        flush_tiled(sums)


cdef inline double* table_of(JointSums sums, Py_ssize_t joint, Py_ssize_t earlier) noexcept nogil:
    """It has a row for each value of the earlier joint code."""
    cdef Py_ssize_t start = sums.firsts[earlier] * sums.sizes[joint]
    cdef Py_ssize_t k
    for k in range(joint):
        start += sums.firsts[k] * sums.sizes[k]
    return &sums.tables[start * (1 + sums.block.layout.weighted)]


cdef apart add_to_table(JointSums sums, Py_ssize_t joint, Py_ssize_t earlier) noexcept nogil:
    cdef double* table = table_of(sums, joint, earlier)
    cdef Py_ssize_t corner = sums.firsts[earlier] * sums.sizes[joint] + sums.firsts[joint]
    cdef const int32_t* across = &sums.cells[joint, 0]
    cdef const int32_t* down = &sums.cells[earlier, 0]
    cdef const double* roots = &sums.block.hi[sums.block.width, 0]
    cdef Py_ssize_t size = sums.sizes[joint]
    cdef double* entry
    cdef dd.Pair total
    cdef Py_ssize_t row
    if not sums.block.layout.weighted:
        for row in range(sums.block.count):
            table[down[row] * size + across[row] - corner] += roots[row]
        return
    for row in range(sums.block.count):
        entry = table + 2 * (down[row] * size + across[row] - corner)
        total = dd.exact_sum(entry[HI], roots[row] * roots[row])
        entry[HI] = total.hi
        entry[LO] += total.lo


cdef void add_rows(JointSums sums) noexcept nogil:
    cdef Py_ssize_t joint, earlier
    join_codes(sums)
    if not sums.reads_strips:
        add_by_tile(sums)
        return
    add_to_records(sums)
    for joint in range(sums.n_joints):
        for earlier in range(joint):
            add_to_table(sums, joint, earlier)


cdef inline Py_ssize_t level_in(JointSums sums, Py_ssize_t factor, Py_ssize_t cell) noexcept nogil:
    return <int32_t>cell // <int32_t>sums.steps[factor] % <int32_t>count_levels(sums.block.layout, factor)


cdef inline Py_ssize_t column_in(JointSums sums, Py_ssize_t factor, Py_ssize_t cell) noexcept nogil:
    return sums.block.layout.factor_starts[factor] + level_in(sums, factor, cell)


cdef inline void add_to_product(Sums gram, Py_ssize_t i, Py_ssize_t j, dd.Pair value) noexcept nogil:
    set_product(gram, i, j, dd.add(product_of(gram, i, j), value))


cdef void write_record(JointSums sums, Sums gram, Py_ssize_t joint, Py_ssize_t cell) noexcept nogil:
    """Add it to each of its levels, and its weight to each pair of them."""
    cdef Py_ssize_t record = sums.firsts[joint] + cell
    cdef Py_ssize_t n_dense = sums.block.width
    cdef Py_ssize_t factor, other, column, j
    flush(sums, record)
    cdef double[:, ::1] totals = sums.records[record]
    cdef dd.Pair weight = dd.item(totals, n_dense)
    dd.set_item(totals, n_dense, dd.of(0.0))  # whole vectors reach into the indicators' columns
    for factor in range(sums.block.layout.n_factors):
        if sums.joint_of[factor] != joint:
            continue
        column = column_in(sums, factor, cell)
        for j from 0 <= j < n_dense by LANES:
            vdd.set_entry(
                gram.products, column, j, vdd.add(vdd.entry(gram.products, column, j), vdd.item(totals, j))
            )
        add_to_product(gram, gram.width, column, weight)
        for other in range(factor + 1):
            if sums.joint_of[other] == joint:
                add_to_product(gram, column, column_in(sums, other, cell), weight)


cdef void write_crossed(JointSums sums, Sums gram, Py_ssize_t factor, Py_ssize_t joint) noexcept nogil:
    """The weights that a factor's levels share with those under a later joint code."""
    cdef const Layout* layout = sums.block.layout
    cdef const double* table = table_of(sums, joint, sums.joint_of[factor])
    cdef Py_ssize_t size = sums.sizes[joint]
    cdef double* margin
    cdef Py_ssize_t level, down, across, other, column
    for level in range(count_levels(layout, factor)):
        fill(sums.margin[level], 0, size, 0.0)
    for down in range(sums.sizes[sums.joint_of[factor]]):
        margin = &sums.margin[level_in(sums, factor, down), 0]
        if layout.weighted:
            for across in range(size):
                margin[across] += table[2 * across + HI] + table[2 * across + LO]
        else:
            for across in range(size):
                margin[across] += table[across]
        table += size * (1 + layout.weighted)
    for other in range(layout.n_factors):
        if sums.joint_of[other] == joint:
            for across in range(size):
                column = column_in(sums, other, across)
                for level in range(count_levels(layout, factor)):
                    add_to_product(
                        gram, layout.factor_starts[factor] + level, column, dd.of(sums.margin[level, across])
                    )


cdef void write_levels(JointSums sums, Sums gram) noexcept nogil:
    cdef Py_ssize_t n_dense = sums.block.width
    cdef Py_ssize_t j, joint, cell, factor
    if not sums.reads_strips:
        flush_tiled(sums)
    for j in range(n_dense + 1):  # the root weights move behind the indicators
        set_product(gram, gram.width, j if j < n_dense else gram.width, product_of(gram, n_dense, j))
        set_product(gram, n_dense, j, dd.of(0.0))
    for joint in range(sums.n_joints):
        for cell in range(sums.firsts[joint + 1] - sums.firsts[joint]):
            write_record(sums, gram, joint, cell)
    for factor in range(sums.block.layout.n_factors):
        for joint in range(sums.joint_of[factor] + 1, sums.n_joints):
            write_crossed(sums, gram, factor, joint)
