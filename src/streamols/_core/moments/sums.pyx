"""The memory of some sums. Their algebra is inline, in sums.pxd."""

cimport cython

from streamols._core.arena cimport open_pair_matrix, open_pair_vector, open_vector, view_cube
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
    open_vector(sums.origin, arena, sums.stride)
    open_pair_vector(sums.offset, arena, sums.stride)
    return sums


cdef Sums without_products(Arena arena, Py_ssize_t width):
    cdef Sums sums = new_point(arena, width)
    open_vector(sums.scale, arena, sums.stride)
    open_pair_vector(sums.gap, arena, sums.stride)
    open_pair_vector(sums.pull, arena, sums.stride)
    open_vector(sums.shrink, arena, sums.stride)
    open_vector(sums.other_shrink, arena, sums.stride)
    return sums


cdef Sums new_sums(Arena arena, Py_ssize_t width):
    cdef Sums sums = without_products(arena, width)
    open_pair_matrix(sums.products, arena, width + 1, sums.stride)
    return sums


cdef Sums new_unwritten_sums(Arena arena, Py_ssize_t width):
    cdef Sums sums = without_products(arena, width)
    cdef double* products = arena.unwritten(2 * (width + 1) * sums.stride)
    sums.products = view_cube(products, sizeof(double), 2, width + 1, sums.stride)
    return sums
