"""Memory for the kernels."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from *:
    """
    #include <sys/mman.h>
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    """
    int MADV_HUGEPAGE
    int madvise(void* address, size_t size, int advice)


@cython.final
cdef class Arena:
    """Hands out zeroed, cache-aligned arrays, and frees them all when it goes."""

    cdef double* zeros(self, Py_ssize_t count) except NULL:
        # Each allocation starts with the address of the one before.
        cdef void** memory = <void**>calloc(count + 8, sizeof(double))
        if memory == NULL:
            raise MemoryError(f"cannot allocate {count * 8 / 1e6:,.0f} MB")
        # Small pages cost a wide matrix more than its arithmetic. A vast one would double in memory.
        if 1 << 19 <= count <= 1 << 25:
            madvise(<void*>((<uintptr_t>memory + 4095) & ~<uintptr_t>4095), count * 8 - 4096, MADV_HUGEPAGE)
        memory[0] = self.newest
        self.newest = memory
        return <double*>((<uintptr_t>memory + 64) & ~<uintptr_t>63)

    def __dealloc__(self):
        cdef void* memory
        while self.newest:
            memory = self.newest
            self.newest = (<void**>memory)[0]
            free(memory)
