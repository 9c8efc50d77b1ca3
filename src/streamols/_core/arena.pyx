"""Memory for the kernels."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free


@cython.final
cdef class Arena:
    """Hands out zeroed, cache-aligned arrays, and frees them all when it goes."""

    cdef double* zeros(self, Py_ssize_t count) except NULL:
        # Each allocation starts with the address of the one before.
        cdef void** memory = <void**>calloc(count + 8, sizeof(double))
        if memory == NULL:
            raise MemoryError(f"cannot allocate {count * 8 / 1e6:,.0f} MB")
        memory[0] = self.newest
        self.newest = memory
        return <double*>((<uintptr_t>memory + 64) & ~<uintptr_t>63)

    def __dealloc__(self):
        cdef void* memory
        while self.newest:
            memory = self.newest
            self.newest = (<void**>memory)[0]
            free(memory)
