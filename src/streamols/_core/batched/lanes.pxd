# Many small states at once: each lane of a vector holds the moments of another group or window.
#
# The algebra is that of sums.pxd. A state is a `Head`, a `Mean` for each column, and the lower triangle of
# the scaled cross products, row by row. One lane of it, stored as plain doubles, is a record.

cimport numpy as cnp

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vec, veven, vif_less, vload, vmax, vodd, vpower_of_two, vreciprocal_or_zero, vsqrt,
    vstore, vzero,
)


cdef enum:  # where a record keeps the fields of `Head`, and those of a `Mean`
    N_ROWS, N_DROPPED, N_SEEN, LOG_WEIGHT, WEIGHT_HI, WEIGHT_LO, HEAD_SIZE

cdef enum:
    ORIGIN, OFFSET_HI, OFFSET_LO, SCALE, MEAN_SIZE


ctypedef struct Head:
    vec n_rows, n_dropped
    vec n_seen  # those, and the rows that weigh nothing
    vec log_weight
    vdd.Pair weight


ctypedef struct Mean:
    vec origin
    vdd.Pair offset
    vec scale


ctypedef struct Gap:  # one column's part in a merge
    vdd.Pair delta
    vec a_shrink, b_shrink


cdef inline Py_ssize_t triangle(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) >> 1


cdef inline Py_ssize_t record_size(Py_ssize_t width) noexcept nogil:
    return HEAD_SIZE + MEAN_SIZE * width + 2 * triangle(width)


cdef inline double* numbers_of(array) except? NULL:
    if not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray?>array) or array.dtype != float:
        raise ValueError("the array must be contiguous float64")
    return <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline Head* new_states(Arena arena, Py_ssize_t width, Py_ssize_t count) except NULL:
    return <Head*>arena.zeros(count * record_size(width) * LANES)


cdef inline Gap* new_gaps(Arena arena, Py_ssize_t width) except NULL:
    return <Gap*>arena.zeros(width * sizeof(Gap) // sizeof(double))


cdef inline Head* state_at(const Head* states, Py_ssize_t width, Py_ssize_t index) noexcept nogil:
    return <Head*>(<vec*>states + index * record_size(width))


cdef inline Mean* means_of(const Head* state) noexcept nogil:
    return <Mean*>(state + 1)


cdef inline vdd.Pair* products_of(const Head* state, Py_ssize_t width) noexcept nogil:
    return <vdd.Pair*>(means_of(state) + width)


cdef inline vdd.Pair mean_value(const Mean* mean) noexcept nogil:
    return vdd.add(vdd.of(mean.origin), mean.offset)


cdef inline vdd.Pair pair_if_less(vec a, vec b, vdd.Pair then, vdd.Pair otherwise) noexcept nogil:
    return vdd.pair(vif_less(a, b, then.hi, otherwise.hi), vif_less(a, b, then.lo, otherwise.lo))


cdef inline vdd.Pair quotient_or_zero(vdd.Pair a, vdd.Pair b) noexcept nogil:
    return pair_if_less(vzero(), b.hi, vdd.divide(a, b), vdd.of(vzero()))


cdef inline specialised swap_runs(vec* square, int run) noexcept nogil:
    cdef vec* upper
    cdef int k
    for k in range(LANES // 2 if run < LANES else 0):
        upper = square + k + k // run * run
        upper[0], upper[run] = veven(upper[0], upper[run], run), vodd(upper[0], upper[run], run)


cdef inline specialised transpose(vec* square) noexcept nogil:
    swap_runs(square, 1)
    swap_runs(square, 2)
    swap_runs(square, 4)


cdef inline void load_records(void* target, double** records, Py_ssize_t size) noexcept nogil:
    """A record into each lane. The last square overlaps the one before, so `size` is at least LANES."""
    cdef vec[LANES] square
    cdef Py_ssize_t k, at
    cdef int lane
    for k in range((size + LANES - 1) // LANES):
        at = min(k * LANES, size - LANES)
        for lane in range(LANES):
            square[lane] = vload(records[lane] + at)
        transpose(square)
        for lane in range(LANES):
            vstore(<double*>target + (at + lane) * LANES, square[lane])


cdef inline void store_records(double** records, const void* source, Py_ssize_t size) noexcept nogil:
    cdef vec[LANES] square
    cdef Py_ssize_t k, at
    cdef int lane
    for k in range((size + LANES - 1) // LANES):
        at = min(k * LANES, size - LANES)
        for lane in range(LANES):
            square[lane] = vload(<const double*>source + (at + lane) * LANES)
        transpose(square)
        for lane in range(LANES):
            vstore(records[lane] + at, square[lane])


cdef inline void point_at(
    double** lanes, double* records, Py_ssize_t size, Py_ssize_t count, Py_ssize_t first, Py_ssize_t step,
    double* spare,
) noexcept nogil:
    """Choose records `first`, `first + step` and so on, and `spare` for any that is not among the `count`."""
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = records + first * size if 0 <= first < count else spare
        first += step


cdef inline void set_mean(Mean* mean, vec origin, vdd.Pair offset) noexcept nogil:
    """Store origin + offset without loss, with the origin moved to the nearest double."""
    cdef vdd.Pair moved = vdd.exact_sum(origin, offset.hi)
    mean.origin = moved.hi
    mean.offset = vdd.exact_sum(moved.lo, offset.lo)


cdef inline specialised add_outer_product(
    Head* out, const Head* a, const Head* b, bint b_is_row, vdd.Pair factor, Gap* gaps, Py_ssize_t width
) noexcept nogil:
    """Set out's cross products to a's + b's + factor · δδᵀ, with δ in `gaps`. `out` may be `a`."""
    cdef const vdd.Pair* from_a = products_of(a, width)
    cdef const vdd.Pair* from_b = products_of(b, width)
    cdef vdd.Pair* target = products_of(out, width)
    cdef vec root_factor = vsqrt(factor.hi)
    cdef vec scale, per_scale
    cdef vdd.Pair pull, value
    cdef Py_ssize_t i, j
    for j in range(width):
        scale = vmax(means_of(a)[j].scale, vpower_of_two(gaps[j].delta.hi * root_factor))
        if not b_is_row:
            scale = vmax(means_of(b)[j].scale, scale)
        per_scale = vreciprocal_or_zero(scale)
        gaps[j].a_shrink = means_of(a)[j].scale * per_scale
        if not b_is_row:
            gaps[j].b_shrink = means_of(b)[j].scale * per_scale
        gaps[j].delta = vdd.scaled(gaps[j].delta, vif_less(vzero(), factor.hi, per_scale, vzero()))
        means_of(out)[j].scale = scale
    for i in range(width):
        pull = vdd.multiply(gaps[i].delta, factor)
        for j in range(i + 1):
            value = vdd.loose_product(pull, gaps[j].delta)
            if not b_is_row:
                value = vdd.add(value, vdd.scaled(from_b[j], gaps[i].b_shrink * gaps[j].b_shrink))
            target[j] = vdd.add(value, vdd.scaled(from_a[j], gaps[i].a_shrink * gaps[j].a_shrink))
        from_a += i + 1
        from_b += i + 1
        target += i + 1


cdef inline specialised combine(
    Head* out, const Head* a, const Head* b, bint b_is_row, Gap* gaps, Py_ssize_t width
) noexcept nogil:
    cdef vec a_weight = a.weight.hi
    cdef vec b_weight = b.weight.hi
    cdef vdd.Pair weight = vdd.add(a.weight, b.weight)
    # Moving the heavier mean a short way loses least.
    cdef vdd.Pair share = quotient_or_zero(pair_if_less(a_weight, b_weight, a.weight, b.weight), weight)
    cdef vdd.Pair factor = vdd.multiply(pair_if_less(a_weight, b_weight, b.weight, a.weight), share)
    cdef const Mean* first = means_of(a)
    cdef const Mean* second = means_of(b)
    cdef Py_ssize_t j
    share = pair_if_less(a_weight, b_weight, vdd.negated(share), share)
    for j in range(width):
        gaps[j].delta = vdd.add(
            vdd.exact_sum(second[j].origin, -first[j].origin), vdd.subtract(second[j].offset, first[j].offset)
        )
    for j in range(width):
        set_mean(
            &means_of(out)[j],
            vif_less(a_weight, b_weight, second[j].origin, first[j].origin),
            vdd.add_product(
                pair_if_less(a_weight, b_weight, second[j].offset, first[j].offset), gaps[j].delta, share
            ),
        )
    add_outer_product(out, a, b, b_is_row, factor, gaps, width)
    out.n_rows = a.n_rows + b.n_rows
    out.n_dropped = a.n_dropped + b.n_dropped
    out.n_seen = a.n_seen + b.n_seen
    out.log_weight = a.log_weight + b.log_weight
    out.weight = weight


cdef inline void merge_lanes(
    Head* out, const Head* a, const Head* b, Gap* gaps, Py_ssize_t width
) noexcept nogil:
    """The update of Chan, Golub and LeVeque. `out` may be `a`."""
    combine(out, a, b, False, gaps, width)


cdef inline void add_row(
    Head* out, const Head* a, const Head* row, Gap* gaps, Py_ssize_t width
) noexcept nogil:
    """A merge with states of one row each, whose cross products are not read."""
    combine(out, a, row, True, gaps, width)


cdef inline void uncentre_lanes(Head* state, Gap* gaps, Py_ssize_t width) noexcept nogil:
    """Take the cross products about zero."""
    cdef Py_ssize_t j
    for j in range(width):
        gaps[j].delta = mean_value(&means_of(state)[j])
    add_outer_product(state, state, state, True, state.weight, gaps, width)
