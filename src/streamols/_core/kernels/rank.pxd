# The rank rule, and what else counts as zero. Every solver asks here: Cholesky, the sweep and the lanes.
#
# With c a column's coefficients on the earlier kept ones, and 1 for itself, it is aliased unless the sum of
# squares that they leave of it exceeds both (Σ |c[k]| · noise[k])² and the user's floor.
#
# The rule is written for vectors, with a problem in each lane. A single problem takes the first lane.

from streamols._core.arithmetic.simd cimport vabs, vec, vif_less, vlane, vmax, vmuladd, vsplat, vzero


cdef extern from *:
    # Variation below this share of a column's level is the rounding of double-double itself.
    const double FLAT "0x1p-90"
    # The share of a column's variation that the rule puts down to the arithmetic.
    const double RANK_NOISE "1e-12"
    # A residual below this share of the terms that cancel in it cannot be told from zero.
    const double PERFECT "0x1p-50"


cdef inline vec vvariation(vec norm, vec level) noexcept nogil:
    """A column's length, or 0 if that is only rounding beside the length of its mean."""
    return vif_less(level * vsplat(FLAT), norm, norm, vzero())


cdef inline vec vcolumn_noise(vec norm, vec length, double roundoff) noexcept nogil:
    """`norm` is the column's length in the fit, `length` that about zero, and `roundoff` its dtype's."""
    return vmuladd(length, vsplat(roundoff), norm * vsplat(RANK_NOISE))


cdef inline vec vfloor_for(vec norm, double tolerance) noexcept nogil:
    return vsplat(tolerance) * norm * norm


cdef inline vec vadd_noise(vec total, vec coefficient, vec noise) noexcept nogil:
    return vmuladd(vabs(coefficient), noise, total)


cdef inline vec vleast_pivot(vec total_noise, vec floor) noexcept nogil:
    """A column is kept only if its pivot exceeds this."""
    return vmax(total_noise * total_noise, floor)


cdef inline vec vabove_noise(vec squares, vec term_size) noexcept nogil:
    """A sum of squares, or 0 if it cannot be told from that among the terms that cancel in it."""
    cdef vec noise = term_size * vsplat(PERFECT)
    return vif_less(noise * noise, squares, squares, vzero())


cdef inline double variation(double norm, double level) noexcept nogil:
    return vlane(vvariation(vsplat(norm), vsplat(level)), 0)


cdef inline double column_noise(double norm, double length, double roundoff) noexcept nogil:
    return vlane(vcolumn_noise(vsplat(norm), vsplat(length), roundoff), 0)


cdef inline double floor_for(double norm, double tolerance) noexcept nogil:
    return vlane(vfloor_for(vsplat(norm), tolerance), 0)


cdef inline double add_noise(double total, double coefficient, double noise) noexcept nogil:
    return vlane(vadd_noise(vsplat(total), vsplat(coefficient), vsplat(noise)), 0)


cdef inline bint is_aliased(double pivot, double total_noise, double floor) noexcept nogil:
    return not pivot > vlane(vleast_pivot(vsplat(total_noise), vsplat(floor)), 0)


cdef inline double above_noise(double squares, double term_size) noexcept nogil:
    return vlane(vabove_noise(vsplat(squares), vsplat(term_size)), 0)
