"""Columns of extended numbers: double-doubles, stored as complex128 with the low part as the imaginary one.

NumPy then slices, masks, negates and compares them rightly. Their arithmetic is here.
"""

from libc.math cimport M_LN2, NAN, fabs, floor, ldexp, log, rint

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LO
from streamols._core.rows.gather cimport gather
from streamols._core.rows.rows cimport Rows

import numpy as np


cdef enum:
    STRETCH = 512  # rows
    MOST_SQUARED = 1024  # a whole exponent up to this is taken by squaring
    HALVINGS = 4  # of an exponential's argument, which leave it under 0.022
    N_TERMS = 14  # of the series, after which the next is under 2⁻¹²⁰

cdef double LN2_LO = 2.3190468138462996e-17
cdef double LARGEST_LOG = 710.0

ctypedef dd.Pair (*Operation)(dd.Pair a, dd.Pair b) noexcept nogil


def from_column(column):
    cdef Rows rows = Rows([column])
    cdef Py_ssize_t n_rows = rows.layout.n_rows
    cdef double[:, ::1] parts = np.empty((n_rows, 2))
    cdef double[:, ::1] stretch = np.zeros((2, STRETCH))
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t count, row
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>STRETCH)
            gather(&rows.layout, 0, start, count, NULL, &stretch[HI, 0], &stretch[LO, 0])
            for row in range(count):
                dd.store(&parts[start + row, HI], &parts[start + row, LO], dd.item(stretch, row))
            start += count
    return np.asarray(parts).view(np.complex128)[:, 0]


def deviations(column, double origin):
    cdef Rows rows = Rows([column])
    cdef Py_ssize_t n_rows = rows.layout.n_rows
    cdef double[::1] found = np.empty(n_rows)
    cdef double[STRETCH] lows
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t count
    with nogil:
        while start < n_rows:
            count = min(n_rows - start, <Py_ssize_t>STRETCH)
            gather(&rows.layout, 0, start, count, &origin, &found[start], lows)
            start += count
    return np.asarray(found)


cdef dd.Pair exponential(dd.Pair a) noexcept nogil:
    """2ᵏ·eʳ, where the series gives eʳ − 1 for a halved r, and (1 + s)² − 1 = s·(s + 2) doubles it."""
    if not fabs(a.hi) < LARGEST_LOG:
        return dd.of(NAN)
    cdef double k = rint(a.hi / M_LN2)
    cdef dd.Pair r = dd.scaled(dd.add_product(a, dd.of(-k), dd.pair(M_LN2, LN2_LO)), 1.0 / (1 << HALVINGS))
    cdef dd.Pair series = dd.of(0.0)
    cdef int n
    for n in range(N_TERMS, 0, -1):
        series = dd.divide(dd.add_product(r, r, series), dd.of(n))
    for _ in range(HALVINGS):
        series = dd.multiply(series, dd.add(series, dd.of(2.0)))
    return dd.scaled(dd.add(series, dd.of(1.0)), ldexp(1.0, <int>k))


cdef dd.Pair logarithm(dd.Pair a) noexcept nogil:
    """A step of Newton's method doubles the digits."""
    cdef dd.Pair estimate = dd.of(log(a.hi))
    return dd.add(estimate, dd.subtract(dd.divide(a, exponential(estimate)), dd.of(1.0)))


cdef dd.Pair logarithm_to(dd.Pair a, dd.Pair base) noexcept nogil:
    return dd.divide(logarithm(a), logarithm(base))


cdef dd.Pair raised(dd.Pair base, dd.Pair exponent) noexcept nogil:
    if exponent.lo != 0.0 or exponent.hi != floor(exponent.hi) or fabs(exponent.hi) > MOST_SQUARED:
        return exponential(dd.multiply(exponent, logarithm(base)))
    cdef int remaining = <int>fabs(exponent.hi)
    cdef dd.Pair result = base if remaining & 1 else dd.of(1.0)
    while remaining > 1:
        remaining >>= 1
        base = dd.multiply(base, base)
        if remaining & 1:
            result = dd.multiply(result, base)
    return dd.divide(dd.of(1.0), result) if exponent.hi < 0.0 else result


cdef dd.Pair floored_quotient(dd.Pair a, dd.Pair b) noexcept nogil:
    cdef dd.Pair quotient = dd.divide(a, b)
    cdef double whole = rint(quotient.hi)
    cdef dd.Pair nearest = dd.exact_sum(whole, rint((quotient.hi - whole) + quotient.lo))
    cdef double rest = dd.subtract(a, dd.multiply(nearest, b)).hi
    return dd.subtract(nearest, dd.of(1.0)) if rest != 0.0 and (rest < 0.0) != (b.hi < 0.0) else nearest


cdef inline object each(Operation operation, left, right):
    left, right = np.broadcast_arrays(left, right)
    cdef const double[:, :] a = left.reshape(-1, 1).view(np.float64)
    cdef const double[:, :] b = right.reshape(-1, 1).view(np.float64)
    cdef double[:, ::1] parts = np.empty((a.shape[0], 2))
    cdef Py_ssize_t row
    with nogil:
        for row in range(a.shape[0]):
            dd.store(&parts[row, HI], &parts[row, LO], operation(
                dd.pair(a[row, HI], a[row, LO]), dd.pair(b[row, HI], b[row, LO])
            ))
    return np.asarray(parts).view(np.complex128).reshape(left.shape)


def add(left, right):
    return each(dd.add, left, right)


def multiply(left, right):
    return each(dd.multiply, left, right)


def divide(left, right):
    return each(dd.divide, left, right)


def floor_divide(left, right):
    return each(floored_quotient, left, right)


def log_to_base(left, right):
    return each(logarithm_to, left, right)


def power(left, right):
    return each(raised, left, right)
