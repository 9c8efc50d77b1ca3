cimport cython


@cython.final
cdef class Arena:
    cdef void* newest

    cdef double* zeros(self, Py_ssize_t count) except NULL
