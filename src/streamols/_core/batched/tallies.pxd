# Adding each row to the sums of its group, in the order in which the rows come.
#
# A group's tally holds double-double cross products of [x - origin, 1], with its first row for the origin
# and no scaling. That suits nearly all data. A group that it does not suit is marked as hard.
#
# Contract: the record of a group that is not hard is good to about 90 bits of its sums of squares.

from libc.math cimport log
from libc.stdint cimport int32_t

from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    HALF, LANES, PADDING, prefetch, round_up, specialised, vabs, vec, vif_less, vlane, vload, vmin,
    vpower_of_two, vreciprocal_or_zero, vsplat, vsqrt, vstore, vtranspose, vzero,
)
from streamols._core.batched.lanes cimport Lanes, quotient_or_zero, set_lane_means, set_pair
from streamols._core.batched.record cimport (
    LOG_WEIGHT, N_DROPPED, N_ROWS, N_SEEN, SCALE, WEIGHT, mean_at, product_at, triangle,
)
from streamols._core.rows.block cimport Block, is_wide
from streamols._core.rows.layout cimport Column
from streamols._core.rows.lookahead cimport Lookahead, fetch, look_past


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


ctypedef struct Tallies:  # as the tile reads them, with the packed block
    double* cells  # a tally for each group, and a spare one for rows that do not count
    Py_ssize_t n_groups, size
    double** targets  # each row's tally
    const double* hi
    const double* lo
    double* origins  # by column, like those
    Py_ssize_t stride
    const Column* columns


cdef inline Py_ssize_t count_at(Py_ssize_t width) noexcept nogil:
    """The products come as a vector of high parts, a vector of their low parts, and so on."""
    return 2 * round_up(triangle(width + 1), LANES)


cdef inline Py_ssize_t rare_at(Py_ssize_t width) noexcept nogil:
    return count_at(width) + 1 + width


cdef inline Py_ssize_t tally_size(Py_ssize_t width) noexcept nogil:
    return round_up(rare_at(width) + N_RARE, PADDING)


cdef inline int open_tallies(Tallies* tallies, Block block, double[:, ::1] cells) except -1:
    tallies.cells = &cells[0, 0]
    tallies.n_groups = cells.shape[0] - 1
    tallies.size = cells.shape[1]
    tallies.targets = <double**>block.arena.zeros(block.stride + AHEAD + LANES, sizeof(double*))
    tallies.hi = &block.hi[0, 0]
    tallies.lo = &block.lo[0, 0]
    tallies.origins = <double*>block.arena.zeros(block.width * block.stride, sizeof(double))
    tallies.stride = block.stride
    tallies.columns = block.layout.columns
    return 0


cdef inline void find_targets(Tallies* tallies, Block block, const int32_t* groups) noexcept nogil:
    """For a screened block. Unusable rows are counted here, and then sent to the spare tally."""
    cdef double* spare = tallies.cells + tallies.n_groups * tallies.size
    cdef double* cells = tallies.cells
    cdef double** targets = tallies.targets
    cdef Py_ssize_t size = tallies.size
    cdef double* rare
    cdef Py_ssize_t row
    for row in range(block.count):
        targets[row] = cells + size * groups[row]
    for row in range(block.count, block.length + AHEAD):
        tallies.targets[row] = spare
    if not block.n_unusable:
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
    const Tallies* tallies, Lookahead* ahead, Py_ssize_t first, Py_ssize_t width, bint weighted
) noexcept nogil:
    """Count a vector of rows, and fetch their origins."""
    cdef Py_ssize_t stride = tallies.stride
    cdef double* tally
    cdef double* count
    cdef Py_ssize_t row, j
    for row in range(first, first + LANES):
        for j in range(count_at(width) // PADDING, (rare_at(width) + PADDING - 1) // PADDING):
            prefetch(tallies.targets[row + AHEAD] + j * PADDING, 1, 3)
        fetch(ahead)
        tally = tallies.targets[row]
        count = tally + count_at(width)
        if <Py_ssize_t>count[0] & (ROWS_PER_CARRY - 1) == 0:
            carry(tally, width)
            if count[0] == 0.0:
                tally[rare_at(width) + WEIGHT_PRODUCT] = 1.0
                for j in range(width):
                    count[1 + j] = tallies.hi[j * stride + row]
        count[0] += 1.0
        for j in range(width):
            tallies.origins[j * stride + row] = count[1 + j]
        if weighted:
            note_weight(tally + rare_at(width), tallies.hi[width * stride + row])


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
    const Tallies* tallies, Py_ssize_t first, Py_ssize_t width, bint weighted, vec* least
) noexcept nogil:
    """Add a vector of rows. `least` follows the smallest step from an origin, other than 0."""
    cdef vdd.Pair[MAX_WIDTH] steps
    cdef vec[MAX_PRODUCTS] hi, lo
    cdef vec weight = vload(tallies.hi + width * tallies.stride + first)
    cdef vdd.Pair pull, product
    cdef vec size
    cdef Py_ssize_t i, j, at
    for i in range(width):
        at = i * tallies.stride + first
        pull = vdd.exact_sum(vload(tallies.hi + at), -vload(tallies.origins + at))
        if tallies.columns[i].wide:
            pull = vdd.add(pull, vdd.of(vload(tallies.lo + at)))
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
        add_square(tallies.targets + first, 2 * j * LANES, &hi[j * LANES], &lo[j * LANES])


cdef inline void mark_tiny_steps(const Tallies* tallies, Block block) noexcept nogil:
    cdef double step
    cdef Py_ssize_t j, row
    for j in range(block.width):
        for row in range(block.count):
            step = block.hi[j, row] - tallies.origins[j * block.stride + row]
            if 0.0 < abs(step + block.lo[j, row] if is_wide(block, j) else step) < LEAST_STEP:
                tallies.targets[row][rare_at(block.width) + HARD] = 1.0


cdef inline specialised tally_rows(
    const Tallies* shared, Block block, Py_ssize_t width, bint weighted
) noexcept nogil:
    look_past(&block.ahead, block.length + LANES)
    # Copies of their own tell the compiler that no store to a tally changes them.
    cdef Tallies tallies = shared[0]
    cdef Lookahead ahead = block.ahead
    cdef vec least = vsplat(1.0)
    cdef Py_ssize_t k
    enrol(&tallies, &ahead, 0, width, weighted)
    for k in range(block.length // LANES):
        if (k + 1) * LANES < block.length:  # a step ahead, so that the origins have landed when they are read
            enrol(&tallies, &ahead, (k + 1) * LANES, width, weighted)
        add_rows(&tallies, k * LANES, width, weighted, &least)
    for k in range(LANES):
        if vlane(least, <int>k) < LEAST_STEP:
            mark_tiny_steps(shared, block)
            break


cdef inline void tally_block(Tallies* tallies, Block block, const int32_t* groups) noexcept nogil:
    find_targets(tallies, block, groups)
    if block.layout.weighted or not 2 <= block.width <= 4:
        tally_rows(tallies, block, block.width, block.layout.weighted)
    elif block.width == 2:
        tally_rows(tallies, block, 2, False)
    elif block.width == 3:
        tally_rows(tallies, block, 3, False)
    else:
        tally_rows(tallies, block, 4, False)


cdef inline vdd.Pair tallied(vec[::1] tally, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t at = index + index // LANES * LANES
    return vdd.exact_sum(tally[at], tally[at + LANES])


cdef inline vec log_where(vec n_rows, vec products) noexcept nogil:
    cdef double[LANES] logs
    cdef int lane
    for lane in range(LANES):
        logs[lane] = log(vlane(products, lane)) if vlane(n_rows, lane) else 0.0
    return vload(logs)


cdef inline void centre_tallies(
    Lanes lanes, Py_ssize_t state, vec[::1] tally, bint weighted, vec* is_hard
) noexcept nogil:
    """Turn a tally in each lane into a state. `is_hard` becomes positive for a hard group."""
    cdef Py_ssize_t width = lanes.width
    cdef Py_ssize_t rare = rare_at(width)
    cdef vec n_rows = tally[count_at(width)]
    cdef vdd.Pair weight = tallied(tally, triangle(width + 1) - 1)
    cdef vdd.Pair per_weight = quotient_or_zero(vdd.of(vsplat(1.0)), weight)
    cdef vdd.Pair[MAX_WIDTH] offsets
    cdef vec[MAX_WIDTH] shrink
    cdef vec hard = tally[rare + HARD]
    cdef vdd.Pair total, value
    cdef vec squares, scale, logs
    cdef Py_ssize_t i, j
    lanes.states[state, N_ROWS] = n_rows
    lanes.states[state, N_DROPPED] = tally[rare + DROPPED]
    lanes.states[state, N_SEEN] = n_rows + tally[rare + DROPPED] + tally[rare + WEIGHTLESS]
    if weighted:
        logs = log_where(n_rows, tally[rare + WEIGHT_PRODUCT])
        lanes.states[state, LOG_WEIGHT] = tally[rare + LOG_SUM] + logs
    set_pair(lanes, state, WEIGHT, weight)
    for i in range(width):
        total = tallied(tally, triangle(width) + i)
        squares = tallied(tally, triangle(i) + i).hi
        offsets[i] = vdd.multiply(total, per_weight)
        set_lane_means(lanes, state, i, tally[count_at(width) + 1 + i], offsets[i])
        scale = vpower_of_two(vsqrt(squares))
        lanes.states[state, mean_at(i, SCALE)] = scale
        shrink[i] = vreciprocal_or_zero(scale)
        for j in range(i + 1):
            value = vdd.add_product(tallied(tally, triangle(i) + j), vdd.negated(total), offsets[j])
            set_pair(lanes, state, product_at(width, i, j), vdd.scaled(value, shrink[i] * shrink[j]))
        hard = vif_less(value.hi * vsplat(MOST_CANCELLATION), squares, vsplat(1.0), hard)
        hard = vif_less(squares, vsplat(MOST_SQUARES), hard, vsplat(1.0))
    is_hard[0] = hard
