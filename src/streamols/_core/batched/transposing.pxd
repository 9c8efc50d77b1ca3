# Between a row of a matrix for each lane, and a vector for each column. A row has at least LANES numbers.

from streamols._core.arithmetic.simd cimport LANES, specialised, vec, veven, vload, vodd, vstore


cdef inline specialised swap_runs(vec* square, int run) noexcept nogil:
    cdef vec* upper
    cdef int k
    if run < LANES:
        for k in range(LANES // 2):
            upper = square + k + k // run * run
            upper[0], upper[run] = veven(upper[0], upper[run], run), vodd(upper[0], upper[run], run)


cdef inline specialised transpose(vec* square) noexcept nogil:
    swap_runs(square, 1)
    swap_runs(square, 2)
    swap_runs(square, 4)


cdef inline void load_lanes(vec* target, double** rows, Py_ssize_t size) noexcept nogil:
    cdef vec[LANES] square
    cdef Py_ssize_t first, at
    cdef int lane
    for first from 0 <= first < size by LANES:
        at = min(first, size - LANES)  # the last square overlaps the one before
        for lane in range(LANES):
            square[lane] = vload(rows[lane] + at)
        transpose(square)
        for lane in range(LANES):
            target[at + lane] = square[lane]


cdef inline void store_lanes(double** rows, const vec* source, Py_ssize_t size) noexcept nogil:
    cdef vec[LANES] square
    cdef Py_ssize_t first, at
    cdef int lane
    for first from 0 <= first < size by LANES:
        at = min(first, size - LANES)
        for lane in range(LANES):
            square[lane] = source[at + lane]
        transpose(square)
        for lane in range(LANES):
            vstore(rows[lane] + at, square[lane])


cdef inline specialised point_at(
    double** rows, const double[:, ::1] matrix, Py_ssize_t first, Py_ssize_t step, double[::1] spare
) noexcept nogil:
    """Choose rows `first`, `first + step` and so on, and `spare` for any that the matrix lacks."""
    cdef int lane
    for lane in range(LANES):
        if 0 <= first < matrix.shape[0]:
            rows[lane] = <double*>&matrix[first, 0]
        else:
            rows[lane] = &spare[0]
        first += step
