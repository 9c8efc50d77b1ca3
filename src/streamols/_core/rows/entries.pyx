"""Checking and unpacking the entries of a sparse matrix."""

cimport numpy as cnp
from cython cimport floating
from libc.string cimport memcpy

from streamols._core.arena cimport new_arena

import numpy as np

cnp.import_array()


cdef Indices indices_of(cnp.ndarray array) noexcept:
    return Indices(cnp.PyArray_DATA(array), cnp.PyArray_ITEMSIZE(array) == 8)


cdef Entries open_entries(Arena arena, matrix) except *:
    cdef Rows values = Rows([matrix.values])
    cdef Py_ssize_t room = matrix.n_columns + 1
    return Entries(
        indices_of(matrix.starts), indices_of(matrix.columns), values.layout.columns[0],
        <double*>arena.zeros(room, sizeof(double)), <double*>arena.zeros(room, sizeof(double)),
    )


cdef inline bint are_finite(const floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_finite = 0
    cdef Py_ssize_t k
    for k in range(count):
        n_finite += values[k] - values[k] == 0
    return n_finite == count


def inspect(matrix):
    cdef Arena arena = new_arena()
    cdef Entries entries = open_entries(arena, matrix)
    cdef Py_ssize_t n_rows = matrix.n_rows
    cdef size_t n_columns = matrix.n_columns
    cdef Py_ssize_t first = index_at(entries.starts, 0)
    cdef Py_ssize_t end = index_at(entries.starts, n_rows)
    cdef Py_ssize_t n_outside = 0
    cdef Py_ssize_t n_descents = 0
    cdef Py_ssize_t row, start, stop, k
    cdef bint is_finite = entries.values.kind > Kind.LONG_DOUBLE
    if not 0 == first <= end <= min(len(matrix.values), len(matrix.columns)):
        return False, False, False
    with nogil:
        # Over all entries at once, which vectorizes. A descent at the start of a row is then taken back.
        n_outside += end > 0 and <size_t>index_at(entries.columns, 0) >= n_columns
        for k in range(1, end):
            n_outside += <size_t>index_at(entries.columns, k) >= n_columns
            n_descents += index_at(entries.columns, k) <= index_at(entries.columns, k - 1)
        for row in range(n_rows):
            start, stop = index_at(entries.starts, row), index_at(entries.starts, row + 1)
            n_outside += start > stop
            if 0 < start < min(end, stop):
                n_descents -= index_at(entries.columns, start) <= index_at(entries.columns, start - 1)
        if entries.values.kind == Kind.FLOAT64:
            is_finite = are_finite(<const double*>entries.values.data, end)
        elif entries.values.kind == Kind.FLOAT32:
            is_finite = are_finite(<const float*>entries.values.data, end)
    return not n_outside, not n_descents, is_finite


def unpack(matrix, positions):
    cdef Arena arena = new_arena()
    cdef Entries entries = open_entries(arena, matrix)
    cdef Py_ssize_t n_rows = matrix.n_rows
    cdef size_t size = entries.values.item_size
    cdef cnp.ndarray array = np.zeros((n_rows, len(positions)), matrix.values.dtype, order="F")
    cdef char* cells = cnp.PyArray_BYTES(array)
    cdef Py_ssize_t row, k, place
    table = np.full(matrix.n_columns, -1, np.intp)
    table[positions] = np.arange(len(positions))
    cdef const Py_ssize_t[::1] places = table
    with nogil:
        for row in range(n_rows):
            for k in range(index_at(entries.starts, row), index_at(entries.starts, row + 1)):
                place = places[index_at(entries.columns, k)]
                if place >= 0:
                    memcpy(cells + (place * n_rows + row) * size, entries.values.data + k * size, size)
    return array
