"""Checking and unpacking the entries of a sparse matrix."""

cimport numpy as cnp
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


cdef bint are_finite(const Column* values, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef double[512] hi, lo
    cdef Py_ssize_t n_finite = 0
    cdef Py_ssize_t start, count, k
    for start in range(first, stop, 512):
        count = min(stop - start, 512)
        read_dense(values, start, count, 0.0, hi, lo)
        for k in range(count):
            n_finite += hi[k] - hi[k] == 0.0
    return n_finite == stop - first


def inspect(matrix, Py_ssize_t start, Py_ssize_t stop):
    cdef Arena arena = new_arena()
    cdef Entries entries = open_entries(arena, matrix)
    cdef size_t n_columns = matrix.n_columns
    cdef Py_ssize_t n_entries = min(len(matrix.values), len(matrix.columns))
    cdef Py_ssize_t n_outside = 0
    cdef Py_ssize_t n_descents = 0
    cdef Py_ssize_t first = index_at(entries.starts, start)
    cdef Py_ssize_t end = index_at(entries.starts, stop)
    cdef Py_ssize_t row, k
    cdef bint is_finite
    if not 0 <= first <= end <= n_entries:
        return False, False, False
    with nogil:
        # Over all entries at once, which vectorizes. A descent at the start of a row is then taken back.
        for k in range(first, end):
            n_outside += <size_t>index_at(entries.columns, k) >= n_columns
        for k in range(first + 1, end):
            n_descents += index_at(entries.columns, k) <= index_at(entries.columns, k - 1)
        for row in range(start, stop):
            k = index_at(entries.starts, row)
            n_outside += k > index_at(entries.starts, row + 1)
            if first < k < min(end, index_at(entries.starts, row + 1)):
                n_descents -= index_at(entries.columns, k) <= index_at(entries.columns, k - 1)
        is_finite = entries.values.kind > Kind.LONG_DOUBLE or are_finite(&entries.values, first, end)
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
