"""Adding items to states in lanes, each lane from a stretch of its own."""

cimport cython

from streamols._core.arena cimport new_matrix
from streamols._core.arithmetic.simd cimport HI, LO, vif_less, vload, vsplat, vzero
from streamols._core.batched.discounting cimport TIME_SIZE, discount, time_at
from streamols._core.batched.lanes cimport (
    add_row, copy_state, merge_lanes, new_lane_matrix, pair_of, pick_states, set_pair,
)
from streamols._core.batched.record cimport (
    DISCOUNTS, N_ROWS, OFFSET, ORIGIN, SQUARED_DISCOUNTS, WEIGHT, mean_at, record_size,
)
from streamols._core.batched.transposing cimport load_lanes
from streamols._core.batched.windows cimport read_times

import numpy as np


@cython.final
cdef class Items:
    def __cinit__(self, Series rows, Windows windows, Fits fits):
        self.rows, self.windows, self.fits = rows, windows, fits
        self.width, self.count, self.half_life = rows.width, rows.count, windows.half_life
        self.size = record_size(rows.width) + TIME_SIZE * fits.is_discounted

    cdef Items new_records(self, Py_ssize_t count):
        cdef Items items = Items(self.rows, self.windows, self.fits)
        items.has_records, items.count = True, count
        items.records = np.empty((count, self.size))
        return items


cdef inline vec load_from(const double* values, const Py_ssize_t* places) noexcept nogil:
    cdef double[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = values[places[lane]]
    return vload(lanes)


@cython.final
cdef class Stage:
    def __cinit__(self, Items items, Py_ssize_t longest, Py_ssize_t n_suffixes):
        self.lanes = Lanes(items.width, SUFFIXES + n_suffixes, items.size - record_size(items.width))
        self.items = items
        self.hi = new_matrix(self.lanes.arena, items.width + 2, LANES * (longest + 1))
        self.lo = new_matrix(self.lanes.arena, items.width + 2, LANES * (longest + 1))
        self.row = new_lane_matrix(self.lanes.arena, 2, items.width + 2)

    cdef void read(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t offset) noexcept nogil:
        cdef Py_ssize_t count = min(stop, self.items.count) - first
        cdef Py_ssize_t times = self.items.width + 1
        if count > 0 and not self.items.has_records:
            self.items.rows.read(first, count, self.hi[:, offset:], self.lo[:, offset:])
            if self.items.half_life:
                read_times(self.items.windows, first, count, self.hi[times, offset:], self.lo[times, offset:])

    cdef Py_ssize_t fill(self) noexcept nogil:
        """Read each stretch and the row after it; those that touch, at once. Returns the longest's count."""
        cdef Py_ssize_t first = 0, stop = 0, offset = 0, longest = 0
        cdef int lane
        for lane in range(LANES):
            self.lengths[lane] = self.counts[lane]
            self.offsets[lane] = 0
            if not self.counts[lane]:
                continue
            if not first <= self.firsts[lane] <= stop:
                self.read(first, stop, offset)
                offset += stop - first
                first = stop = self.firsts[lane]
            self.offsets[lane] = offset + self.firsts[lane] - first
            stop = max(stop, self.firsts[lane] + self.counts[lane] + 1)
            longest = max(longest, self.counts[lane])
        self.read(first, stop, offset)
        return longest

    cdef void fetch(self, Py_ssize_t k, bint backwards) noexcept nogil:
        """Take item k of each stretch, counted from its start or its end."""
        cdef Py_ssize_t[LANES] places
        cdef double* records[LANES]
        cdef Py_ssize_t width = self.items.width
        cdef Py_ssize_t j
        cdef int lane
        for lane in range(LANES):
            places[lane] = max(self.counts[lane] - 1 - k, 0) if backwards else min(k, self.counts[lane])
        if self.items.has_records:
            for lane in range(LANES):
                records[lane] = &self.lanes.nothing[0]
                if k < self.counts[lane]:
                    records[lane] = &self.items.records[self.firsts[lane] + places[lane], 0]
            load_lanes(&self.lanes.states[ITEM, 0], records, self.lanes.size)
            return
        for lane in range(LANES):
            places[lane] += self.offsets[lane]
        for j in range(width + 1):
            self.row[HI, j] = load_from(&self.hi[j, 0], places)
        if self.items.rows.has_low:
            for j in range(width):
                self.row[LO, j] = load_from(&self.lo[j, 0], places)
        if self.items.half_life:
            self.row[HI, width + 1] = load_from(&self.hi[width + 1, 0], places)
            self.row[LO, width + 1] = load_from(&self.lo[width + 1, 0], places)

    cdef void take_row(self, Lanes lanes, Py_ssize_t k) noexcept nogil:
        """As a state. It is empty if the row is unusable, or beyond its stretch."""
        cdef vec weight = vif_less(vsplat(k), vload(self.lengths), self.row[HI, lanes.width], vzero())
        cdef vec count = weight if self.items.fits.frequency else vsplat(1.0)
        cdef Py_ssize_t j
        lanes.states[ITEM, N_ROWS] = count = vif_less(vzero(), weight, count, vzero())
        lanes.states[ITEM, WEIGHT] = vif_less(vzero(), weight, weight, vzero())
        for j in range(lanes.width):
            lanes.states[ITEM, mean_at(j, ORIGIN)] = vif_less(vzero(), weight, self.row[HI, j], vzero())
            if self.items.rows.has_low:
                lanes.states[ITEM, mean_at(j, OFFSET)] = vif_less(vzero(), weight, self.row[LO, j], vzero())
        if self.items.half_life:
            lanes.states[ITEM, WEIGHT + 1] = vzero()
            lanes.states[ITEM, DISCOUNTS] = lanes.states[ITEM, SQUARED_DISCOUNTS] = count
            lanes.states[ITEM, time_at(lanes)] = self.row[HI, lanes.width + 1]
            lanes.states[ITEM, time_at(lanes) + 1] = self.row[LO, lanes.width + 1]

    cdef void extend(self, Py_ssize_t out, Py_ssize_t state, Py_ssize_t k, bint backwards) noexcept nogil:
        """Add the item that was fetched as number k. Going forwards, `out` must be `state`."""
        cdef bint is_row = not self.items.has_records
        if is_row:
            self.take_row(self.lanes, k)
        if self.items.half_life and backwards:
            discount(self.lanes, ITEM, state, self.items.half_life, is_row)
            set_pair(self.lanes, out, time_at(self.lanes), pair_of(self.lanes, ITEM, time_at(self.lanes)))
        elif self.items.half_life:
            discount(self.lanes, state, ITEM, self.items.half_life, False)
        if is_row:
            add_row(self.lanes, out, state, ITEM, self.items.rows.has_low)
        else:
            merge_lanes(self.lanes, out, state, ITEM)

    cdef Py_ssize_t join(self, const Py_ssize_t* suffixes, bint may_spoil) noexcept nogil:
        """The state that holds the prefix, and in each lane its own suffix."""
        cdef Py_ssize_t suffix = suffixes[0]
        cdef int lane
        for lane in range(LANES):
            suffix = suffix if suffixes[lane] == suffix else WINDOW
        if suffix == SUFFIXES:
            if not may_spoil:
                return PREFIX
            copy_state(self.lanes, WINDOW, PREFIX)
            return WINDOW
        if suffix == WINDOW:
            pick_states(self.lanes, WINDOW, suffixes)
        elif self.items.half_life:
            copy_state(self.lanes, WINDOW, suffix)
        if self.items.half_life:
            suffix = WINDOW
            discount(self.lanes, WINDOW, PREFIX, self.items.half_life, False)
        merge_lanes(self.lanes, WINDOW, suffix, PREFIX)
        return WINDOW
