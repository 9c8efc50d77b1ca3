# Poisson counts that depend only on a seed, a row's number and a sample's number.
#
# Each row has its own stream of random bits. A count is the inverse of the distribution function at the
# leading 53.
#
# Contract: that is exact up to a mean of TABLED_MEAN. Beyond, a count is a rounded normal variable with the
# Poisson's skewness.

from libc.math cimport M_PI, cos, exp, floor, log, sqrt
from libc.stdint cimport int16_t, int64_t, uint64_t

from streamols._core.arithmetic.mixing cimport random_bits


cdef enum:
    TABLED_MEAN = 500
    MAX_COUNT = 768  # 12 standard deviations above that
    UNIFORM_BITS = 53
    GUIDE_BITS = 8


ctypedef struct Poisson:
    double mean
    int64_t[MAX_COUNT + 1] bounds  # a uniform below bounds[k] gives at most k
    int16_t[1 << GUIDE_BITS] guide  # the least count for a uniform's leading bits


cdef inline uint64_t stream_of(uint64_t seed, uint64_t row) noexcept nogil:
    return random_bits(random_bits(seed, 0), row)


cdef inline void set_mean(Poisson* poisson, double mean) noexcept nogil:
    cdef int64_t certain = 1LL << UNIFORM_BITS
    cdef double mass, total
    cdef int64_t entry
    cdef int count = 0
    poisson.mean = mean
    if mean > TABLED_MEAN:
        return
    mass = total = exp(-mean) * certain
    while count < MAX_COUNT and (count < mean or mass >= 1.0):
        poisson.bounds[count] = <int64_t>total
        count += 1
        mass *= mean / count
        total += mass
    poisson.bounds[count] = certain
    count = 0
    for entry in range(1 << GUIDE_BITS):
        while poisson.bounds[count] <= entry << (UNIFORM_BITS - GUIDE_BITS):
            count += 1
        poisson.guide[entry] = count


cdef inline double tabled_count(const Poisson* poisson, uint64_t bits) noexcept nogil:
    cdef Py_ssize_t count = poisson.guide[bits >> (64 - GUIDE_BITS)]
    while poisson.bounds[count] <= <int64_t>(bits >> (64 - UNIFORM_BITS)):
        count += 1
    return count


cdef inline double large_count(double mean, uint64_t bits) noexcept nogil:
    """Box and Muller's normal variable from the two halves, with Cornish and Fisher's first correction."""
    cdef double radius = sqrt(-2.0 * log(((bits >> 32) + 0.5) / 2.0 ** 32))
    cdef double normal = radius * cos(2.0 * M_PI * (bits & 0xFFFFFFFFULL) / 2.0 ** 32)
    return floor(mean + sqrt(mean) * normal + (normal * normal - 1.0) / 6.0 + 0.5)
