"""The memory of some states in lanes. Their algebra is inline, in lanes.pxd."""

cimport cython

from streamols._core.arena cimport new_arena, new_vector
from streamols._core.batched.record cimport record_size


cdef extern from * nogil:
    Gap[::1] view_gaps "VIEW_1"(void* data, Py_ssize_t size, Py_ssize_t n)


@cython.final
@cython.no_gc
cdef class Lanes:
    def __cinit__(self, Py_ssize_t width, Py_ssize_t n_states, Py_ssize_t n_more_fields=0):
        self.arena = new_arena()
        self.width = width
        self.size = record_size(width) + n_more_fields
        self.states = new_lane_matrix(self.arena, n_states, self.size)
        self.gaps = view_gaps(self.arena.zeros(width, sizeof(Gap)), sizeof(Gap), width)
        self.nothing = new_vector(self.arena, self.size)
        self.discard = new_vector(self.arena, self.size)
