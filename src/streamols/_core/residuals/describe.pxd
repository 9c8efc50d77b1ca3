# The range, count, sum and squares of a column, kept lane by lane. NaN is passed over.

from libc.math cimport INFINITY

from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vec, vif_less, vload, vmax, vmin, vmuladd, vsplat, vstore, vsum, vzero,
)


cdef enum:
    LEAST, GREATEST, COUNT, SUM, SQUARES, N_STATISTICS


cdef inline void add_to(double* total, vec value) noexcept nogil:
    vstore(total, vload(total) + value)


cdef inline specialised describe(
    const double* values, const double* counts, Py_ssize_t length, double typical, bint is_plain, double* out
) noexcept nogil:
    """Add to a vector for each statistic. Plain values count once, and only if all are finite."""
    cdef vec least = vload(out + LEAST * LANES)
    cdef vec greatest = vload(out + GREATEST * LANES)
    cdef vec count = vsplat(length // LANES if is_plain else 0)
    cdef vec total = vzero()
    cdef vec squares = vzero()
    cdef vec value, weight, weighted
    cdef Py_ssize_t k
    for k in range(length // LANES):
        value = vload(values + k * LANES)
        least = vmin(value, least)
        greatest = vmax(value, greatest)
        if is_plain:
            value = weighted = value - vsplat(typical)
        else:
            weight = vif_less(vabs(value), vsplat(INFINITY), vload(counts + k * LANES), vzero())
            value = vif_less(vabs(value), vsplat(INFINITY), value - vsplat(typical), vzero())
            weighted = weight * value
            count = count + weight
        total = total + weighted
        squares = vmuladd(weighted, value, squares)
    vstore(out + LEAST * LANES, least)
    vstore(out + GREATEST * LANES, greatest)
    if is_plain and not abs(vsum(squares)) < INFINITY:
        return
    add_to(out + COUNT * LANES, count)
    add_to(out + SUM * LANES, total)
    add_to(out + SQUARES * LANES, squares)
