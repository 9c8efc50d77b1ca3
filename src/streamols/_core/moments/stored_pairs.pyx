"""Sums of the products of stored entries. sparse.py tells how they are used.

A stretch of rows lists its entries by column. So all the terms for one row of the triangle come together,
while that row is in the first-level cache.

Contract: a term is exact, and adding it errs by about 2⁻¹⁰⁴ of the sum so far.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from streamols._core.arena cimport Arena, new_arena, new_matrix, new_vector
from streamols._core.arithmetic cimport dd, qdd
from streamols._core.arithmetic.qdd cimport QUAD, RECORD
from streamols._core.arithmetic.simd cimport HI, LO, PADDING, prefetch
from streamols._core.moments.exact cimport unit_for
from streamols._core.moments.moments cimport Moments, new_moments
from streamols._core.moments.sums cimport Sums, centre, product_of, set_product
from streamols._core.rows.block cimport Block, dense_block, is_wide, pack
from streamols._core.rows.entries cimport Entries, index_at, open_entries, read_values
from streamols._core.rows.gather cimport read_dense
from streamols._core.rows.layout cimport Column, roundoff_of
from streamols._core.rows.rows cimport Rows

import numpy as np


cdef enum:  # what a column's records hold: its products with one, with itself, and with each dense column
    TOTAL, SQUARES, FIRST_DENSE


cdef enum:  # what the census knows of a column
    WEIGHT, LEAST, MOST, LOW_BITS, N_FACTS


cdef enum:
    AHEAD = 32  # listed entries whose rows are being fetched
    LISTED_PER_LINE = 10


ctypedef packed struct Listed:
    uint32_t first  # the first entry of its row
    uint16_t n_before


@cython.final
cdef class Census:
    cdef double[:, ::1] facts
    cdef double total_weight

    def __init__(
        self, rows, const uint8_t[::1] usable, double total_weight, Py_ssize_t start, Py_ssize_t stop
    ):
        cdef Arena arena = new_arena()
        cdef Entries entries = open_entries(arena, rows.matrix)
        cdef double[:, ::1] facts = np.tile([0.0, INFINITY, -INFINITY, 0.0], (rows.matrix.n_columns, 1))
        cdef Rows weights = None if rows.weights is None else Rows([rows.weights])
        cdef const Column* weight_column = NULL if weights is None else weights.layout.columns
        cdef dd.Pair weight = dd.of(1.0)
        cdef const double* values
        cdef Py_ssize_t row, first, end, k, j
        self.facts, self.total_weight = facts, total_weight
        with nogil:
            for row in range(start, stop):
                if not usable[row]:
                    continue
                if weight_column:
                    read_dense(weight_column, row, 1, 0.0, &weight.hi, &weight.lo)
                first, end = index_at(entries.starts, row), index_at(entries.starts, row + 1)
                values = read_values(&entries, first, end)
                for k in range(end - first):
                    j = index_at(entries.columns, first + k)
                    facts[j, <int>WEIGHT] += weight.hi
                    if not facts[j, <int>LEAST] <= values[k] <= facts[j, <int>MOST]:
                        facts[j, <int>LEAST] = min(facts[j, <int>LEAST], values[k])
                        facts[j, <int>MOST] = max(facts[j, <int>MOST], values[k])
                    if entries.values.wide:
                        facts[j, <int>LOW_BITS] += fabs(entries.lo[k])

    def absorb(self, Census later):
        cdef Py_ssize_t j
        for j in range(self.facts.shape[0]):
            self.facts[j, <int>WEIGHT] += later.facts[j, <int>WEIGHT]
            self.facts[j, <int>LEAST] = min(self.facts[j, <int>LEAST], later.facts[j, <int>LEAST])
            self.facts[j, <int>MOST] = max(self.facts[j, <int>MOST], later.facts[j, <int>MOST])
            self.facts[j, <int>LOW_BITS] += later.facts[j, <int>LOW_BITS]
        return self

    @property
    def shares(self):
        return np.asarray(self.facts)[:, WEIGHT] / (self.total_weight or 1.0)

    @property
    def needs_pairs(self):
        return np.asarray(self.facts)[:, LOW_BITS] > 0.0


@cython.final
cdef class PairSums:
    cdef object matrix
    cdef const uint8_t[::1] usable
    cdef const Py_ssize_t[::1] slots, dense_slots
    cdef Moments moments, dense  # the arena of the first holds the views below
    cdef bint weighted
    cdef bint counts_only  # every entry and weight is 1
    cdef Py_ssize_t n_records  # for each column
    cdef double[:, ::1] records
    cdef double[::1] units, per_unit  # as `centre` takes them

    def __init__(self, rows, usable, slots, Census census, Moments dense, dense_slots):
        cdef Py_ssize_t width = rows.width
        cdef Py_ssize_t j
        cdef double least, most
        self.matrix, self.usable, self.slots = rows.matrix, usable, slots
        self.dense, self.dense_slots = dense, dense_slots
        self.weighted = rows.weights is not None
        self.counts_only = not self.weighted
        self.moments = new_moments(width, False)
        cdef Sums sums = self.moments.values
        self.n_records = (FIRST_DENSE + len(dense_slots) + QUAD - 1) // QUAD
        self.records = new_matrix(sums.arena, width * self.n_records, RECORD)
        self.units = new_vector(sums.arena, sums.stride)
        self.per_unit = new_vector(sums.arena, sums.stride)
        self.units[width] = unit_for(sqrt(dense.weight)) if self.weighted else 1.0
        for j in range(self.slots.shape[0]):
            least, most = census.facts[j, <int>LEAST], census.facts[j, <int>MOST]
            if self.slots[j] >= 0 and least <= most:
                self.units[self.slots[j]] = unit_for(max(most, -least))
                self.counts_only &= least == most == 1.0
        for j in range(self.dense_slots.shape[0]):
            if dense.values.scale[j]:
                self.units[self.dense_slots[j]] = max(dense.values.scale[j] / self.units[width], DBL_MIN)
        for j in range(width + 1):
            self.per_unit[j] = 1.0 / self.units[j] if self.units[j] else 0.0

    def add(self, list stretches, Py_ssize_t first, Py_ssize_t stop):
        cdef void** packed = <void**>self.moments.values.arena.zeros(len(stretches), sizeof(void*))
        cdef Py_ssize_t n_stretches = len(stretches)
        cdef Py_ssize_t i, k
        for k in range(n_stretches):
            packed[k] = <void*><Stretch?>stretches[k]
        with nogil:
            for i in range(first, stop):
                for k in range(n_stretches):
                    self.fetch_column(<Stretch>packed[k], min(i + 1, stop - 1), k, n_stretches)
                    self.add_column(<Stretch>packed[k], i)

    cdef void fetch_column(self, Stretch stretch, Py_ssize_t i, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
        """What the stretch has for column i, and the k-th of n parts of that column's sums."""
        cdef Py_ssize_t j
        prefetch(&stretch.records[i * self.n_records, 0], 0, 2)
        for j from stretch.bounds[i] <= j < stretch.ends[i] + AHEAD by LISTED_PER_LINE:
            prefetch(&stretch.listed[j], 0, 2)
        if (stretch.ends[i] - stretch.bounds[i]) * n * PADDING < i:  # most of the sums will not be touched
            return
        for j from k * PADDING <= j < i by n * PADDING:
            prefetch(&self.moments.values.products[HI, i, j], 1, 2)
            if not self.counts_only:
                prefetch(&self.moments.values.products[LO, i, j], 1, 2)

    cdef void add_column(self, Stretch stretch, Py_ssize_t i) noexcept nogil:
        """The products of column i's entries with those before them in their rows."""
        cdef double* hi = &self.moments.values.products[HI, i, 0]
        cdef double* lo = &self.moments.values.products[LO, i, 0]
        cdef const Listed* listed = &stretch.listed[0]
        cdef const uint16_t* slots = &stretch.slots[0]
        cdef const double* values = &stretch.values[0]
        cdef bint counts_only = self.counts_only
        cdef Py_ssize_t n, k, own, j
        cdef dd.Pair left
        for k in range(i * self.n_records, (i + 1) * self.n_records):
            qdd.add_to_record(self.records, k, qdd.record(stretch.records, k))
        for n in range(stretch.bounds[i], stretch.ends[i]):
            own = listed[n].first + listed[n].n_before
            prefetch(slots + listed[n + AHEAD].first, 0, 3)
            if counts_only:
                for k in range(listed[n].first, own):
                    hi[slots[k]] += 1.0
                continue
            k = listed[n + AHEAD].first
            prefetch(values + k, 0, 3)
            prefetch(values + k + listed[n + AHEAD].n_before // 2, 0, 3)
            prefetch(values + k + listed[n + AHEAD].n_before, 0, 3)
            left = dd.of(values[own])
            if self.weighted:
                prefetch(&stretch.weights[k], 0, 3)
                left = dd.loose_product(left, dd.of(stretch.weights[listed[n].first]))
            for k in range(listed[n].first, own):
                j = slots[k]
                dd.store(hi + j, lo + j, dd.add(dd.load(hi + j, lo + j), times(left, values[k])))

    def finish(self, const Py_ssize_t[::1] missing):
        cdef Moments moments = self.moments
        cdef Moments dense = self.dense
        cdef Sums sums = moments.values
        cdef Py_ssize_t ones = sums.width
        cdef Rows values = Rows([self.matrix.values])
        cdef double[::1] origin = new_vector(sums.arena, sums.stride)
        cdef Py_ssize_t i, j, k
        for i in self.slots:
            if i >= 0:
                set_product(sums, ones, i, self.recorded(i, TOTAL))
                set_product(sums, i, i, self.recorded(i, SQUARES))
                for k in range(self.dense_slots.shape[0]):
                    set_product(sums, i, self.dense_slots[k], self.recorded(i, FIRST_DENSE + k))
                moments.roundoff[i] = roundoff_of(&values.layout, 0) if dense.n_rows else 0.0
        for k in range(self.dense_slots.shape[0]):
            i = self.dense_slots[k]
            for j in range(k + 1):
                set_product(sums, i, self.dense_slots[j], dd.scaled(
                    product_of(dense.values, k, j), self.shrink(k) * self.shrink(j)
                ))
        set_product(sums, ones, ones, dd.scaled(
            dd.scaled(dense.values.weight, self.per_unit[ones]), self.per_unit[ones]
        ))
        with nogil:
            centre(sums, origin, self.units)
        for k in range(self.dense_slots.shape[0]):
            i = self.dense_slots[k]
            sums.origin[i] = dense.values.origin[k]
            dd.set_item(sums.offset, i, dd.item(dense.values.offset, k))
            moments.roundoff[i], moments.missing[i] = dense.roundoff[k], dense.missing[k]
        for i in range(ones):
            moments.missing[i] = max(moments.missing[i], missing[i])  # both count an unpacked column's
        moments.missing[ones] = dense.missing[dense.width]
        moments.n_rows, moments.n_dropped = dense.n_rows, dense.n_dropped
        moments.n_read, moments.n_excluded = dense.n_read, dense.n_excluded
        moments.log_weight = dense.log_weight
        return moments

    cdef dd.Pair recorded(self, Py_ssize_t i, Py_ssize_t k) noexcept:
        return qdd.lane(self.records, i * self.n_records + k // QUAD, k % QUAD)

    cdef double shrink(self, Py_ssize_t k) noexcept:
        """From a dense column's own scale to its units here: 1, unless those would be subnormal."""
        cdef double scale = self.dense.values.scale[k] * self.per_unit[self.moments.width]
        return scale * self.per_unit[self.dense_slots[k]]


cdef inline dd.Pair times(dd.Pair a, double b) noexcept nogil:
    cdef double product = a.hi * b
    return dd.pair(product, dd.fused(a.lo, b, dd.fused(a.hi, b, -product)))


@cython.final
cdef class Stretch:
    cdef PairSums sums
    cdef Arena arena
    cdef Entries entries
    cdef Py_ssize_t n_entries

    # Row by row:
    cdef uint16_t[::1] slots
    cdef double[::1] values  # in their columns' units
    cdef double[::1] weights  # at each row's first entry

    # Column by column:
    cdef Listed[::1] listed  # the entries that have others before them
    cdef Py_ssize_t[::1] bounds, ends  # of each column's room in that list, and of what it uses
    cdef double[:, ::1] records

    def __init__(self, PairSums sums not None):
        self.sums = sums
        self.arena = new_arena()
        self.entries = open_entries(self.arena, sums.matrix)
        self.bounds = np.zeros(sums.moments.width + 1, np.intp)
        self.ends = np.zeros(sums.moments.width, np.intp)
        self.records = new_matrix(self.arena, sums.records.shape[0], RECORD)
        self.reserve(0)

    cdef int reserve(self, Py_ssize_t n_entries) except -1:
        self.slots = np.empty(n_entries + 1, np.uint16)
        self.values = np.empty(1 if self.sums.counts_only else n_entries + 1)
        self.weights = np.empty(n_entries + 1 if self.sums.weighted else 1)
        self.listed = np.zeros(n_entries + AHEAD, [("first", np.uint32), ("n_before", np.uint16)])
        return 0

    def pack(self, Rows dense not None, Py_ssize_t start):
        cdef Py_ssize_t n_rows = dense.layout.n_rows
        cdef Block block = dense_block(&dense.layout, 0, n_rows)
        cdef double[:, ::1] partners = new_matrix(block.arena, block.capacity * self.sums.n_records, RECORD)
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t n_entries, k
        with nogil:
            n_entries = self.count(start, start + n_rows)
        if n_entries >= self.slots.shape[0]:
            self.reserve(n_entries + n_entries // 8)
        self.n_entries = 0
        with nogil:
            for k in range(self.records.shape[0]):
                qdd.set_record(self.records, k, qdd.splat(dd.of(0.0)))
            while done < n_rows:
                pack(block, done, n_rows, NULL)
                self.centre_dense(self.sums.dense.values, block, partners)
                self.pack_entries(block, partners, start + done)
                done += block.count

    cdef Py_ssize_t count(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Give each column room in the list. Returns the number of entries."""
        cdef Entries entries = self.entries
        cdef const Py_ssize_t[::1] slots = self.sums.slots
        cdef const uint8_t[::1] usable = self.sums.usable
        cdef Py_ssize_t[::1] counts = self.bounds  # of the slot before, which for the first is "none"
        cdef Py_ssize_t row, k
        for k in range(counts.shape[0]):
            counts[k] = 0
        for row in range(start, stop):
            if usable[row]:
                for k in range(index_at(entries.starts, row), index_at(entries.starts, row + 1)):
                    counts[slots[index_at(entries.columns, k)] + 1] += 1
        self.bounds[0] = 0
        for k in range(self.ends.shape[0]):
            self.ends[k] = self.bounds[k]
            self.bounds[k + 1] += self.bounds[k]
        return self.bounds[self.ends.shape[0]]

    cdef void centre_dense(self, Sums dense, Block block, double[:, ::1] partners) noexcept nogil:
        """For each row, what an entry is multiplied by for its records, but for the entry itself."""
        cdef Py_ssize_t n_records = self.sums.n_records
        cdef Py_ssize_t k, row, record, lane
        cdef double per_unit, origin
        cdef dd.Pair offset, value
        for row in range(block.count):
            partners[row * n_records, <int>TOTAL] = 1.0
        for k in range(self.sums.dense_slots.shape[0]):
            record, lane = (FIRST_DENSE + k) // QUAD, (FIRST_DENSE + k) % QUAD
            per_unit = self.sums.per_unit[self.sums.dense_slots[k]]
            origin, offset = dense.origin[k] * per_unit, dd.scaled(dd.item(dense.offset, k), per_unit)
            for row in range(block.count):
                value = dd.exact_sum(block.hi[k, row] * per_unit, -origin)
                if is_wide(block, k):
                    value = dd.add(value, dd.of(block.lo[k, row] * per_unit))
                value = dd.subtract(value, offset)
                partners[row * n_records + record, lane] = value.hi
                partners[row * n_records + record, QUAD + lane] = value.lo

    cdef void pack_entries(self, Block block, const double[:, ::1] partners, Py_ssize_t start) noexcept nogil:
        cdef Entries entries = self.entries
        cdef const Py_ssize_t[::1] slots = self.sums.slots
        cdef const double[::1] per_unit = self.sums.per_unit
        cdef double[:, ::1] records = self.records
        cdef Py_ssize_t[::1] ends = self.ends
        cdef Listed[::1] listed = self.listed
        cdef Py_ssize_t n_records = self.sums.n_records
        cdef bint counts_only = self.sums.counts_only
        cdef double per_root = per_unit[self.sums.moments.width]
        cdef double[QUAD] own_lane = [0.0, 1.0, 0.0, 0.0]
        cdef Py_ssize_t n_entries = self.n_entries
        cdef Py_ssize_t row, first, end, row_first, k, i, record
        cdef const double* values = NULL
        cdef double weight, value
        cdef qdd.Pair left, right
        for row in range(block.count):
            if not self.sums.usable[start + row]:
                continue
            first, end = index_at(entries.starts, start + row), index_at(entries.starts, start + row + 1)
            if not counts_only:
                values = read_values(&entries, first, end)
            weight = block.hi[block.width, row] * per_root * per_root
            row_first = n_entries
            if self.sums.weighted:
                self.weights[row_first] = weight
            for k in range(end - first):
                i = slots[index_at(entries.columns, first + k)]
                if i < 0:
                    continue
                self.slots[n_entries] = <uint16_t>i
                if n_entries > row_first:
                    listed[ends[i]] = Listed(<uint32_t>row_first, <uint16_t>(n_entries - row_first))
                    prefetch(&listed[ends[i]] + LISTED_PER_LINE, 1, 2)
                    ends[i] += 1
                right = qdd.record(partners, row * n_records)
                if counts_only:
                    right.hi = right.hi + qdd.read(own_lane)
                    qdd.add_to_record(records, i * n_records, right)
                    for record in range(1, n_records):
                        right = qdd.record(partners, row * n_records + record)
                        qdd.add_to_record(records, i * n_records + record, right)
                else:
                    self.values[n_entries] = value = values[k] * per_unit[i]
                    left = qdd.splat(times(dd.of(weight), value))
                    right.hi = qdd.fused(qdd.constant(value), qdd.read(own_lane), right.hi)
                    qdd.add_to_record(records, i * n_records, qdd.loose_product(left, right))
                    for record in range(1, n_records):
                        right = qdd.record(partners, row * n_records + record)
                        qdd.add_to_record(records, i * n_records + record, qdd.loose_product(left, right))
                n_entries += 1
        self.n_entries = n_entries
