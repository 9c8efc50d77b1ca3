# Double-double arithmetic: a number is the unevaluated sum hi + lo, good to about 104 bits.
# Contract: a sum errs by at most 2⁻¹⁰² of its larger operand, and a product, quotient or root by that share
# of itself.
#
# Included for scalars, vectors and quads; each supplies `real`, `fused`, `root`, `read`, `write`.

ctypedef struct Pair:
    real hi
    real lo


cdef inline Pair pair(real hi, real lo) noexcept nogil:
    cdef Pair result
    result.hi = hi
    result.lo = lo
    return result


cdef inline Pair of(real value) noexcept nogil:
    return pair(value, constant(0.0))


cdef inline Pair item(const double[:, ::1] vector, Py_ssize_t i) noexcept nogil:
    return pair(read(&vector[HI, i]), read(&vector[LO, i]))


cdef inline void set_item(double[:, ::1] vector, Py_ssize_t i, Pair value) noexcept nogil:
    write(&vector[HI, i], value.hi)
    write(&vector[LO, i], value.lo)


cdef inline Pair entry(const double[:, :, ::1] matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return pair(read(&matrix[HI, i, j]), read(&matrix[LO, i, j]))


cdef inline void set_entry(double[:, :, ::1] matrix, Py_ssize_t i, Py_ssize_t j, Pair value) noexcept nogil:
    write(&matrix[HI, i, j], value.hi)
    write(&matrix[LO, i, j], value.lo)


cdef inline Pair load(const double* hi, const double* lo) noexcept nogil:
    return pair(read(hi), read(lo))


cdef inline void store(double* hi, double* lo, Pair value) noexcept nogil:
    write(hi, value.hi)
    write(lo, value.lo)


cdef inline Pair exact_sum(real a, real b) noexcept nogil:
    """Knuth's two-sum."""
    cdef real total = a + b
    cdef real b_part = total - a
    return pair(total, (a - (total - b_part)) + (b - b_part))


cdef inline Pair normalised(real large, real small) noexcept nogil:
    """Dekker's fast two-sum."""
    cdef real total = large + small
    return pair(total, small - (total - large))


cdef inline Pair negated(Pair a) noexcept nogil:
    return pair(-a.hi, -a.lo)


cdef inline Pair scaled(Pair a, real power_of_two) noexcept nogil:
    return pair(a.hi * power_of_two, a.lo * power_of_two)


cdef inline Pair add(Pair a, Pair b) noexcept nogil:
    cdef Pair total = exact_sum(a.hi, b.hi)
    return normalised(total.hi, total.lo + (a.lo + b.lo))


cdef inline Pair subtract(Pair a, Pair b) noexcept nogil:
    return add(a, negated(b))


cdef inline Pair loose_product(Pair a, Pair b) noexcept nogil:
    """a·b, with a low part that may exceed half an ulp of the high one."""
    cdef real product = a.hi * b.hi
    return pair(product, fused(a.lo, b.hi, fused(a.hi, b.lo, fused(a.hi, b.hi, -product))))


cdef inline Pair multiply(Pair a, Pair b) noexcept nogil:
    cdef Pair product = loose_product(a, b)
    return normalised(product.hi, product.lo)


cdef inline Pair add_product(Pair total, Pair a, Pair b) noexcept nogil:
    return add(total, loose_product(a, b))


cdef inline Pair divide(Pair a, Pair b) noexcept nogil:
    cdef real quotient = a.hi / b.hi
    cdef real remainder = fused(-quotient, b.lo, fused(-quotient, b.hi, a.hi) + a.lo)
    return normalised(quotient, remainder / b.hi)


cdef inline Pair square_root(Pair a) noexcept nogil:
    cdef real estimate = root(a.hi)
    # The tiny addend spares a branch for the root of zero.
    cdef real slope = estimate + estimate + constant(1e-300)
    return normalised(estimate, (fused(-estimate, estimate, a.hi) + a.lo) / slope)
