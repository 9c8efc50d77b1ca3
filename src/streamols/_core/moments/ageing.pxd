# How discounted moments age: every weight is multiplied by one factor, and nothing is subtracted.
#
# A row's age is the number of selected rows after it. Rows that are not in use age the others by at most
# MAX_IDLE half-lives until one in use follows, so that the weights never all underflow.

from libc.float cimport DBL_MIN
from libc.math cimport M_LN2, exp2, expm1, sqrt
from libc.stdint cimport int64_t

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, power_of_two, vload
from streamols._core.moments.merging cimport inherit
from streamols._core.moments.moments cimport (
    N_DISCOUNT_SUMS, SQUARED_DISCOUNTS, WEIGHTED_SQUARED_DISCOUNTS, Moments, new_moments,
)
from streamols._core.moments.sums cimport Sums, norm_of, set_product


cdef enum:  # in half-lives
    HORIZON = 1000  # an older row weighs nothing
    MAX_IDLE = 100


cdef extern from *:
    # A column whose only rows other than zero have faded shows it in its spread, and in its mean beside that.
    const double FADED_SPREAD "0x1p-240"
    const double FADED_MEAN "0x1p-450"
    # In small or vast units the mean would run out of digits before that, so a larger share must do.
    const double LEAST_MEAN "0x1p-990"
    const double FADING_MEAN "0x1p-60"


cdef inline dd.Pair discount_for(double half_lives) noexcept nogil:
    """Near 1 it has more digits, so that a hundred million small steps make one right one."""
    if half_lives < 1.0:
        return dd.exact_sum(1.0, expm1(-half_lives * M_LN2))
    return dd.of(exp2(-half_lives) if half_lives < HORIZON else 0.0)


cdef inline void weigh_sums(Sums out, Sums sums, dd.Pair factor) noexcept nogil:
    """Set fresh sums to others whose weights are multiplied by a positive factor."""
    # Its size goes into the scales, which follow the columns' lengths down.
    cdef double root = power_of_two(sqrt(factor.hi))
    cdef dd.Pair rest = dd.scaled(dd.scaled(factor, 1.0 / root), 1.0 / root)
    cdef vdd.Pair multiple
    cdef Py_ssize_t i, j
    out.weight = dd.multiply(sums.weight, factor)
    for j in range(sums.width):
        out.origin[j] = sums.origin[j]
        dd.set_item(out.offset, j, dd.item(sums.offset, j))
        out.scale[j] = power_of_two(norm_of(sums, j) * root)
        out.shrink[j] = sums.scale[j] * root / out.scale[j] if out.scale[j] else 0.0
    for i in range(sums.width):
        multiple = vdd.splat(dd.scaled(rest, out.shrink[i]))
        for j from 0 <= j <= i by LANES:
            vdd.set_entry(out.products, i, j, vdd.multiply(
                vdd.scaled(vdd.entry(sums.products, i, j), vload(&out.shrink[j])), multiple
            ))


cdef inline Moments reweighted(Moments moments, dd.Pair factor):
    """With every row's discount multiplied by a factor, which may be 0."""
    cdef Moments out = new_moments(moments.width, False)
    cdef Py_ssize_t j
    out.n_rows, out.n_dropped, out.n_idle = moments.n_rows, moments.n_dropped, moments.n_idle
    out.half_life = moments.half_life
    inherit(out, moments)
    for j in range(moments.width):
        dd.set_item(out.allowance, j, dd.scaled(dd.item(moments.allowance, j), factor.hi))
    if moments.values.weight.hi * factor.hi >= DBL_MIN:
        weigh_sums(out.values, moments.values, factor)
    for j in range(N_DISCOUNT_SUMS):
        out.discount_sums[j] = dd.multiply(moments.discount_sums[j], factor)
        if j == SQUARED_DISCOUNTS or j == WEIGHTED_SQUARED_DISCOUNTS:
            out.discount_sums[j] = dd.multiply(out.discount_sums[j], factor)
    return out


cdef inline Moments aged(Moments moments, int64_t n_rows):
    """By so many more rows, of which the last is in use."""
    cdef double n_owed = n_rows + max(moments.n_idle - MAX_IDLE * moments.half_life, 0.0)
    cdef Moments out = reweighted(moments, discount_for(n_owed / moments.half_life))
    out.n_idle = 0
    return out


cdef inline Moments idled(Moments moments, int64_t n_rows):
    """By so many more rows, none of them in use."""
    cdef double most = MAX_IDLE * moments.half_life
    cdef double n_owed = min(<double>n_rows, max(most - moments.n_idle, 0.0))
    cdef Moments out = reweighted(moments, discount_for(n_owed / moments.half_life))
    out.n_idle += n_rows
    return out


cdef inline Moments aged_by(Moments earlier, Moments later):
    """Ready to merge."""
    cdef int64_t n_rows = later.n_read - later.n_excluded
    if later.n_rows:
        earlier = aged(earlier, n_rows - later.n_idle)
    return idled(earlier, later.n_idle) if later.n_idle else earlier


cdef inline void clear_faded(Sums sums) noexcept nogil:
    """Make zeros of a column, such as a level's, whose mean is about to underflow."""
    cdef double per_root = 1.0 / sqrt(sums.weight.hi)
    cdef double spread, least
    cdef Py_ssize_t i, j
    for j in range(sums.width):
        spread = norm_of(sums, j) * per_root
        least = max(FADED_MEAN * spread, min(LEAST_MEAN, FADING_MEAN * spread))
        if 0.0 < spread < FADED_SPREAD and abs(sums.origin[j]) <= least:
            sums.origin[j] = sums.scale[j] = 0.0
            dd.set_item(sums.offset, j, dd.of(0.0))
            for i in range(sums.width):
                set_product(sums, i, j, dd.of(0.0))


cdef inline void add_discounts(Moments merged, Moments earlier, const dd.Pair* later_sums) noexcept nogil:
    """Finish a merge of aged moments with later ones."""
    cdef Py_ssize_t k
    merged.half_life, merged.n_idle = earlier.half_life, earlier.n_idle
    for k in range(N_DISCOUNT_SUMS):
        merged.discount_sums[k] = dd.add(earlier.discount_sums[k], later_sums[k])
    clear_faded(merged.values)
