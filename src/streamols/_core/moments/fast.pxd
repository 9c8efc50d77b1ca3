# The fast route from rows to sums: float64 FMA on the columns that a plan makes.

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, vload, vstore, vzero
from streamols._core.rows.block cimport (
    Block, block_rows, clear_holes, fill, highs, log_weight, lows, pack, remove_holes, screen,
    shift, weigh,
)
from streamols._core.rows.lookahead cimport look_past
from streamols._core.rows.strips cimport Strips, difference_strips, open_strips, pack_strips, turn_block
from streamols._core.kernels.line cimport Line, count_steps, evaluate, evaluate_compensated
from streamols._core.moments.exact cimport Frame, record_edge
from streamols._core.kernels.outer cimport add_outer_products, count_outer_steps
from streamols._core.moments.plan cimport Plan
from streamols._core.moments.state cimport State
from streamols._core.moments.sums cimport Sums, centre, entry
from streamols._core.kernels.tiles cimport Columns, Products, add_gram, as_columns, count_tiles


cdef enum:
    FLUSH_BLOCKS = 64  # blocks that are added in float64 before they go to double-double
    STRIPS_FROM = 19  # the width from which outer products beat inner ones


ctypedef struct Tally:  # a state in progress: its matrices hold plain Gram matrices until `finish`
    State* state
    double* recent  # the last few blocks' Gram matrix
    double* recent_steps
    double* previous  # the last packed row
    double* zeros
    Strips strips  # without values if there are too few columns for them
    dd.Pair weight
    Py_ssize_t n_blocks


cdef inline Py_ssize_t fast_block_rows(Py_ssize_t width) noexcept nogil:
    """Strips need no sums across lanes at a tile's end, so their blocks can be short."""
    return block_rows(width) if width < STRIPS_FROM else 128


cdef inline void open_tally(Tally* tally, Arena arena, State* state, const Block* block) except *:
    cdef Py_ssize_t stride = state.values.stride
    cdef Py_ssize_t size = stride * stride
    tally.state = state
    tally.previous = arena.zeros(2 * stride + size * (1 + state.serial))
    tally.zeros = tally.previous + stride
    tally.recent = tally.zeros + stride
    tally.recent_steps = tally.recent + size
    tally.weight = dd.of(0.0)
    tally.n_blocks = 0
    tally.strips.values = NULL
    if block.width >= STRIPS_FROM:
        open_strips(&tally.strips, arena, block)


cdef inline Py_ssize_t count_fetches(const Tally* tally, const Block* block) noexcept nogil:
    """How often `add_products` calls `fetch`."""
    if tally.strips.values:
        return count_outer_steps(block.width + 1, block.length)
    return count_tiles(block.width + 1, False) * (block.length // LANES)


cdef inline void add_products(Tally* tally, Block* block, double* gram) noexcept nogil:
    """Of the strips if there are any, else of the block."""
    cdef Columns columns = as_columns(block)
    cdef Py_ssize_t stride = tally.state.values.stride
    if tally.strips.values:
        add_outer_products(&tally.strips, gram, stride, &block.ahead)
    else:
        add_gram(&columns, block.width + 1, False, Products(gram, NULL, stride), &block.ahead)


cdef inline void flush_into(Sums* sums, double* recent) noexcept nogil:
    cdef vdd.Pair total
    cdef Py_ssize_t i, k, at
    for i in range(sums.width + 1):
        for k in range(i // LANES + 1):
            at = i * sums.stride + k * LANES
            total = vdd.add(vdd.load(sums.hi, sums.lo, at), vdd.of(vload(recent + at)))
            vdd.store(sums.hi, sums.lo, at, total)
            vstore(recent + at, vzero())


cdef inline void flush(Tally* tally) noexcept nogil:
    flush_into(&tally.state.values, tally.recent)
    if tally.state.serial:
        flush_into(&tally.state.steps, tally.recent_steps)


cdef inline void replace_columns(Block* block, const Plan* plan) noexcept nogil:
    """From the last column back, so that each residual reads the caller's own values."""
    cdef const Line* line
    cdef Py_ssize_t j
    for j in range(plan.width - 1, -1, -1):
        line = &plan.residuals[j]
        if line.n_terms and plan.compensated:
            evaluate_compensated(block, line, highs(block, j), lows(block, j), &block.ahead)
        elif line.n_terms:
            evaluate(block, line, highs(block, j), &block.ahead)
        elif plan.compensated:
            shift(block, j, plan.origin[j])


cdef inline void difference(Block* block, double* previous, bint is_first) noexcept nogil:
    """Replace each row by its difference from the one before, and keep the last in `previous`."""
    cdef double* values
    cdef Py_ssize_t column, k
    block.has_ones = False
    for column in range(block.width + 1):
        values = highs(block, column)
        (values - 1)[0] = values[0] if is_first else previous[column]
        previous[column] = values[block.count - 1]
        for k in range(block.length // LANES - 1, -1, -1):
            vstore(values + k * LANES, vload(values + k * LANES) - vload(values + k * LANES - 1))
        fill(values, block.count, block.length, 0.0)


cdef inline bint pack_plain_block(
    Tally* tally, Block* block, const Plan* plan, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """A short cut for a wide block that needs no work on its columns. False if it does not apply."""
    # Ones are left only by a full, unweighted block without holes.
    if not (tally.strips.values and block.has_ones) or stop - start < block.capacity:
        return False
    if plan.n_terms or not tally.state.n_rows or not pack_strips(&tally.strips, block, start, plan.origin):
        return False
    look_past(&block.ahead, count_fetches(tally, block) * (1 + tally.state.serial))
    return True


cdef inline bint pack_any_block(
    Tally* tally, Block* block, const Plan* plan, Py_ssize_t start, Py_ssize_t stop, bint allow_missing
) noexcept nogil:
    cdef State* state = tally.state
    cdef Frame packed = Frame(tally.zeros, plan.ones)
    pack(block, start, stop, NULL if plan.compensated else plan.origin)
    if (allow_missing or block.table.weighted) and screen(block, allow_missing) >= 0:
        return False
    look_past(
        &block.ahead, count_fetches(tally, block) * (1 + state.serial) + count_steps(block, plan.n_terms)
    )
    if plan.n_terms:
        replace_columns(block, plan)
    if state.serial:
        remove_holes(block)
    elif plan.n_terms or block.n_holes > block.n_excluded:
        clear_holes(block)
    if block.table.weighted:
        state.log_weight += log_weight(block)
        tally.weight = dd.add(tally.weight, dd.of(weigh(block)))
    if state.serial and block.count and not state.n_rows:
        record_edge(state.first, block, 0, packed)
    if tally.strips.values:
        turn_block(&tally.strips, block)
    return True


cdef inline bint add_block(
    Tally* tally, Block* block, const Plan* plan, Py_ssize_t start, Py_ssize_t stop, bint allow_missing
) noexcept nogil:
    """Add the block of rows at `start`. False if one is an error; `finish` finds other such rows."""
    if not pack_plain_block(tally, block, plan, start, stop):
        if not pack_any_block(tally, block, plan, start, stop, allow_missing):
            return False
    add_products(tally, block, tally.recent)
    if tally.state.serial and block.count:
        if tally.strips.values:
            difference_strips(&tally.strips, block.count, tally.previous, tally.state.n_rows == 0)
        else:
            difference(block, tally.previous, tally.state.n_rows == 0)
        add_products(tally, block, tally.recent_steps)
    tally.state.n_rows += block.count - block.n_holes
    tally.state.n_dropped += block.n_missing
    tally.n_blocks += 1
    if tally.n_blocks % FLUSH_BLOCKS == 0:
        flush(tally)
    return True


cdef inline bint is_in_range(const Sums* gram, const Plan* plan) noexcept nogil:
    """Is every sum finite, and far enough from overflow and underflow for the plan's arithmetic?"""
    cdef double square
    cdef Py_ssize_t i, j
    for j in range(gram.width + 1):
        square = entry(gram, j, j).hi
        if not (square == 0.0 or 1e-130 < square < 1e130) or abs(plan.origin[j]) > 1e65:
            return False
        for i in range(gram.width + 1 if square == 0.0 else 0):
            if entry(gram, i, j).hi != 0.0:  # the squares underflowed
                return False
    return True


cdef inline bint finish(Tally* tally, Block* block, const Plan* plan) noexcept nogil:
    """Centre the sums, in the packed columns' coordinates. False if they are of no use."""
    cdef State* state = tally.state
    cdef Sums* values = &state.values
    cdef Py_ssize_t j
    flush(tally)
    if not is_in_range(values, plan):
        return False
    if block.table.weighted:  # whole weights add up exactly, which squared roots do not
        dd.store(values.hi, values.lo, values.width * (values.stride + 1), tally.weight)
    centre(values, tally.zeros, plan.ones)
    if state.serial and state.n_rows:
        centre(&state.steps, tally.zeros, plan.ones)
        for j in range(values.width + 1):
            highs(block, j)[0] = tally.previous[j]
        record_edge(state.last, block, 0, Frame(tally.zeros, plan.ones))
    return True
