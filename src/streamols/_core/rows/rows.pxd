cimport cython

from streamols._core.arena cimport Arena
from streamols._core.rows.layout cimport Layout


@cython.final
cdef class Rows:
    cdef Layout layout
    cdef Arena arena
    cdef list owners
    cdef readonly tuple keys
    cdef Py_ssize_t n_selected

    cdef int reserve(self, Py_ssize_t n_rows, Py_ssize_t width, int n_factors, bint weighted) except -1
    cdef Py_ssize_t describe(self, Py_ssize_t index, array) except -1
    cdef int describe_codes(self, Py_ssize_t index, codes, Py_ssize_t n_levels) except -1
    cdef Rows sample(self, Py_ssize_t n_rows)
    cdef Rows sample_selected(self, Py_ssize_t n_rows)
    cdef Rows dense(self)
    cdef Rows view(self)
    cdef int raise_fault(self, bint allow_missing) except -1
