"""Memory for the kernels."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

cnp.import_array()


cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define ask_for_huge_pages(address, size) madvise(address, size, MADV_HUGEPAGE)
    #else
    #define ask_for_huge_pages(address, size)
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #define SHARES_PAGES 0  /* the sanitizer must see each array's true end */
    #else
    #define SHARES_PAGES 1
    #endif
    """
    bint SHARES_PAGES
    void ask_for_huge_pages(void* address, size_t size)


cdef enum:  # sizes are in bytes
    CACHE_LINE = 64
    SYSTEM_PAGE = 4096
    SMALLEST_PAGE = 8192  # each further class holds twice as much
    N_CLASSES = 5
    SPARES_PER_CLASS = 8
    # Small system pages cost a wide matrix more than its arithmetic. A vast triangle would double in memory.
    HUGE_PAGES_FROM = 1 << 22
    HUGE_PAGES_UP_TO = 1 << 29


# For a chunk of a few rows, malloc and free would cost more than the sums. Spares hold zeros, and the GIL
# guards them.
cdef Page* spares[N_CLASSES][SPARES_PER_CLASS]
cdef int n_spares[N_CLASSES]


cdef inline uintptr_t aligned(uintptr_t address, uintptr_t multiple) noexcept:
    return (address + multiple - 1) & ~(multiple - 1)


cdef inline char* contents(Page* page) noexcept:
    return <char*>aligned(<uintptr_t>page + sizeof(Page), CACHE_LINE)


cdef inline Py_ssize_t room_in(const Page* page) noexcept:
    return page.capacity - page.used if page else -1


cdef Page* new_page(Py_ssize_t n_bytes, int size_class, bint zeroed) except NULL:
    cdef size_t size = n_bytes + sizeof(Page) + CACHE_LINE
    cdef Page* page = <Page*>(calloc(size, 1) if zeroed else malloc(size))
    if page == NULL:
        raise MemoryError(f"cannot allocate {n_bytes / 1e6:,.0f} MB")
    if HUGE_PAGES_FROM <= n_bytes <= HUGE_PAGES_UP_TO:
        ask_for_huge_pages(<void*>aligned(<uintptr_t>page, SYSTEM_PAGE), n_bytes - SYSTEM_PAGE)
    page[0] = Page(NULL, size_class, n_bytes, 0)
    return page


cdef Page* fetch_page(Py_ssize_t n_bytes) except NULL:
    cdef int size_class = 0 if SHARES_PAGES else N_CLASSES
    while size_class < N_CLASSES and n_bytes > SMALLEST_PAGE << size_class:
        size_class += 1
    if size_class < N_CLASSES:
        if n_spares[size_class]:
            n_spares[size_class] -= 1
            return spares[size_class][n_spares[size_class]]
        n_bytes = SMALLEST_PAGE << size_class
    return new_page(n_bytes, size_class, True)


cdef void release(Page* page) noexcept:
    if page.size_class == N_CLASSES or n_spares[page.size_class] == SPARES_PER_CLASS:
        free(page)
        return
    memset(contents(page), 0, page.used)
    page.used = 0
    spares[page.size_class][n_spares[page.size_class]] = page
    n_spares[page.size_class] += 1


@cython.final
@cython.freelist(16)
cdef class Arena:
    """Hands out zeroed, cache-aligned arrays, and frees them all when it goes."""

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t item_size) except NULL:
        cdef Py_ssize_t n_bytes = aligned(count * item_size, CACHE_LINE)
        cdef Page* page = self.roomiest
        if count < 0:
            raise ValueError(f"an array cannot have {count} items")
        if n_bytes > room_in(page):
            page = fetch_page(n_bytes)
            page.previous = self.newest
            self.newest = page
            if page.capacity - n_bytes > room_in(self.roomiest):
                self.roomiest = page
        page.used += n_bytes
        return contents(page) + page.used - n_bytes

    cdef double* unwritten(self, Py_ssize_t count) except NULL:
        cdef Page* page = new_page(count * sizeof(double), N_CLASSES, False)
        page.previous = self.newest
        self.newest = page
        return <double*>contents(page)

    def __dealloc__(self):
        cdef Page* page
        while self.newest:
            page = self.newest
            self.newest = page.previous
            release(page)


cdef object copy_vector(const double[::1] values):
    cdef cnp.npy_intp length = values.shape[0]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT64, False)
    cdef double[::1] copy = view_vector(cnp.PyArray_DATA(array), sizeof(double), length)
    cdef Py_ssize_t i
    for i in range(length):
        copy[i] = values[i]
    return array


cdef object copy_matrix(const double[:, ::1] values):
    cdef cnp.npy_intp[2] shape = [values.shape[0], values.shape[1]]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False)
    cdef double[:, ::1] copy = view_matrix(cnp.PyArray_DATA(array), sizeof(double), shape[0], shape[1])
    cdef Py_ssize_t i, j
    for i in range(shape[0]):
        for j in range(shape[1]):
            copy[i, j] = values[i, j]
    return array


cdef object copy_indices(const Py_ssize_t[::1] values):
    cdef cnp.npy_intp length = values.shape[0]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &length, cnp.NPY_INT64, False)
    cdef int64_t* copy = <int64_t*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t i
    for i in range(length):
        copy[i] = values[i]
    return array
