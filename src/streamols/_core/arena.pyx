"""Memory for the kernels."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset


cdef extern from *:
    """
    #include <sys/mman.h>
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #define N_SIZES 1  /* the sanitizer must see each array's true end */
    #else
    #define N_SIZES 10
    #endif
    """
    enum:
        N_SIZES
    int MADV_HUGEPAGE
    int madvise(void* address, size_t size, int advice)


cdef enum:
    SMALLEST = 32  # doubles; each further size holds twice as many
    SPARES = 6  # of each size


cdef struct Header:
    Header* previous
    Py_ssize_t size  # N_SIZES for an array too large to keep


# For a chunk of a few rows, malloc and free would cost more than the sums. The GIL guards these.
cdef Header* spares[N_SIZES][SPARES]
cdef int n_spares[N_SIZES]


cdef inline double* contents(Header* header) noexcept:
    return <double*>((<uintptr_t>header + 64) & ~<uintptr_t>63)


cdef Header* allocate(Py_ssize_t count) except NULL:
    cdef Header* header = <Header*>calloc(count + 8, sizeof(double))
    if header == NULL:
        raise MemoryError(f"cannot allocate {count * 8 / 1e6:,.0f} MB")
    # Small pages cost a wide matrix more than its arithmetic. A vast one would double in memory.
    if 1 << 19 <= count <= 1 << 25:
        madvise(<void*>((<uintptr_t>header + 4095) & ~<uintptr_t>4095), count * 8 - 4096, MADV_HUGEPAGE)
    return header


@cython.final
@cython.freelist(16)
cdef class Arena:
    """Hands out zeroed, cache-aligned arrays, and frees them all when it goes."""

    cdef double* zeros(self, Py_ssize_t count) except NULL:
        cdef Header* header
        cdef Py_ssize_t size = 0
        while size < N_SIZES and count > SMALLEST << size:
            size += 1
        if size < N_SIZES and n_spares[size]:
            n_spares[size] -= 1
            header = spares[size][n_spares[size]]
            memset(contents(header), 0, count * sizeof(double))
        else:
            header = allocate(SMALLEST << size if size < N_SIZES else count)
        header[0] = Header(<Header*>self.newest, size)
        self.newest = header
        return contents(header)

    def __dealloc__(self):
        cdef Header* header
        while self.newest:
            header = <Header*>self.newest
            self.newest = header.previous
            if header.size < N_SIZES and n_spares[header.size] < SPARES:
                spares[header.size][n_spares[header.size]] = header
                n_spares[header.size] += 1
            else:
                free(header)
