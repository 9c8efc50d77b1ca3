# Typed views of an arena's zeroed memory. A view does not keep its arena alive: its holder must.
#
# The buffer protocol would cost more than a small chunk's sums, so these views are filled in directly. They
# have no Python object behind them: copying one takes no atomic operation, and to Python it is None.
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
