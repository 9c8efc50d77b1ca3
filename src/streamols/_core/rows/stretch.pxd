# Consecutive rows, described where they lie.

from streamols._core.rows.layout cimport Column, Layout
from streamols._core.rows.rows cimport Rows


cdef inline Py_ssize_t count_selected(const Layout* layout) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t row
    if not layout.selected:
        return layout.n_rows
    for row in range(layout.n_rows):
        count += layout.selected[row] != 0
    return count


cdef inline Rows stretch_of(Rows rows, Py_ssize_t start, Py_ssize_t stop):
    cdef Rows part = rows.view()
    cdef Column* column
    cdef Py_ssize_t j
    part.layout.n_rows = stop - start
    if part.layout.selected:
        part.layout.selected += start
    part.n_selected = count_selected(&part.layout)
    if part.n_selected == part.layout.n_rows:
        part.layout.selected = NULL
    for j in range(rows.layout.width + rows.layout.weighted):
        column = &part.layout.columns[j]
        column.data += start * column.stride
        if column.mask:
            column.mask += start * column.mask_stride
    return part
