# Predictions straight from the rows of a row-major array, which need no packing.
#
# Contract: that of the first map in float64, as line.pxd gives it.

from libc.string cimport memcpy

from streamols._core.arithmetic.simd cimport (
    HALF, HI, LANES, prefetch, specialised, vadd_sums, vec, vjoin_floats, vload, vmuladd, vzero,
)
from streamols._core.rows.gather cimport are_neighbours
from streamols._core.rows.layout cimport Kind, Layout
from streamols._core.residuals.affine cimport AffineMaps


cdef enum:
    DISTANCE = 4096  # bytes to prefetch ahead


cdef inline bint is_row_major(const Layout* layout, const Py_ssize_t[::1] places) noexcept nogil:
    """Are the places all of the columns, in order, and do those lie side by side?"""
    cdef Py_ssize_t j
    if layout.weighted or layout.selected or not LANES <= layout.width == places.shape[0] or places[0] != 0:
        return False
    for j in range(1, layout.width):
        if places[j] != j or not are_neighbours(layout.columns + j - 1, layout.columns + j):
            return False
    return True


cdef inline specialised add_strip(
    vec* sums, const char* row, Py_ssize_t step, Py_ssize_t column, bint is_single, vec origin, vec slopes
) noexcept nogil:
    cdef const char* cells
    cdef vec value
    cdef int i
    for i in range(4):
        cells = row + i * step + column * (4 if is_single else 8)
        prefetch(cells + DISTANCE, 0, 2)
        if is_single:
            value = vjoin_floats(<const float*>cells, <const float*>cells + HALF)
        else:
            value = vload(<const double*>cells)
        sums[i] = vmuladd(value - origin, slopes, sums[i])


cdef inline specialised predict_fours(
    AffineMaps maps, const Layout* layout, Py_ssize_t start, Py_ssize_t stop, bint is_single, double* out
) noexcept nogil:
    cdef const char* data = layout.columns[0].data
    cdef const double* origin = &maps.origin[0]
    cdef const double* slopes = &maps.slopes[HI, 0, 0]
    cdef Py_ssize_t step = layout.columns[0].stride
    cdef Py_ssize_t gap = step
    cdef Py_ssize_t n_whole = (layout.width - 1) // LANES
    cdef Py_ssize_t last = layout.width - LANES  # overlaps the strip before, with zero slopes there
    cdef double constant = maps.at_origin[HI, 0]
    cdef double[LANES] last_slopes
    cdef double[4] four
    cdef vec[4] sums
    cdef Py_ssize_t strip, j
    for j in range(LANES):
        last_slopes[j] = slopes[last + j] if last + j >= n_whole * LANES else 0.0
    while start < stop:
        if stop - start < 4:  # one row at a time, in the same arithmetic
            gap = 0
        for j in range(4):
            sums[j] = vzero()
            four[j] = constant
        for strip in range(n_whole):
            j = strip * LANES
            add_strip(sums, data + start * step, gap, j, is_single, vload(origin + j), vload(slopes + j))
        add_strip(sums, data + start * step, gap, last, is_single, vload(origin + last), vload(last_slopes))
        vadd_sums(four, sums[0], sums[1], sums[2], sums[3])
        if gap:
            memcpy(out + start, four, sizeof(four))
        else:
            out[start] = four[0]
        start += 4 if gap else 1


cdef inline void predict_row_major(
    AffineMaps maps, const Layout* layout, Py_ssize_t start, Py_ssize_t stop, double* out
) noexcept nogil:
    """Set `out[start:stop]`."""
    if layout.columns[0].kind == Kind.FLOAT32:
        predict_fours(maps, layout, start, stop, True, out)
    else:
        predict_fours(maps, layout, start, stop, False, out)
