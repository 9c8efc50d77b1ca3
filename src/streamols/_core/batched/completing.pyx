"""From the records of pairs to moments that can be solved."""

from libc.math cimport sqrt

from streamols._core.arena cimport Arena, new_arena, new_pair_matrix, new_pair_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI
from streamols._core.batched.record cimport (
    N_ROWS, OFFSET, ORIGIN, SCALE, WEIGHT, mean_at, product_at, read_pair, record_size, triangle,
)
from streamols._core.kernels.rank cimport RANK_NOISE, variation
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, product_of, set_product

import numpy as np


class FlatPair(ValueError):
    """The first of two columns varies, but not in the rows that have both."""


def sizes_of(records):
    return records[:, N_ROWS], records[:, WEIGHT]


def extended_means(Moments moments not None):
    cdef Sums sums = moments.values
    cdef dd.Pair mean
    cdef Py_ssize_t j
    means = np.empty(sums.width, np.complex128)
    for j in range(sums.width):
        mean = dd.add(dd.of(sums.origin[j]), dd.item(sums.offset, j))
        means[j] = complex(mean.hi, mean.lo)
    return means


cdef inline dd.Pair entry_of(const double[::1] record, Py_ssize_t i, Py_ssize_t j) noexcept:
    return read_pair(record, product_at(2, i, j))


cdef inline dd.Pair cases_in(const double[::1] record, bint frequency) noexcept:
    return read_pair(record, WEIGHT) if frequency else dd.of(record[N_ROWS])


cdef inline bint varies(const double[::1] record, Py_ssize_t k) noexcept:
    cdef double norm = sqrt(max(entry_of(record, k, k).hi, 0.0)) * record[mean_at(k, SCALE)]
    return variation(norm, abs(record[mean_at(k, ORIGIN)]) * sqrt(record[WEIGHT])) > 0.0


cdef Moments with_own_means(Moments counts, const double[:, ::1] records):
    """And with the scale of each column that varies."""
    cdef Moments out = counts.take(range(counts.width))
    cdef const double[::1] own
    cdef Py_ssize_t j
    if records.shape[0] != triangle(out.width) or records.shape[1] != record_size(2):
        raise ValueError("each pair of columns needs a record")
    for j in range(out.width):
        own = records[triangle(j) + j]
        out.values.origin[j] = own[mean_at(0, ORIGIN)]
        dd.set_item(out.values.offset, j, read_pair(own, mean_at(0, OFFSET)))
        out.values.scale[j] = own[mean_at(0, SCALE)] if varies(own, 0) else 0.0
    return out


cdef dd.Pair pull_of(const double[::1] record, Py_ssize_t k, Sums sums, Py_ssize_t column) noexcept:
    """√W·δ in the column's scale, for the distance δ of its mean in a pair from its own."""
    cdef dd.Pair gap = dd.add(
        dd.exact_sum(record[mean_at(k, ORIGIN)], -sums.origin[column]),
        dd.subtract(read_pair(record, mean_at(k, OFFSET)), dd.item(sums.offset, column)),
    )
    return dd.scaled(dd.multiply(gap, dd.square_root(read_pair(record, WEIGHT))), 1.0 / sums.scale[column])


def substituted(Moments counts not None, const double[:, ::1] records):
    """A cell at its column's mean adds nothing, so a cross product is the pair's, about the own means."""
    cdef Moments out = with_own_means(counts, records)
    cdef Sums sums = out.values
    cdef const double[::1] record
    cdef double shrink
    cdef Py_ssize_t i, j
    for i in range(out.width):
        for j in range(i + 1):
            record = records[triangle(i) + j]
            if sums.scale[i] and sums.scale[j] and record[N_ROWS]:
                shrink = record[mean_at(0, SCALE)] / sums.scale[i]
                shrink *= record[mean_at(1, SCALE)] / sums.scale[j]
                set_product(sums, i, j, dd.add_product(
                    dd.scaled(entry_of(record, 1, 0), shrink),
                    pull_of(record, 0, sums, i), pull_of(record, 1, sums, j),
                ))
    return out


def pairwise(Moments counts not None, const double[:, ::1] records, Py_ssize_t smallest, bint frequency):
    """A cross product is r·s·s·(n - 1)."""
    cdef Moments out = with_own_means(counts, records)
    cdef Sums sums = out.values
    cdef double[:, ::1] lengths = new_pair_vector(sums.arena, out.width)
    cdef const double[::1] record
    cdef dd.Pair df, r, share
    cdef Py_ssize_t i, j
    if not 0 <= smallest < records.shape[0]:
        raise IndexError(f"no pair {smallest}")
    out.n_rows, sums.weight = <Py_ssize_t>records[smallest, N_ROWS], read_pair(records[smallest], WEIGHT)
    out.log_weight *= <double>out.n_rows / counts.n_rows
    df = dd.subtract(cases_in(records[smallest], frequency), dd.of(1.0))
    for i in range(out.width):
        record = records[triangle(i) + i]
        share = dd.divide(df, dd.subtract(cases_in(record, frequency), dd.of(1.0)))
        if sums.scale[i]:
            dd.set_item(lengths, i, dd.square_root(dd.multiply(entry_of(record, 0, 0), share)))
        for j in range(i + 1):
            if not (sums.scale[i] and sums.scale[j]):
                continue
            record = records[triangle(i) + j]
            if not (varies(record, 0) and varies(record, 1)):
                raise FlatPair(j, i) if varies(record, 0) else FlatPair(i, j)
            r = dd.square_root(dd.multiply(entry_of(record, 0, 0), entry_of(record, 1, 1)))
            r = dd.divide(entry_of(record, 1, 0), r)
            set_product(sums, i, j, dd.multiply(r, dd.multiply(dd.item(lengths, i), dd.item(lengths, j))))
    return out


def count_possible(Moments moments not None):
    """Cholesky's method on the cross products, with the diagonal raised by what rounding could take off."""
    cdef Sums sums = moments.values
    cdef Arena arena = new_arena()
    cdef double[:, :, ::1] lower = new_pair_matrix(arena, sums.width, sums.stride)
    cdef dd.Pair left
    cdef Py_ssize_t i, j
    for i in range(sums.width):
        if not sums.scale[i]:
            continue
        for j in range(i + 1):
            left = dd.subtract(product_of(sums, i, j), vdd.dot(lower[:, i], lower[:, j], j))
            if j == i:
                left = dd.add(left, dd.of(RANK_NOISE * RANK_NOISE * sums.products[HI, i, i]))
                if not left.hi > 0.0:
                    return i
                dd.set_entry(lower, i, i, dd.square_root(left))
            elif sums.scale[j]:
                dd.set_entry(lower, i, j, dd.divide(left, dd.entry(lower, j, j)))
    return sums.width
