# Adding each row to the sums of its group, in the order in which the rows come.
#
# A group's tally holds double-double cross products of [x - origin, 1], with its first row for the origin
# and no scaling. That suits nearly all data. A group that it does not suit is marked as hard.

from libc.math cimport log
from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    HALF, LANES, PADDING, prefetch, round_up, specialised, vabs, vec, vif_less, vlane, vload, vmin,
    vpower_of_two, vreciprocal_or_zero, vsplat, vsqrt, vstore, vtranspose, vzero,
)
from streamols._core.batched.lanes cimport Head, means_of, products_of, quotient_or_zero, set_mean, triangle
from streamols._core.rows.block cimport Block, highs, is_wide, lows
from streamols._core.rows.lookahead cimport fetch, look_past


cdef extern from *:
    # Within these bounds no product, and no low part of one, leaves the range of float64.
    const double LEAST_STEP "1e-90"
    const double MOST_SQUARES "1e240"
    const double MOST_WEIGHT "1e60"
    const double MOST_CANCELLATION "4096.0"


cdef enum:
    MAX_WIDTH = 12
    MAX_PRODUCTS = 96  # in whole vectors
    AHEAD = 24  # rows whose tallies are on their way to the cache
    ROWS_PER_CARRY = 32  # between moves from the low parts to the high ones


cdef enum:  # a tally is its products, the number of rows, the origin, and then these rarely used fields
    DROPPED, WEIGHTLESS, LOG_SUM, WEIGHT_PRODUCT, HARD, N_RARE


ctypedef struct Scatter:
    double* tallies  # one for each group, and a spare one for rows that do not count
    Py_ssize_t n_groups, size
    double** targets  # each row's tally
    double* origins  # by column, like the block


cdef inline Py_ssize_t count_at(Py_ssize_t width) noexcept nogil:
    """The products come as a vector of high parts, a vector of their low parts, and so on."""
    return 2 * round_up(triangle(width + 1), LANES)


cdef inline Py_ssize_t rare_at(Py_ssize_t width) noexcept nogil:
    return count_at(width) + 1 + width


cdef inline Py_ssize_t tally_size(Py_ssize_t width) noexcept nogil:
    return round_up(rare_at(width) + N_RARE, PADDING)


cdef inline int open_scatter(
    Scatter* scatter, Arena arena, const Block* block, double* tallies, Py_ssize_t n_groups
) except -1:
    scatter.tallies = tallies
    scatter.n_groups = n_groups
    scatter.size = tally_size(block.width)
    scatter.targets = <double**>arena.zeros(block.stride + AHEAD + LANES)
    scatter.origins = arena.zeros(block.width * block.stride)
    return 0


cdef inline void find_targets(Scatter* scatter, const Block* block, const int32_t* groups) noexcept nogil:
    """For a screened block. Holes are counted here, and then sent to the spare tally."""
    cdef double* spare = scatter.tallies + scatter.n_groups * scatter.size
    cdef double* tallies = scatter.tallies
    cdef double** targets = scatter.targets
    cdef Py_ssize_t size = scatter.size
    cdef double* rare
    cdef Py_ssize_t row
    for row in range(block.count):
        targets[row] = tallies + size * groups[row]
    for row in range(block.count, block.length + AHEAD):
        scatter.targets[row] = spare
    if not block.n_holes:
        return
    for row in range(block.count):
        if not block.usable[row]:
            rare = targets[row] + rare_at(block.width)
            rare[WEIGHTLESS if block.probe[row] == 0.0 else DROPPED] += 1.0
            targets[row] = spare


cdef inline void carry(double* tally, Py_ssize_t width) noexcept nogil:
    cdef vdd.Pair* products = <vdd.Pair*>tally
    cdef Py_ssize_t k
    for k in range(count_at(width) // (2 * LANES)):
        products[k] = vdd.exact_sum(products[k].hi, products[k].lo)


cdef inline void note_weight(double* rare, double weight) noexcept nogil:
    """Σ ln w takes a logarithm only when the product of the weights nears the end of the range."""
    cdef double product = rare[WEIGHT_PRODUCT] * weight
    if not 1.0 / MOST_WEIGHT < weight < MOST_WEIGHT:
        rare[HARD] = 1.0
    elif 1.0 / MOST_SQUARES < product < MOST_SQUARES:
        rare[WEIGHT_PRODUCT] = product
    else:
        rare[LOG_SUM] += log(product)
        rare[WEIGHT_PRODUCT] = 1.0


cdef inline specialised enrol(
    const Scatter* scatter, Block* block, Py_ssize_t first, Py_ssize_t width, bint weighted
) noexcept nogil:
    """Count a vector of rows, and fetch their origins."""
    cdef Py_ssize_t stride = block.stride
    cdef double* tally
    cdef double* count
    cdef Py_ssize_t row, j
    for row in range(first, first + LANES):
        for j in range(count_at(width) // PADDING, (rare_at(width) + PADDING - 1) // PADDING):
            prefetch(scatter.targets[row + AHEAD] + j * PADDING, 1, 3)
        fetch(&block.ahead)
        tally = scatter.targets[row]
        count = tally + count_at(width)
        if <Py_ssize_t>count[0] & (ROWS_PER_CARRY - 1) == 0:
            carry(tally, width)
            if count[0] == 0.0:
                tally[rare_at(width) + WEIGHT_PRODUCT] = 1.0
                for j in range(width):
                    count[1 + j] = block.hi[j * stride + row]
        count[0] += 1.0
        for j in range(width):
            scatter.origins[j * stride + row] = count[1 + j]
        if weighted:
            note_weight(tally + rare_at(width), block.hi[width * stride + row])


cdef inline specialised add_square(double** targets, Py_ssize_t at, vec* hi, vec* lo) noexcept nogil:
    """Add LANES products of LANES rows."""
    cdef vec[LANES] rows_hi, rows_lo
    cdef vdd.Pair total
    cdef double* target
    cdef int lane
    for lane in range(2):
        vtranspose(<const char*>hi + lane * HALF * 8, sizeof(vec), False, &rows_hi[lane * HALF])
        vtranspose(<const char*>lo + lane * HALF * 8, sizeof(vec), False, &rows_lo[lane * HALF])
    for lane in range(LANES):
        # Spread through the arithmetic like this, the fetches do not wait for one another.
        prefetch(targets[lane + AHEAD] + at, 1, 3)
        if 2 * LANES > PADDING:
            prefetch(targets[lane + AHEAD] + at + LANES, 1, 3)
        target = targets[lane] + at
        total = vdd.exact_sum(vload(target), rows_hi[lane])
        vstore(target, total.hi)
        vstore(target + LANES, vload(target + LANES) + (total.lo + rows_lo[lane]))


cdef inline specialised add_rows(
    const Scatter* scatter, const Block* block, Py_ssize_t first, Py_ssize_t width, bint weighted, vec* least
) noexcept nogil:
    """Add a vector of rows. `least` follows the smallest step from an origin, other than 0."""
    cdef vdd.Pair[MAX_WIDTH] steps
    cdef vec[MAX_PRODUCTS] hi, lo
    cdef vec weight = vload(highs(block, width) + first)
    cdef vdd.Pair pull, product
    cdef vec size
    cdef Py_ssize_t i, j, at
    for i in range(width):
        at = i * block.stride + first
        pull = vdd.exact_sum(vload(block.hi + at), -vload(scatter.origins + at))
        if is_wide(block, i):
            pull = vdd.add(pull, vdd.of(vload(block.lo + at)))
        steps[i] = pull
        size = vabs(pull.hi)
        least[0] = vmin(vif_less(vzero(), size, size, vsplat(1.0)), least[0])
        if weighted:
            pull = vdd.loose_product(pull, vdd.of(weight))
        hi[triangle(width) + i] = pull.hi
        lo[triangle(width) + i] = pull.lo
        for j in range(i + 1):
            product = vdd.loose_product(pull, steps[j])
            hi[triangle(i) + j] = product.hi
            lo[triangle(i) + j] = product.lo
    for j in range(triangle(width + 1) - 1, count_at(width) // 2):
        hi[j] = weight
        lo[j] = vzero()
    for j in range(count_at(width) // (2 * LANES)):
        add_square(scatter.targets + first, 2 * j * LANES, &hi[j * LANES], &lo[j * LANES])


cdef inline void mark_tiny_steps(const Scatter* scatter, const Block* block) noexcept nogil:
    cdef double step
    cdef Py_ssize_t j, row
    for j in range(block.width):
        for row in range(block.count):
            step = highs(block, j)[row] - scatter.origins[j * block.stride + row]
            if 0.0 < abs(step + lows(block, j)[row] if is_wide(block, j) else step) < LEAST_STEP:
                scatter.targets[row][rare_at(block.width) + HARD] = 1.0


cdef inline specialised scatter_rows(
    const Scatter* shared, Block* packed, Py_ssize_t width, bint weighted
) noexcept nogil:
    look_past(&packed.ahead, packed.length + LANES)
    # Copies of their own tell the compiler that no store to a tally changes them.
    cdef Scatter scatter = shared[0]
    cdef Block block = packed[0]
    cdef vec least = vsplat(1.0)
    cdef Py_ssize_t k
    enrol(&scatter, &block, 0, width, weighted)
    for k in range(block.length // LANES):
        if (k + 1) * LANES < block.length:  # a step ahead, so that the origins have landed when they are read
            enrol(&scatter, &block, (k + 1) * LANES, width, weighted)
        add_rows(&scatter, &block, k * LANES, width, weighted, &least)
    for k in range(LANES):
        if vlane(least, <int>k) < LEAST_STEP:
            mark_tiny_steps(shared, packed)
            break


cdef inline void scatter_block(Scatter* scatter, Block* block, const int32_t* groups) noexcept nogil:
    find_targets(scatter, block, groups)
    if block.table.weighted or not 2 <= block.width <= 4:
        scatter_rows(scatter, block, block.width, block.table.weighted)
    elif block.width == 2:
        scatter_rows(scatter, block, 2, False)
    elif block.width == 3:
        scatter_rows(scatter, block, 3, False)
    else:
        scatter_rows(scatter, block, 4, False)


cdef inline vdd.Pair tallied(const vec* tally, Py_ssize_t index) noexcept nogil:
    tally += index + index // LANES * LANES
    return vdd.exact_sum(tally[0], tally[LANES])


cdef inline vec centre_tallies(Head* state, vec* tally, Py_ssize_t width, bint weighted) noexcept nogil:
    """Turn a tally in each lane into a state. The result is positive for a hard group."""
    cdef vec* rare = tally + rare_at(width)
    cdef vdd.Pair* row = products_of(state, width)
    cdef vdd.Pair weight = tallied(tally, triangle(width + 1) - 1)
    cdef vdd.Pair per_weight = quotient_or_zero(vdd.of(vsplat(1.0)), weight)
    cdef vdd.Pair[MAX_WIDTH] offsets
    cdef vec[MAX_WIDTH] shrink
    cdef vec hard = rare[HARD]
    cdef vdd.Pair total, value
    cdef vec squares
    cdef Py_ssize_t i, j
    state.n_rows = tally[count_at(width)]
    state.n_dropped = rare[DROPPED]
    state.n_seen = state.n_rows + rare[DROPPED] + rare[WEIGHTLESS]
    state.weight = weight
    for j in range(LANES if weighted else 0):
        if vlane(state.n_rows, <int>j):
            (<double*>&rare[LOG_SUM])[j] += log(vlane(rare[WEIGHT_PRODUCT], <int>j))
    state.log_weight = rare[LOG_SUM]
    for i in range(width):
        total = tallied(tally, triangle(width) + i)
        squares = tallied(tally, triangle(i) + i).hi
        offsets[i] = vdd.multiply(total, per_weight)
        set_mean(&means_of(state)[i], tally[count_at(width) + 1 + i], offsets[i])
        means_of(state)[i].scale = vpower_of_two(vsqrt(squares))
        shrink[i] = vreciprocal_or_zero(means_of(state)[i].scale)
        for j in range(i + 1):
            value = vdd.add_product(tallied(tally, triangle(i) + j), vdd.negated(total), offsets[j])
            row[j] = vdd.scaled(value, shrink[i] * shrink[j])
        hard = vif_less(value.hi * vsplat(MOST_CANCELLATION), squares, vsplat(1.0), hard)
        hard = vif_less(squares, vsplat(MOST_SQUARES), hard, vsplat(1.0))
        row += i + 1
    return hard
