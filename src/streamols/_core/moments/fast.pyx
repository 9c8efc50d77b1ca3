"""Summing blocks in float64. The contract is in fast.pxd."""

cimport cython

from streamols._core.arena cimport new_matrix, new_vector
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, PADDING, round_up, vec, vload, vpreceding, vsplat, vstore, vzero,
)
from streamols._core.kernels.line cimport Line, count_steps, evaluate, evaluate_compensated
from streamols._core.kernels.outer cimport add_outer_products, count_outer_steps
from streamols._core.kernels.tiles cimport Operands, Products, add_gram, count_tiles, operands_of
from streamols._core.moments.exact cimport record_edge
from streamols._core.moments.joint cimport add_rows, count_joint_fetches, new_joint_sums, write_levels
from streamols._core.moments.moments cimport new_moments
from streamols._core.moments.plan cimport residual_of
from streamols._core.moments.sums cimport Sums, centre, product_of, set_product
from streamols._core.rows.block cimport (
    block_rows, clear_unusable, fill, log_weight, new_block, pack, pack_codes, remove_unusable, screen,
    shift, weigh,
)
from streamols._core.rows.lookahead cimport look_past
from streamols._core.rows.strips cimport difference_strips, open_strips, pack_strips, turn_block


cdef enum:
    FLUSH_BLOCKS = 64  # blocks that are added in float64 before they go to double-double
    CROWDED_FROM = 3  # factors
    CROWDED_VECTORS = 64  # in a column of their block
    STRIP_ROWS = 128  # strips need no sums across lanes at a tile's end, so their blocks can be short


@cython.final
@cython.no_gc
cdef class RunningGram:
    pass


cdef inline Py_ssize_t narrow_rows(const Layout* layout) noexcept:
    """The records of several factors crowd a block out of the first-level cache, however short it is."""
    return CROWDED_VECTORS * LANES if layout.n_factors >= CROWDED_FROM else block_rows(layout.n_dense)


cdef RunningGram new_running_gram(
    const Layout* layout, Plan plan, bint allow_missing, bint serial, Py_ssize_t start, Py_ssize_t stop
):
    cdef RunningGram gram = RunningGram.__new__(RunningGram)
    cdef Py_ssize_t width = layout.n_dense
    gram.plan = plan
    gram.allow_missing = allow_missing
    gram.has_strips = width >= STRIPS_FROM
    gram.block = new_block(layout, width, start, stop, STRIP_ROWS if gram.has_strips else narrow_rows(layout))
    gram.moments = new_moments(layout.width, serial)
    cdef Py_ssize_t stride = round_up(width + 1, PADDING)
    gram.recent = new_matrix(gram.block.arena, stride, stride)
    if serial:
        gram.recent_steps = new_matrix(gram.block.arena, stride, stride)
        gram.previous = new_vector(gram.block.arena, stride)
    gram.turns = gram.has_strips
    if layout.n_factors:
        gram.levels = new_joint_sums(gram.block, &gram.strips, gram.has_strips, stop - start)
        gram.turns |= gram.levels.reads_strips
    if gram.turns:
        open_strips(&gram.strips, gram.block.arena, gram.block)
    fill(gram.block.units, 0, width + 1, 1.0)
    return gram


cdef inline Py_ssize_t count_fetches(RunningGram gram) noexcept nogil:
    """How often the products of a block call `fetch`."""
    cdef Py_ssize_t n_columns = gram.block.width + 1
    cdef Py_ssize_t count
    if gram.has_strips:
        count = count_outer_steps(n_columns, gram.block.length)
    else:
        count = count_tiles(n_columns, False) * (gram.block.length // LANES)
    if gram.levels is not None:
        count += count_joint_fetches(gram.levels)
    return count * (1 + gram.moments.serial)


cdef void add_products(RunningGram gram, Products out) noexcept nogil:
    cdef Operands columns = operands_of(gram.block)
    if gram.has_strips:
        add_outer_products(&gram.strips, out.hi, out.stride, &gram.block.ahead)
    else:
        add_gram(&columns, gram.block.width + 1, False, out, &gram.block.ahead)


cdef void flush_into(Sums sums, double[:, ::1] recent, Py_ssize_t width) noexcept nogil:
    cdef vdd.Pair total
    cdef Py_ssize_t i, j
    for i in range(width + 1):
        for j from 0 <= j <= i by LANES:
            total = vdd.add(vdd.entry(sums.products, i, j), vdd.of(vload(&recent[i, j])))
            vdd.set_entry(sums.products, i, j, total)
            vstore(&recent[i, j], vzero())


cdef void flush(RunningGram gram) noexcept nogil:
    flush_into(gram.moments.values, gram.recent, gram.block.width)
    if gram.moments.serial:
        flush_into(gram.moments.steps, gram.recent_steps, gram.block.width)


cdef void replace_columns(Block block, Plan plan) noexcept nogil:
    """From the last column back, so that each residual reads the caller's own values."""
    cdef Line line
    cdef Py_ssize_t j
    for j in reversed(range(plan.width)):
        if plan.n_terms[j]:
            line = residual_of(plan, j)
            if plan.compensated:
                evaluate_compensated(block, &line, &block.hi[j, 0], &block.lo[j, 0])
            else:
                evaluate(block, &line, &block.hi[j, 0])
        elif plan.compensated:
            shift(block, j, plan.origin[j])


cdef void difference(Block block, double[::1] previous, bint is_first) noexcept nogil:
    """Replace each row by its difference from the one before, and keep the last in `previous`."""
    cdef vec before, values
    cdef Py_ssize_t column, row
    block.has_ones = False
    for column in range(block.width + 1):
        before = vsplat(block.hi[column, 0] if is_first else previous[column])
        previous[column] = block.hi[column, block.count - 1]
        for row from 0 <= row < block.length by LANES:
            values = vload(&block.hi[column, row])
            vstore(&block.hi[column, row], values - vpreceding(before, values))
            before = values
        for row in range(block.count, block.length):
            block.hi[column, row] = 0.0


cdef inline bint pack_plain_block(RunningGram gram, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """A short cut for a wide block that needs no work on its columns. False if it does not apply."""
    cdef Py_ssize_t factor
    # Ones are left only by a full, unweighted block whose rows are all usable.
    if not (gram.has_strips and gram.block.has_ones and gram.moments.n_rows):
        return False
    if stop - start < gram.block.capacity or gram.plan.total_terms or gram.block.layout.selected:
        return False
    for factor in range(gram.block.layout.n_factors):
        if pack_codes(gram.block, factor, start):
            return False
    if not pack_strips(&gram.strips, gram.block, start, &gram.plan.origin[0]):
        return False
    look_past(&gram.block.ahead, count_fetches(gram))
    return True


cdef inline bint pack_any_block(
    RunningGram gram, Block block, Plan plan, Moments moments, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const double* origin = &plan.origin[0]
    pack(block, start, stop, NULL if plan.compensated else origin)
    if gram.allow_missing or block.layout.weighted or block.layout.n_factors:
        if screen(block, gram.allow_missing) >= 0:
            return False
    look_past(&block.ahead, count_fetches(gram) + count_steps(block, plan.total_terms))
    if plan.total_terms:
        replace_columns(block, plan)
    if moments.serial:
        remove_unusable(block)
    elif plan.total_terms or block.n_unusable > block.n_excluded:  # `pack` has cleared the excluded rows
        clear_unusable(block)
    if block.layout.weighted:
        moments.log_weight += log_weight(block)
        gram.weight = dd.add(gram.weight, dd.of(weigh(block)))
    if moments.serial and block.count and not moments.n_rows:
        record_edge(moments.first, block, 0)
    if gram.turns:
        turn_block(&gram.strips, block)
    return True


cdef bint add_block(RunningGram gram, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t stride = gram.recent.shape[1]
    cdef bint is_first = gram.moments.n_rows == 0
    if not pack_plain_block(gram, start, stop):
        if not pack_any_block(gram, gram.block, gram.plan, gram.moments, start, stop):
            return False
    add_products(gram, Products(&gram.recent[0, 0], NULL, stride))
    if gram.levels is not None:
        add_rows(gram.levels)
    if gram.moments.serial and gram.block.count:
        if gram.has_strips:
            difference_strips(&gram.strips, gram.block.count, &gram.previous[0], is_first)
        else:
            difference(gram.block, gram.previous, is_first)
        add_products(gram, Products(&gram.recent_steps[0, 0], NULL, stride))
    gram.moments.n_rows += gram.block.count - gram.block.n_unusable
    gram.moments.n_dropped += gram.block.n_missing
    gram.n_blocks += 1
    if gram.n_blocks % FLUSH_BLOCKS == 0:
        flush(gram)
    return True


cdef bint is_in_range(Sums gram, Plan plan) noexcept nogil:
    """Is every sum finite, and far enough from overflow and underflow for the plan's arithmetic?"""
    cdef double square
    cdef Py_ssize_t i, j
    for j in range(plan.width + 1):
        square = gram.products[HI, j, j]
        if abs(plan.origin[j]) > MOST_ORIGIN:
            return False
        if square == 0.0:
            for i in range(plan.width + 1):
                if product_of(gram, i, j).hi != 0.0:  # the squares underflowed
                    return False
        elif not 1.0 / MOST_SQUARES < square < MOST_SQUARES:
            return False
    return True


cdef bint finish(RunningGram gram) noexcept nogil:
    cdef Py_ssize_t width = gram.block.width
    cdef Py_ssize_t j
    flush(gram)
    if not is_in_range(gram.moments.values, gram.plan):
        return False
    if gram.block.layout.weighted:  # whole weights add up exactly, which squared roots do not
        set_product(gram.moments.values, width, width, gram.weight)
    if gram.levels is not None:
        write_levels(gram.levels, gram.moments.values)
    centre(gram.moments.values, gram.plan.zeros, gram.plan.ones)
    if gram.moments.serial and gram.moments.n_rows:
        centre(gram.moments.steps, gram.plan.zeros, gram.plan.ones)
        for j in range(width + 1):
            gram.block.hi[j, 0] = gram.previous[j]
        record_edge(gram.moments.last, gram.block, 0)
    return True
