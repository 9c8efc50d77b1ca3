"""The moments of each pair of columns, over the rows that have both: a record of width 2 for each.

A block's missing cells are set to its origin. Its columns' products with each other, and those of the columns
and their squares with the indicators of presence, are then the plain sums of every pair.

Contract: that of exact.pxd for each pair, but for a factor of 1 / LEAST_SHARE.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.string cimport memset

from streamols._core.arena cimport new_pair_matrix, new_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, PADDING, round_up, vabs, vec, vif_less, vload, vsplat, vstore, vsum, vzero,
)
from streamols._core.batched.record cimport N_ROWS, read_record, record_size, triangle, write_record
from streamols._core.kernels.tiles cimport HELD, Operands, Products, add_gram, exact_strip
from streamols._core.moments.exact cimport pairs_at, standardise, sum_block
from streamols._core.moments.merging cimport clear_moments, merge_runs
from streamols._core.moments.moments cimport Moments, new_moments
from streamols._core.moments.sums cimport centre
from streamols._core.rows.block cimport Block, is_wide, log_weight, new_block, pack, screen
from streamols._core.rows.layout cimport roundoff_of
from streamols._core.rows.rows cimport Rows

import numpy as np

from streamols._core.batched.records import merge_records
from streamols._core.moments.accumulate import merge
from streamols._core.threads import cut, fold


cdef enum:
    BLOCK_ROWS = 512
    CYCLES_PER_PAIR = 4  # of a row


cdef enum:  # what is packed of each column, with d = 1 where it is present and z = x - origin
    PRESENT  # d
    ROOTS  # d·√w
    VALUES  # d·√w·z
    SQUARES  # d·w·z²
    N_FORMS


cdef enum:  # what is summed of columns i and j, over the rows that have both
    COUNTS, WEIGHTS, TOTALS, PRODUCTS, OWN_SQUARES, N_SUMS


cdef extern from *:
    # A pair with less than this of a block's weight, or of a column's squares, needs an origin of its own.
    const double LEAST_SHARE "0x1p-12"


@cython.final
cdef class Pairing:
    """The work on one segment."""

    cdef Rows rows, two_columns
    cdef Block block, pair_block
    cdef Py_ssize_t width, side  # of the rows; and with padding
    cdef double[:, :, ::1] forms  # parts × (form, column) × rows
    cdef double[::1] norms
    cdef double[:, :, ::1] sums  # parts × (sum, i) × j
    cdef double block_weight
    cdef Moments counts, earlier, latest
    cdef double[:, ::1] records

    def __init__(self, Rows rows, Py_ssize_t start, Py_ssize_t stop):
        self.rows, self.width = rows, rows.layout.width
        self.side = round_up(self.width, PADDING)
        self.block = new_block(&rows.layout, self.width, start, stop, BLOCK_ROWS)
        self.two_columns = Rows.__new__(Rows)
        self.two_columns.reserve(rows.layout.n_rows, 2, 0, rows.layout.weighted)
        self.two_columns.layout.n_dense = self.two_columns.layout.factor_starts[0] = 2
        self.two_columns.layout.selected = rows.layout.selected
        self.choose(0, 0)
        self.pair_block = new_block(&self.two_columns.layout, 2, 0, self.block.capacity, BLOCK_ROWS)
        self.forms = new_pair_matrix(self.block.arena, N_FORMS * self.side, self.block.stride)
        self.norms = new_vector(self.block.arena, N_FORMS * self.side)
        self.sums = new_pair_matrix(self.block.arena, N_SUMS * self.side, self.side)
        self.counts = new_moments(self.width, False)
        self.earlier, self.latest = new_moments(2, False), new_moments(2, False)
        self.records = np.zeros((triangle(self.width), record_size(2)))

    cdef void choose(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        self.two_columns.layout.columns[0] = self.rows.layout.columns[i]
        self.two_columns.layout.columns[1] = self.rows.layout.columns[j]
        self.two_columns.layout.columns[2] = self.rows.layout.columns[self.rows.layout.weights_index]

    cdef Py_ssize_t count_rows(self) noexcept nogil:
        """Those of positive weight. A missing weight becomes zero."""
        cdef vdd.Pair total = vdd.of(vzero())
        cdef vec n_rows = vzero()
        cdef vec weight
        cdef Py_ssize_t row
        for row from 0 <= row < self.block.length by LANES:
            weight = vload(&self.block.hi[self.width, row])
            weight = vif_less(vzero(), weight, weight, vzero())
            vstore(&self.block.hi[self.width, row], weight)
            total = vdd.add(total, vdd.of(weight))
            n_rows = n_rows + vif_less(vzero(), weight, vsplat(1.0), vzero())
        self.block_weight = vsum(total.hi)
        self.counts.values.weight = dd.add(self.counts.values.weight, vdd.sum_lanes(total))
        self.counts.n_rows += <Py_ssize_t>vsum(n_rows)
        if self.rows.layout.weighted:
            self.counts.log_weight += log_weight(self.block)
        return <Py_ssize_t>vsum(n_rows)

    cdef void mark_present(self, Py_ssize_t j) noexcept nogil:
        """The other cells get a value of the column, so that they do not sway its origin and unit."""
        cdef double[::1] hi = self.block.hi[j]
        cdef double[::1] lo = self.block.lo[j]
        cdef double[::1] weights = self.block.hi[self.width]
        cdef bint wide = is_wide(self.block, j)
        cdef vec stand_in = vzero()
        cdef vec n_present = vzero()
        cdef vec present
        cdef Py_ssize_t row
        for row in range(self.block.count):
            if hi[row] == hi[row] and weights[row] > 0.0:
                stand_in = vsplat(hi[row])
                break
        for row from 0 <= row < self.block.length by LANES:
            present = vif_less(vzero(), vload(&weights[row]), vsplat(1.0), vzero())
            present = vif_less(vsplat(-1.0), vabs(vload(&hi[row])), present, vzero())
            vstore(&self.forms[HI, PRESENT * self.side + j, row], present)
            vstore(&hi[row], vif_less(vzero(), present, vload(&hi[row]), stand_in))
            if wide:
                vstore(&lo[row], vif_less(vzero(), present, vload(&lo[row]), vzero()))
            n_present = n_present + present
        self.norms[PRESENT * self.side + j] = sqrt(vsum(n_present))

    cdef void expand(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t side = self.side
        cdef vec squares = vzero()
        cdef vec present
        cdef vdd.Pair value
        cdef Py_ssize_t row
        for row from 0 <= row < self.block.length by LANES:
            present = vload(&self.forms[HI, PRESENT * side + j, row])
            if self.rows.layout.weighted:
                value = vdd.scaled(pairs_at(self.block, self.width, row), present)
                vdd.set_entry(self.forms, ROOTS * side + j, row, value)
            if self.block.has_low:
                value = vdd.scaled(pairs_at(self.block, j, row), present)
                vdd.set_entry(self.forms, VALUES * side + j, row, value)
            else:
                value = vdd.of(vload(&self.block.hi[j, row]) * present)
                vstore(&self.forms[HI, VALUES * side + j, row], value.hi)
            value = vdd.loose_product(value, value)
            vdd.set_entry(self.forms, SQUARES * side + j, row, value)
            squares = squares + value.hi
        self.norms[ROOTS * side + j] = 2.0 * self.norms[PRESENT * side + j]
        self.norms[VALUES * side + j] = sqrt(vsum(squares))
        self.norms[SQUARES * side + j] = vsum(squares)  # a bound that cannot underflow

    cdef Operands operands(self, bint has_low) noexcept nogil:
        cdef const double* lo = &self.forms[LO, 0, 0] if has_low else NULL
        return Operands(&self.forms[HI, 0, 0], lo, &self.norms[0], self.block.stride, self.block.length)

    cdef void multiply(self, int target, int first, int second, bint has_low) noexcept nogil:
        """Sum each column i in the first form against each j in the second; in one form, for j ≤ i."""
        cdef Py_ssize_t side = self.side
        cdef Operands columns = self.operands(has_low)
        cdef Py_ssize_t i, j
        for j from 0 <= j < self.width by HELD:
            i = j if first == second else 0
            exact_strip(
                &columns, second * side + j, first * side + i, first * side + self.width,
                &self.sums[HI, target * side + i, j], &self.sums[LO, target * side + i, j], side,
                &self.block.ahead,
            )

    cdef void sum_forms(self) noexcept nogil:
        cdef bint weighted = self.rows.layout.weighted
        cdef Operands present = self.operands(False)
        cdef Products counts = Products(&self.sums[HI, COUNTS * self.side, 0], NULL, self.side)
        memset(&self.sums[HI, 0, 0], 0, 2 * N_SUMS * self.side * self.side * sizeof(double))
        add_gram(&present, self.width, False, counts, &self.block.ahead)
        if weighted:
            self.multiply(WEIGHTS, ROOTS, ROOTS, True)
        self.multiply(TOTALS, VALUES, ROOTS if weighted else PRESENT, self.block.has_low)
        self.multiply(PRODUCTS, VALUES, VALUES, self.block.has_low)
        self.multiply(OWN_SQUARES, SQUARES, PRESENT, True)

    cdef inline dd.Pair summed(self, int which, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef dd.Pair parts = dd.entry(self.sums, which * self.side + i, j)
        return dd.exact_sum(parts.hi, parts.lo)

    cdef bint centre_pair(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Set `latest` from the sums. False if too much of them would cancel."""
        cdef dd.Pair weight = self.summed(WEIGHTS if self.rows.layout.weighted else COUNTS, i, j)
        cdef double unit = self.block.units[self.width]
        cdef dd.Pair total, squares
        cdef Py_ssize_t k, own, other
        if not weight.hi > LEAST_SHARE * (self.block_weight / unit / unit):
            return False
        for k in range(2):
            own, other = (j if k else i), (i if k else j)
            total, squares = self.summed(TOTALS, own, other), self.summed(OWN_SQUARES, own, other)
            if squares.hi - total.hi**2 / weight.hi < LEAST_SHARE * self.norms[SQUARES * self.side + own]:
                return False
            dd.set_entry(self.latest.values.products, k, k, squares)
            dd.set_entry(self.latest.values.products, 2, k, total)
            self.pair_block.origin[k] = self.block.origin[own]
            self.pair_block.units[k] = self.block.units[own]
        dd.set_entry(self.latest.values.products, 1, 0, self.summed(PRODUCTS, i, j))
        dd.set_entry(self.latest.values.products, 2, 2, weight)
        self.pair_block.units[2] = unit
        centre(self.latest.values, self.pair_block.origin, self.pair_block.units)
        self.latest.n_rows = <Py_ssize_t>self.summed(COUNTS, i, j).hi
        return True

    cdef void add_pair(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        clear_moments(self.latest)
        if not self.centre_pair(i, j):
            clear_moments(self.latest)
            self.choose(i, j)
            pack(self.pair_block, self.block.start, self.block.start + self.block.count, NULL)
            screen(self.pair_block, True)
            sum_block(self.latest, self.pair_block)
            self.latest.n_dropped, self.latest.log_weight = 0, 0.0  # only `counts` keeps these
        read_record(self.earlier, self.records[triangle(i) + j])
        merge_runs(self.latest, self.earlier, self.latest)
        write_record(self.records[triangle(i) + j], self.latest, self.latest.n_rows)

    cdef bint add_block(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """False if a cell is an error."""
        cdef Py_ssize_t i, j
        pack(self.block, start, stop, NULL)
        if screen(self.block, True) >= 0:
            return False
        if not self.count_rows():
            return True
        for j in range(self.width):
            self.mark_present(j)
        standardise(self.block)
        for j in range(self.width):
            self.expand(j)
        self.sum_forms()
        for i in range(self.width):
            for j in range(i + 1):
                if self.sums[HI, COUNTS * self.side + i, j]:
                    self.add_pair(i, j)
        return True


def sum_segment(Rows rows, Py_ssize_t start, Py_ssize_t stop):
    cdef Pairing job = Pairing(rows, start, stop)
    cdef Moments counts = job.counts
    cdef Py_ssize_t blocks_per_turn = 1 + 4096 // triangle(job.width)
    cdef bint usable = True
    cdef Py_ssize_t j, pause
    counts.n_read = stop - start
    while usable and start < stop:
        PyErr_CheckSignals()
        pause = min(stop, start + blocks_per_turn * BLOCK_ROWS)
        with nogil:
            while usable and start < pause:
                usable = job.add_block(start, stop)
                counts.n_excluded += job.block.n_excluded
                start += BLOCK_ROWS
    if not usable:
        rows.raise_fault(True)
        raise ValueError("the data changed while it was being read")
    for j in range(job.width + 1):
        counts.missing[j] = job.block.missing_cells[j]
    for j in range(job.width):
        if job.records[triangle(j) + j, <int>N_ROWS]:
            counts.roundoff[j] = roundoff_of(&rows.layout, j)
    counts.n_dropped = counts.missing[job.width]
    return counts, in_range(np.asarray(job.records))


cdef in_range(records):
    if not np.isfinite(records).all():
        raise ValueError("the values are too large: the root of a column's sum of squares exceeds float64")
    return records


def merge_pairs(earlier, later):
    records = earlier[1].copy()
    merge_records(records, np.arange(len(records)), later[1])
    return merge(earlier[0], later[0]), in_range(records)


def sum_pairs(Rows rows not None, n_threads=None):
    if rows.layout.n_factors:
        raise ValueError("pairs are of numbers, not of factors")
    bounds = cut(rows.layout.n_rows, CYCLES_PER_PAIR * triangle(rows.layout.width + 2), BLOCK_ROWS)
    return fold(lambda start, stop: sum_segment(rows, start, stop), merge_pairs, bounds, n_threads)
