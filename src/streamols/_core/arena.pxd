# Typed views of an arena's zeroed memory. A view does not keep its arena alive: its holder must.
#
# The buffer protocol would cost more than a small chunk's sums, so these views are filled in directly. They
# have no Python object behind them: copying one takes no atomic operation, and to Python it is None.
# So `a[:] = b`, which asks that object for the size of an item, must not be used on them.
# Double-double numbers have a leading axis for their parts, HI and LO.

cimport cython


cdef extern from * nogil:
    """
    #define VIEW_OF(data) (__Pyx_memviewslice){(void *)Py_None, (char *)(data),
    #define VIEW_1(data, size, n) (VIEW_OF(data) {n}, {size}, {-1}})
    #define VIEW_2(data, size, m, n) (VIEW_OF(data) {m, n}, {(n) * (size), size}, {-1, -1}})
    #define VIEW_3(data, size, k, m, n) \\
        (VIEW_OF(data) {k, m, n}, {(m) * (n) * (size), (n) * (size), size}, {-1, -1, -1}})
    """
    double[::1] view_vector "VIEW_1"(void* data, Py_ssize_t size, Py_ssize_t n)
    double[:, ::1] view_matrix "VIEW_2"(void* data, Py_ssize_t size, Py_ssize_t m, Py_ssize_t n)
    double[:, :, ::1] view_cube "VIEW_3"(
        void* data, Py_ssize_t size, Py_ssize_t k, Py_ssize_t m, Py_ssize_t n
    )
    Py_ssize_t[::1] view_indices "VIEW_1"(void* data, Py_ssize_t size, Py_ssize_t n)
    Py_ssize_t[:, ::1] view_index_matrix "VIEW_2"(void* data, Py_ssize_t size, Py_ssize_t m, Py_ssize_t n)


cdef struct Page:
    Page* previous
    int size_class
    Py_ssize_t capacity, used  # in bytes


@cython.final
cdef class Arena:
    cdef Page* newest
    cdef Page* roomiest

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t item_size) except NULL
    # For a large array that is written before it is read, and that zeroing would slow.
    cdef double* unwritten(self, Py_ssize_t count) except NULL


# The same for a field, in place: returning a view copies its struct, which would double the cost of a one-row
# update. These are macros, so give them the field itself, a local arena, and sizes without calls.
cdef extern from *:
    """
    #define OPEN_VIEW(view, arena, k, m, n, first, row_axis, last) ( \\
        (view).memview = (void *)Py_None, \\
        (view).shape[first] = (k), (view).strides[first] = (m) * (n) * 8, \\
        (view).shape[row_axis] = (m), (view).strides[row_axis] = (n) * 8, \\
        (view).shape[last] = (n), (view).strides[last] = 8, \\
        (view).suboffsets[first] = (view).suboffsets[row_axis] = (view).suboffsets[last] = -1, \\
        (view).data = (arena)->__pyx_vtab->zeros(arena, (k) * (m) * (n), 8))
    #define OPEN_1(view, arena, n) OPEN_VIEW(view, arena, 1, 1, n, 0, 0, 0)
    #define OPEN_2(view, arena, m, n) OPEN_VIEW(view, arena, 1, m, n, 0, 0, 1)
    #define OPEN_PAIRS_1(view, arena, n) OPEN_2(view, arena, 2, n)
    #define OPEN_PAIRS_2(view, arena, m, n) OPEN_VIEW(view, arena, 2, m, n, 0, 1, 2)
    """
    void* open_vector "OPEN_1"(double[::1] field, Arena arena, Py_ssize_t n) except NULL
    void* open_indices "OPEN_1"(Py_ssize_t[::1] field, Arena arena, Py_ssize_t n) except NULL
    void* open_matrix "OPEN_2"(double[:, ::1] field, Arena arena, Py_ssize_t m, Py_ssize_t n) except NULL
    void* open_pair_vector "OPEN_PAIRS_1"(double[:, ::1] field, Arena arena, Py_ssize_t n) except NULL
    void* open_pair_matrix "OPEN_PAIRS_2"(
        double[:, :, ::1] field, Arena arena, Py_ssize_t m, Py_ssize_t n
    ) except NULL


cdef inline Arena new_arena():
    return Arena.__new__(Arena)


cdef inline double[::1] new_vector(Arena arena, Py_ssize_t n):
    return view_vector(arena.zeros(n, sizeof(double)), sizeof(double), n)


cdef inline double[:, ::1] new_matrix(Arena arena, Py_ssize_t m, Py_ssize_t n):
    return view_matrix(arena.zeros(m * n, sizeof(double)), sizeof(double), m, n)


cdef inline double[:, ::1] new_pair_vector(Arena arena, Py_ssize_t n):
    return view_matrix(arena.zeros(2 * n, sizeof(double)), sizeof(double), 2, n)


cdef inline double[:, :, ::1] new_cube(Arena arena, Py_ssize_t k, Py_ssize_t m, Py_ssize_t n):
    return view_cube(arena.zeros(k * m * n, sizeof(double)), sizeof(double), k, m, n)


cdef inline double[:, :, ::1] new_pair_matrix(Arena arena, Py_ssize_t m, Py_ssize_t n):
    return view_cube(arena.zeros(2 * m * n, sizeof(double)), sizeof(double), 2, m, n)


cdef inline Py_ssize_t[::1] new_indices(Arena arena, Py_ssize_t n):
    return view_indices(arena.zeros(n, sizeof(Py_ssize_t)), sizeof(Py_ssize_t), n)


cdef inline Py_ssize_t[:, ::1] new_index_matrix(Arena arena, Py_ssize_t m, Py_ssize_t n):
    return view_index_matrix(arena.zeros(m * n, sizeof(Py_ssize_t)), sizeof(Py_ssize_t), m, n)


# Copies that Python may keep.
cdef object copy_vector(const double[::1] values)
cdef object copy_matrix(const double[:, ::1] values)
cdef object copy_indices(const Py_ssize_t[::1] values)
