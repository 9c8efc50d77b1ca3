"""The memory of some sums. Their algebra is inline, in sums.pxd."""

cimport cython

from streamols._core.arena cimport new_pair_matrix, new_pair_vector, new_vector
from streamols._core.arithmetic.simd cimport round_up


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Sums:
    pass


cdef Sums new_point(Arena arena, Py_ssize_t width):
    cdef Sums sums = Sums.__new__(Sums)
    sums.arena = arena
    sums.width = width
    sums.stride = round_up(width + 1, PADDING)
    sums.origin = new_vector(arena, sums.stride)
    sums.offset = new_pair_vector(arena, sums.stride)
    return sums


cdef Sums new_sums(Arena arena, Py_ssize_t width):
    cdef Sums sums = new_point(arena, width)
    sums.scale = new_vector(arena, sums.stride)
    sums.products = new_pair_matrix(arena, width + 1, sums.stride)
    sums.gap = new_pair_vector(arena, sums.stride)
    sums.pull = new_pair_vector(arena, sums.stride)
    sums.shrink = new_vector(arena, sums.stride)
    sums.other_shrink = new_vector(arena, sums.stride)
    return sums
