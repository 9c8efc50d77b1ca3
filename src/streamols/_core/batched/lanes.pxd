# Many small states at once: each lane of a vector holds the record of another group or window.
#
# Contract: that of sums.pxd, in each lane, whatever the other lanes hold. States are named by their number.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vec, vif_less, vload, vmax, vpower_of_two, vreciprocal_or_zero, vsplat, vsqrt, vzero,
)
from streamols._core.batched.record cimport LOG_WEIGHT, OFFSET, ORIGIN, SCALE, WEIGHT, mean_at, product_at
from streamols._core.batched.transposing cimport load_lanes, point_at, store_lanes


cdef extern from * nogil:
    vec[:, ::1] view_lane_matrix "VIEW_2"(void* data, Py_ssize_t size, Py_ssize_t m, Py_ssize_t n)


ctypedef struct Gap:  # one column's part in a merge
    vdd.Pair delta
    vec a_shrink, b_shrink


@cython.final
cdef class Lanes:
    cdef Arena arena
    cdef Py_ssize_t width, size
    cdef vec[:, ::1] states  # state × field
    cdef Gap[::1] gaps
    cdef double[::1] nothing, discard  # records for lanes that have none to load, or to store


cdef inline vec[:, ::1] new_lane_matrix(Arena arena, Py_ssize_t m, Py_ssize_t n):
    return view_lane_matrix(arena.zeros(m * n, sizeof(vec)), sizeof(vec), m, n)


cdef inline vdd.Pair pair_of(Lanes lanes, Py_ssize_t state, Py_ssize_t field) noexcept nogil:
    return vdd.pair(lanes.states[state, field], lanes.states[state, field + 1])


cdef inline specialised set_pair(
    Lanes lanes, Py_ssize_t state, Py_ssize_t field, vdd.Pair value
) noexcept nogil:
    lanes.states[state, field] = value.hi
    lanes.states[state, field + 1] = value.lo


cdef inline vdd.Pair lane_means(Lanes lanes, Py_ssize_t state, Py_ssize_t j) noexcept nogil:
    return vdd.add(vdd.of(lanes.states[state, mean_at(j, ORIGIN)]), pair_of(lanes, state, mean_at(j, OFFSET)))


cdef inline specialised set_lane_means(
    Lanes lanes, Py_ssize_t state, Py_ssize_t j, vec origin, vdd.Pair offset
) noexcept nogil:
    """Store origin + offset without loss, with the origin moved to the nearest double."""
    cdef vdd.Pair moved = vdd.exact_sum(origin, offset.hi)
    lanes.states[state, mean_at(j, ORIGIN)] = moved.hi
    set_pair(lanes, state, mean_at(j, OFFSET), vdd.exact_sum(moved.lo, offset.lo))


cdef inline vdd.Pair pair_if_less(vec a, vec b, vdd.Pair then, vdd.Pair otherwise) noexcept nogil:
    return vdd.pair(vif_less(a, b, then.hi, otherwise.hi), vif_less(a, b, then.lo, otherwise.lo))


cdef inline vdd.Pair quotient_or_zero(vdd.Pair a, vdd.Pair b) noexcept nogil:
    return pair_if_less(vzero(), b.hi, vdd.divide(a, b), vdd.of(vzero()))


cdef inline specialised load_records(
    Lanes lanes, Py_ssize_t state, const double[:, ::1] records, Py_ssize_t first, Py_ssize_t step
) noexcept nogil:
    """Records `first`, `first + step` and so on. Outside the matrix lie empty ones."""
    cdef double* rows[LANES]
    point_at(rows, records, first, step, lanes.nothing)
    load_lanes(&lanes.states[state, 0], rows, lanes.size)


cdef inline specialised store_records(
    Lanes lanes, Py_ssize_t state, double[:, ::1] records, Py_ssize_t first, Py_ssize_t step
) noexcept nogil:
    cdef double* rows[LANES]
    point_at(rows, records, first, step, lanes.discard)
    store_lanes(rows, &lanes.states[state, 0], lanes.size)


cdef inline void clear_state(Lanes lanes, Py_ssize_t state) noexcept nogil:
    cdef Py_ssize_t field
    for field in range(lanes.size):
        lanes.states[state, field] = vzero()


cdef inline void copy_state(Lanes lanes, Py_ssize_t out, Py_ssize_t state) noexcept nogil:
    cdef Py_ssize_t field
    for field in range(lanes.size):
        lanes.states[out, field] = lanes.states[state, field]


cdef inline void pick_states(Lanes lanes, Py_ssize_t out, const Py_ssize_t* states) noexcept nogil:
    """Copy each lane from a state of its own."""
    cdef const vec* sources[LANES]
    cdef double[LANES] numbers
    cdef vec value
    cdef Py_ssize_t field
    cdef int lane
    for lane in range(LANES):
        sources[lane], numbers[lane] = &lanes.states[states[lane], 0], lane
    for field in range(lanes.size):
        value = sources[0][field]
        for lane in range(1, LANES):
            value = vif_less(vload(numbers), vsplat(lane), value, sources[lane][field])
        lanes.states[out, field] = value


cdef inline specialised add_outer_product(
    Lanes lanes, Py_ssize_t out, Py_ssize_t a, Py_ssize_t b, bint b_is_row, vdd.Pair factor
) noexcept nogil:
    """Set out's cross products to a's + b's + factor · δδᵀ, with δ in `gaps`. `out` may be `a`."""
    cdef vec root_factor = vsqrt(factor.hi)
    cdef vec scale, per_scale, shrink
    cdef vdd.Pair pull, value
    cdef Py_ssize_t i, j, at
    for j in range(lanes.width):
        at = mean_at(j, SCALE)
        scale = vmax(lanes.states[a, at], vpower_of_two(lanes.gaps[j].delta.hi * root_factor))
        if not b_is_row:
            scale = vmax(lanes.states[b, at], scale)
        per_scale = vreciprocal_or_zero(scale)
        lanes.gaps[j].a_shrink = lanes.states[a, at] * per_scale
        if not b_is_row:
            lanes.gaps[j].b_shrink = lanes.states[b, at] * per_scale
        lanes.gaps[j].delta = vdd.scaled(
            lanes.gaps[j].delta, vif_less(vzero(), factor.hi, per_scale, vzero())
        )
        lanes.states[out, at] = scale
    at = product_at(lanes.width, 0, 0)
    for i in range(lanes.width):
        pull = vdd.multiply(lanes.gaps[i].delta, factor)
        for j in range(i + 1):
            value = vdd.loose_product(pull, lanes.gaps[j].delta)
            if not b_is_row:
                shrink = lanes.gaps[i].b_shrink * lanes.gaps[j].b_shrink
                value = vdd.add(value, vdd.scaled(pair_of(lanes, b, at), shrink))
            shrink = lanes.gaps[i].a_shrink * lanes.gaps[j].a_shrink
            set_pair(lanes, out, at, vdd.add(value, vdd.scaled(pair_of(lanes, a, at), shrink)))
            at += 2


cdef inline specialised combine(
    Lanes lanes, Py_ssize_t out, Py_ssize_t a, Py_ssize_t b, bint b_is_row, bint b_has_offset
) noexcept nogil:
    cdef vdd.Pair a_weight = pair_of(lanes, a, WEIGHT)
    cdef vdd.Pair b_weight = pair_of(lanes, b, WEIGHT)
    cdef vdd.Pair weight = vdd.add(a_weight, b_weight)
    # Moving the heavier mean a short way loses least.
    cdef vdd.Pair share = quotient_or_zero(pair_if_less(a_weight.hi, b_weight.hi, a_weight, b_weight), weight)
    cdef vdd.Pair factor = vdd.multiply(pair_if_less(a_weight.hi, b_weight.hi, b_weight, a_weight), share)
    cdef vdd.Pair offset
    cdef vec origin
    cdef Py_ssize_t j, at
    share = pair_if_less(a_weight.hi, b_weight.hi, vdd.negated(share), share)
    for j in range(lanes.width):
        offset = vdd.negated(pair_of(lanes, a, mean_at(j, OFFSET)))
        lanes.gaps[j].delta = vdd.add(
            vdd.exact_sum(lanes.states[b, mean_at(j, ORIGIN)], -lanes.states[a, mean_at(j, ORIGIN)]),
            vdd.add(pair_of(lanes, b, mean_at(j, OFFSET)), offset) if b_has_offset else offset,
        )
    for j in range(lanes.width):
        at = mean_at(j, ORIGIN)
        origin = vif_less(a_weight.hi, b_weight.hi, lanes.states[b, at], lanes.states[a, at])
        at = mean_at(j, OFFSET)
        offset = pair_if_less(a_weight.hi, b_weight.hi, pair_of(lanes, b, at), pair_of(lanes, a, at))
        set_lane_means(lanes, out, j, origin, vdd.add_product(offset, lanes.gaps[j].delta, share))
    add_outer_product(lanes, out, a, b, b_is_row, factor)
    for at in range(LOG_WEIGHT + 1):  # that and the counts simply add
        lanes.states[out, at] = lanes.states[a, at] + lanes.states[b, at]
    set_pair(lanes, out, WEIGHT, weight)


cdef inline void merge_lanes(Lanes lanes, Py_ssize_t out, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The update of Chan, Golub and LeVeque. `out` may be `a`."""
    combine(lanes, out, a, b, False, True)


cdef inline void add_row(
    Lanes lanes, Py_ssize_t out, Py_ssize_t a, Py_ssize_t row, bint has_offset
) noexcept nogil:
    """A merge with a state of one row in each lane, whose cross products are not read."""
    combine(lanes, out, a, row, True, has_offset)


cdef inline void uncentre_lanes(Lanes lanes, Py_ssize_t state) noexcept nogil:
    """Take the cross products about zero."""
    cdef Py_ssize_t j
    for j in range(lanes.width):
        lanes.gaps[j].delta = lane_means(lanes, state, j)
    add_outer_product(lanes, state, state, state, True, pair_of(lanes, state, WEIGHT))
