"""Sums by level, in double-double. by_level.pxd gives their form."""

cimport cython
from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena, new_arena, new_matrix, new_pair_matrix
from streamols._core.arithmetic cimport qdd, vdd
from streamols._core.arithmetic.qdd cimport QUAD, RECORD
from streamols._core.arithmetic.simd cimport (
    LANES, fetch_beyond, prefetch, specialised, staggered, vload, vsplat, vzero,
)
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport Column, Layout
from streamols._core.rows.rows cimport Rows

from math import prod

import numpy as np


cdef enum:
    BLOCK_ROWS = 128
    AHEAD = 48  # rows, for prefetching their records
    CACHED_LEVELS = 1 << 12


def aligned_zeros(*shape):
    n_doubles = prod(shape)
    memory = np.zeros(n_doubles + RECORD)
    start = -memory.__array_interface__["data"][0] // sizeof(double) % RECORD
    return memory[start:start + n_doubles].reshape(shape)


def new_records(*shape):
    return aligned_zeros(*shape, RECORD)


cdef void read_column(
    const Layout* layout, Py_ssize_t index, Py_ssize_t start, Py_ssize_t count, double origin,
    const double[::1] weights, double[:, ::1] out,
) noexcept nogil:
    """w · (x − origin), without rounding. `weights` are those of the block."""
    cdef bint wide = layout.columns[index].wide
    cdef vdd.Pair value
    cdef Py_ssize_t row
    gather(layout, index, start, count, NULL, &out[HI, 0], &out[LO, 0])
    if not (origin or layout.weighted):
        return
    for row from 0 <= row < count by LANES:
        value = vdd.exact_sum(vload(&out[HI, row]), vsplat(-origin))
        value = vdd.exact_sum(value.hi, value.lo + (vload(&out[LO, row]) if wide else vzero()))
        if layout.weighted:
            value = vdd.loose_product(value, vdd.of(vload(&weights[row])))
        vdd.set_item(out, row, value)


cdef inline specialised add_block(
    const double[:, ::1] block, const int32_t[::1] codes, Py_ssize_t start, Py_ssize_t stop,
    double[:, ::1] records, int64_t[::1] counts, bint fetches,
) noexcept nogil:
    """Neighbours of one level are added up first, since each would wait for the record of the last."""
    cdef bint has_counts = counts is not None
    cdef Py_ssize_t row = start
    cdef Py_ssize_t first, code
    cdef qdd.Pair total
    while row < stop:
        if fetches:
            prefetch(&records[0, 0] + RECORD * <Py_ssize_t>codes[row + AHEAD], 1, 3)
            if has_counts:
                prefetch(&counts[0] + codes[row + AHEAD], 1, 3)
        first, code, total = row, codes[row], qdd.record(block, row - start)
        row += 1
        while row < stop and codes[row] == code:
            total = qdd.add_loosely(total, qdd.record(block, row - start))
            row += 1
        if code >= 0:
            qdd.add_to_record(records, code, total)
            if has_counts:
                counts[code] += row - first


@cython.final
cdef class Destination:
    cdef const int32_t[::1] codes
    cdef double[:, ::1] records
    cdef int64_t[::1] counts
    cdef Destination next

    def __cinit__(self, codes, records, counts, Destination next):
        self.codes, self.records, self.counts, self.next = codes, records, counts, next

    cdef void add(self, const double[:, ::1] block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(start, stop, 16):
            fetch_beyond(&self.codes[row])
        if self.records.shape[0] > CACHED_LEVELS and stop + AHEAD <= self.codes.shape[0]:
            add_block(block, self.codes, start, stop, self.records, self.counts, True)
        else:
            add_block(block, self.codes, start, stop, self.records, self.counts, False)
        if self.next is not None:
            self.next.add(block, start, stop)


cdef inline void fetch_block(const Column* column, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(start, start + BLOCK_ROWS, 8):
        prefetch(column.data + row * column.stride, 0, 2)


def add_rows(Rows rows not None, Py_ssize_t quad, const double[::1] origin not None, factors):
    cdef const Layout* layout = &rows.layout
    cdef Arena arena = new_arena()
    cdef Py_ssize_t stride = staggered(BLOCK_ROWS)
    cdef double[:, :, ::1] columns = new_pair_matrix(arena, QUAD, stride)
    cdef double[:, ::1] weights = new_matrix(arena, 2, stride)
    cdef double[:, ::1] block = new_matrix(arena, BLOCK_ROWS, RECORD)
    cdef Py_ssize_t first = QUAD * quad
    cdef Py_ssize_t n_columns = min(layout.width - first, <Py_ssize_t>QUAD)
    cdef bint has_low = layout.weighted
    cdef Destination destinations = None
    cdef Py_ssize_t start, count, k, row
    for codes, records, counts in factors:
        if len(codes) != layout.n_rows:
            raise ValueError("each row needs a code")
        destinations = Destination(codes, records, counts, destinations)
    for k in range(first, first + n_columns):
        has_low |= origin[k] != 0.0 or layout.columns[k].wide
    with nogil:
        for start from 0 <= start < layout.n_rows by BLOCK_ROWS:
            count = min(layout.n_rows - start, <Py_ssize_t>BLOCK_ROWS)
            if layout.weighted:
                gather(layout, layout.weights_index, start, count, NULL, &weights[HI, 0], &weights[LO, 0])
            for k in range(n_columns):
                read_column(layout, first + k, start, count, origin[first + k], weights[HI], columns[:, k])
                fetch_block(&layout.columns[first + k], start + BLOCK_ROWS)
            for row in range(0, count, 4):
                qdd.transpose(&columns[HI, 0, row], stride, &block[row, 0], RECORD)
                if has_low:
                    qdd.transpose(&columns[LO, 0, row], stride, &block[row, QUAD], RECORD)
            destinations.add(block, start, start + count)


def add_weights(const int32_t[::1] codes not None, const double[:, :] weights not None, double[:, ::1] out):
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            if codes[row] >= 0:
                add_weight(out, codes[row], dd.pair(
                    weights[row, HI], weights[row, LO] if weights.shape[1] > LO else 0.0
                ))


def add_records(
    const int32_t[::1] codes, const double[:, ::1] records not None, double[:, ::1] out not None
):
    cdef Py_ssize_t level
    with nogil:
        for level in range(records.shape[0]):
            qdd.add_to_record(out, level if codes is None else codes[level], qdd.record(records, level))


def add_to_all(const double[:, ::1] record not None, double[:, ::1] out not None):
    cdef qdd.Pair term = qdd.record(record, 0)
    cdef Py_ssize_t level
    with nogil:
        for level in range(out.shape[0]):
            qdd.add_to_record(out, level, term)


def move_origin(
    double[:, ::1] records not None, const int64_t[::1] counts not None, const double[:, ::1] weights,
    const double[::1] old not None, const double[::1] new not None,
):
    cdef qdd.Pair gap = qdd.exact_sum(qdd.read(&old[0]), -qdd.read(&new[0]))
    cdef Py_ssize_t level
    with nogil:
        for level in range(counts.shape[0]):
            qdd.add_to_record(
                records, level, qdd.loose_product(gap, qdd.splat(weight_of(counts, weights, level)))
            )


def find_means(
    const double[:, ::1] records not None, const int64_t[::1] counts not None, const double[:, ::1] weights,
    double[:, ::1] out not None,
):
    cdef Py_ssize_t level
    with nogil:
        for level in range(counts.shape[0]):
            if counts[level]:
                qdd.set_record(out, level, qdd.divide(
                    qdd.record(records, level), qdd.splat(weight_of(counts, weights, level))
                ))


def add_products(
    const double[:, ::1] left not None, const double[::1] left_units not None,
    const double[:, ::1] right not None, const double[::1] right_units not None, double[:, ::1] out not None,
):
    cdef qdd.quad per_unit = qdd.constant(1.0) / qdd.read(&right_units[0])
    cdef qdd.Pair[QUAD] totals
    cdef double[QUAD] per_left
    cdef qdd.Pair value
    cdef Py_ssize_t level
    cdef int k
    for k in range(QUAD):
        totals[k], per_left[k] = qdd.record(out, k), 1.0 / left_units[k]
    with nogil:
        for level in range(left.shape[0]):
            value = qdd.scaled(qdd.record(right, level), per_unit)
            for k in range(QUAD):
                totals[k] = qdd.add_product(
                    totals[k], qdd.splat(dd.scaled(qdd.lane(left, level, k), per_left[k])), value
                )
    for k in range(QUAD):
        qdd.set_record(out, k, totals[k])


def combine(const double[:, :, ::1] table not None, const double[:, ::1] slopes not None):
    cdef double[::1] out = np.zeros(table.shape[1])
    cdef dd.Pair total, value
    cdef Py_ssize_t level, j
    with nogil:
        for level in range(table.shape[1]):
            total = dd.of(0.0)
            for j in range(slopes.shape[1]):
                value = dd.pair(table[j // QUAD, level, j % QUAD], table[j // QUAD, level, QUAD + j % QUAD])
                total = dd.add_product(total, dd.item(slopes, j), value)
            out[level] = total.hi
    return np.asarray(out)
