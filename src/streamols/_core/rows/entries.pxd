# The stored entries of a matrix in compressed rows, read in place.

from libc.stdint cimport int32_t, int64_t

from streamols._core.arena cimport Arena
from streamols._core.rows.gather cimport read_dense
from streamols._core.rows.layout cimport Column, Kind
from streamols._core.rows.rows cimport Rows


ctypedef struct Indices:
    const void* data
    bint is_long


ctypedef struct Entries:
    Indices starts  # each row's first entry, and then the end
    Indices columns
    Column values
    double* hi  # room for the values of one row
    double* lo


cdef Entries open_entries(Arena arena, matrix) except *  # the matrix must outlive them


cdef inline Py_ssize_t index_at(Indices indices, Py_ssize_t k) noexcept nogil:
    return (<const int64_t*>indices.data)[k] if indices.is_long else (<const int32_t*>indices.data)[k]


cdef inline const double* read_values(
    const Entries* entries, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Of one row. For a wide dtype, `entries.lo` gets what they have beyond 53 bits; else it holds zeros."""
    if entries.values.kind == Kind.FLOAT64:
        return <const double*>entries.values.data + first
    read_dense(&entries.values, first, stop - first, 0.0, entries.hi, entries.lo)
    return entries.hi
