# The SplitMix64 generator (Steele, Lea and Flood, 2014), whose streams can be read at any place.

from libc.stdint cimport uint64_t


cdef inline uint64_t random_bits(uint64_t stream, uint64_t place) noexcept nogil:
    cdef uint64_t x = stream + (place + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)
