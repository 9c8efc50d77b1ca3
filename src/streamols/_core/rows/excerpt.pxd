# Copies of chosen rows, each column in its own dtype. Columns that lie side by side stay so.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport prefetch, specialised
from streamols._core.rows.gather cimport are_neighbours
from streamols._core.rows.layout cimport Column, Kind, Layout


cdef enum:
    ROWS_AHEAD = 4  # of those that are copied, since the processor cannot foresee them
    CACHE_LINE = 64


cdef inline Py_ssize_t run_from(const Layout* layout, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t stop = first + 1
    while stop < layout.n_dense and are_neighbours(&layout.columns[stop - 1], &layout.columns[stop]):
        stop += 1
    return stop - first


cdef inline bint owns_cells(const Layout* layout, Py_ssize_t index) noexcept nogil:
    """A factor's later indicators read the codes of its first."""
    return layout.columns[index].kind != Kind.INDICATOR or layout.columns[index].level == 0


cdef inline int open_excerpt(Layout* excerpt, Arena arena, const Layout* layout, Py_ssize_t n_rows) except -1:
    cdef Py_ssize_t n_columns = layout.width + layout.weighted
    cdef Column* column
    cdef Py_ssize_t run = 0
    cdef Py_ssize_t j, size
    excerpt[0] = layout[0]
    excerpt.n_rows = n_rows
    excerpt.columns = <Column*>arena.zeros(layout.width + 1, sizeof(Column))
    excerpt.factor_starts = <Py_ssize_t*>arena.zeros(layout.n_factors + 1, sizeof(Py_ssize_t))
    memcpy(excerpt.factor_starts, layout.factor_starts, (layout.n_factors + 1) * sizeof(Py_ssize_t))
    if layout.selected:
        excerpt.selected = <const char*>arena.zeros(n_rows, 1)
    for j in range(n_columns):
        column = &excerpt.columns[j]
        column[0] = layout.columns[j]
        column.stride = column.item_size
        run -= 1
        if run > 0:
            column.stride = excerpt.columns[j - 1].stride
            column.data = excerpt.columns[j - 1].data + column.item_size
        elif owns_cells(layout, j):
            run = run_from(layout, j)
            column.stride *= run
            column.data = <const char*>arena.zeros(n_rows, column.stride)
            if column.places:
                size = column.n_codes * sizeof(int32_t)
                column.places = <const int32_t*>memcpy(arena.zeros(size, 1), column.places, size)
        else:
            column.data = excerpt.columns[j - 1].data
            column.places = excerpt.columns[j - 1].places
        if column.mask:
            column.mask = <const char*>arena.zeros(n_rows, 1)
            column.mask_stride = 1
    return 0


cdef inline specialised copy_cells(
    const char* target, const char* source, Py_ssize_t stride, size_t size, const Py_ssize_t* rows,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k, line
    for k in range(count):
        if size > CACHE_LINE and rows and k + ROWS_AHEAD < count:
            for line in range(size // CACHE_LINE + 1):
                prefetch(source + rows[k + ROWS_AHEAD] * stride + line * CACHE_LINE, 0, 3)
        memcpy(<char*>target + k * size, source + (rows[k] if rows else k) * stride, size)


cdef inline void fill_excerpt(
    Layout* excerpt, const Layout* layout, const Py_ssize_t* rows, Py_ssize_t count
) noexcept nogil:
    """Copy the listed rows, or the first ones if `rows` is NULL."""
    cdef const Column* column
    cdef Py_ssize_t run = 0
    cdef Py_ssize_t j, size
    if layout.selected and excerpt.selected:
        copy_cells(excerpt.selected, layout.selected, 1, 1, rows, count)
    for j in range(layout.width + layout.weighted):
        column = &layout.columns[j]
        run -= 1
        if run > 0 or not owns_cells(layout, j):
            continue
        size = excerpt.columns[j].stride
        run = size // column.item_size
        if size == 8:
            copy_cells(excerpt.columns[j].data, column.data, column.stride, 8, rows, count)
        elif size == 4:
            copy_cells(excerpt.columns[j].data, column.data, column.stride, 4, rows, count)
        else:
            copy_cells(excerpt.columns[j].data, column.data, column.stride, size, rows, count)
        if column.mask:
            copy_cells(excerpt.columns[j].mask, column.mask, column.mask_stride, 1, rows, count)
