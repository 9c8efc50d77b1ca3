# States in lanes whose rows lose weight with age.
#
# Such a state is weighted as of its last usable row, whose time follows its record in two more fields.

from libc.math cimport exp2

from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vec, vif_less, vload, vmin, vpower_of_two, vreciprocal_or_zero, vsplat, vsqrt,
    vstore, vsum, vzero,
)
from streamols._core.batched.lanes cimport Lanes, pair_if_less, pair_of, set_pair
from streamols._core.batched.record cimport (
    DISCOUNTS, N_ROWS, ORIGIN, SCALE, SQUARED_DISCOUNTS, WEIGHT, mean_at, product_at, record_size,
)
from streamols._core.moments.ageing cimport FADED_SPREAD, FADING_MEAN, LEAST_MEAN


cdef enum:
    TIME_SIZE = 2


cdef inline Py_ssize_t time_at(Lanes lanes) noexcept nogil:
    return record_size(lanes.width)


cdef inline vec discount_for(vec n_half_lives) noexcept nogil:
    cdef double[LANES] values
    cdef int lane
    vstore(values, n_half_lives)
    for lane in range(LANES):
        values[lane] = exp2(-values[lane])
    return vload(values)


cdef inline void discount_products(Lanes lanes, Py_ssize_t state, vec factor) noexcept nogil:
    """The scales shrink along, or an outlier that has long faded would make later rows underflow."""
    cdef vec scale, shrunk, multiple
    cdef Py_ssize_t i, j, at
    for j in range(lanes.width):
        scale = lanes.states[state, mean_at(j, SCALE)]
        shrunk = scale * vsqrt(factor * lanes.states[state, product_at(lanes.width, j, j)])
        lanes.states[state, mean_at(j, SCALE)] = shrunk = vmin(scale, vpower_of_two(shrunk))
        lanes.gaps[j].a_shrink = scale * vreciprocal_or_zero(shrunk)
    at = product_at(lanes.width, 0, 0)
    for i in range(lanes.width):
        for j in range(i + 1):
            multiple = factor * lanes.gaps[i].a_shrink * lanes.gaps[j].a_shrink
            set_pair(lanes, state, at, vdd.multiply(pair_of(lanes, state, at), vdd.of(multiple)))
            at += 2


cdef inline specialised discount(
    Lanes lanes, Py_ssize_t state, Py_ssize_t later, double half_life, bint is_row
) noexcept nogil:
    """Bring a state to the time of a later one, so that the two can merge."""
    cdef vdd.Pair then = pair_of(lanes, state, time_at(lanes))
    cdef vdd.Pair now = pair_if_less(
        vzero(), lanes.states[later, N_ROWS], pair_of(lanes, later, time_at(lanes)), then
    )
    cdef vec age = ((now.hi - then.hi) + (now.lo - then.lo)) / vsplat(half_life)
    cdef vec factor = discount_for(vif_less(vzero(), vmin(age, lanes.states[state, N_ROWS]), age, vzero()))
    set_pair(lanes, state, time_at(lanes), now)
    set_pair(lanes, state, WEIGHT, vdd.multiply(pair_of(lanes, state, WEIGHT), vdd.of(factor)))
    lanes.states[state, DISCOUNTS] = lanes.states[state, DISCOUNTS] * factor
    lanes.states[state, SQUARED_DISCOUNTS] = lanes.states[state, SQUARED_DISCOUNTS] * factor * factor
    if not is_row:
        discount_products(lanes, state, factor)


cdef inline void clear_faded(Lanes lanes, Py_ssize_t state) noexcept nogil:
    """Make zeros of a column whose mean is about to underflow. Its scale stands for its length."""
    cdef vec per_root = vreciprocal_or_zero(vsqrt(lanes.states[state, WEIGHT]))
    cdef vec spread, mean, least, kept
    cdef Py_ssize_t i, j, at
    for j in range(lanes.width):
        spread = lanes.states[state, mean_at(j, SCALE)] * per_root
        mean = vabs(lanes.states[state, mean_at(j, ORIGIN)])
        least = vmin(vsplat(LEAST_MEAN), spread * vsplat(FADING_MEAN))
        least = vif_less(spread, vsplat(FADED_SPREAD), least, vzero())
        kept = vif_less(mean, least, vzero(), vsplat(1.0))
        if vsum(kept) == LANES:
            continue
        for i in range(lanes.width):
            at = product_at(lanes.width, max(i, j), min(i, j))
            set_pair(lanes, state, at, vdd.scaled(pair_of(lanes, state, at), kept))
        for at in range(mean_at(j, 0), mean_at(j + 1, 0)):
            lanes.states[state, at] = lanes.states[state, at] * kept
