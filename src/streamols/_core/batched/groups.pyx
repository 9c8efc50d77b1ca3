"""From rows to a record of moments for each group."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t, uintptr_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, PADDING, vec, vif_less, vlane, vload, vsplat, vstore
from streamols._core.batched.lanes cimport (
    Head, load_records, new_states, numbers_of, point_at, record_size, store_records,
)
from streamols._core.batched.scatter cimport (
    MAX_WIDTH, Scatter, centre_tallies, open_scatter, scatter_block, tally_size,
)
from streamols._core.batched.sorted_sums cimport SortedSums, add_next_block, finish_group, open_sorted_sums
from streamols._core.rows.block cimport Block, open_block, pack, screen
from streamols._core.rows.gather cimport gather
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.table cimport roundoff_of

from functools import partial

import numpy as np

from streamols._core.batched.records import merge_records
from streamols._core.threads import cut, default_threads, fold

cnp.import_array()


cdef enum:
    CODE_ROWS = 512
    NUMBERS_PER_TURN = 1 << 27  # between looks for Ctrl-C
    # A segment has this many rows for each group, so that making and merging its records costs little.
    SCATTERED_ROWS = 128
    SORTED_ROWS = 256
    MIN_SHARED_GROUPS = 8192


class Unusable(Exception):
    """A bad cell was met."""


@cython.final
cdef class Grouping:
    """One pass over some rows. Narrow rows are scattered; wide ones, and hard groups, are sorted."""

    cdef Rows rows, codes
    cdef double least
    cdef Py_ssize_t n_groups, width
    cdef bint allow_missing, scatters, is_one_segment, skips_rows
    cdef object n_threads

    cdef void read_groups(
        self, Py_ssize_t start, Py_ssize_t count, int first, int last, int32_t* groups
    ) noexcept nogil:
        """Counted from `first`. A row that is excluded, or in no group up to `last`, gets that one."""
        cdef double origin = self.least + first
        cdef double[CODE_ROWS + PADDING] codes, lows
        cdef const char* selected = self.rows.table.selected
        cdef vec none = vsplat(last - first)
        cdef vec code
        cdef Py_ssize_t k, length
        while count > 0:
            length = min(count, <Py_ssize_t>CODE_ROWS)
            gather(&self.codes.table, 0, start, length, &origin, codes, lows)
            vstore(&codes[length], none)
            for k in range((length + LANES - 1) // LANES):
                code = vload(&codes[k * LANES])
                code = vif_less(code, none, code, none)
                vstore(&codes[k * LANES], vif_less(code, vsplat(0.0), none, code))
            for k in range(length):
                groups[k] = <int32_t>codes[k]
            if selected:
                for k in range(length):
                    groups[k] = groups[k] if selected[start + k] else last - first
            start += length
            groups += length
            count -= length

    def segment(self, Py_ssize_t start, Py_ssize_t stop):
        records = np.empty((self.n_groups, record_size(self.width)))
        unfinished = np.zeros(self.n_groups + LANES, dtype=np.uint8)
        if self.scatters:
            task = partial(self.scatter, start, stop, records, unfinished)
            fold(task, max, self.share_groups(), self.n_threads)
        else:
            unfinished[:self.n_groups] = 1
        if np.count_nonzero(unfinished):
            SortedGroups(self, start, stop, records, unfinished).run()
        return records

    cdef list share_groups(self):
        """With too many groups to cut the rows, threads share the groups, and each reads every row."""
        cdef Py_ssize_t count = 1
        if self.is_one_segment and self.n_groups >= MIN_SHARED_GROUPS:
            count = min(self.n_threads or default_threads(), 4)
        return [self.n_groups * k // count // PADDING * PADDING for k in range(count)] + [self.n_groups]

    def join(self, earlier, later):
        merge_records(earlier, np.arange(self.n_groups), later)
        return earlier

    def scatter(self, Py_ssize_t start, Py_ssize_t stop, records, uint8_t[::1] is_hard, int first, int last):
        """Fill the records of the groups from `first` to `last`."""
        cdef Arena arena = Arena.__new__(Arena)
        cdef Block block
        cdef Scatter scatter
        memory = np.zeros((last - first + 1) * tally_size(self.width) + PADDING)  # NumPy asks for huge pages
        cdef double* tallies = <double*>((<uintptr_t>numbers_of(memory) + 63) & ~<uintptr_t>63)
        open_block(&block, arena, &self.rows.table, self.width, start, stop)
        open_scatter(&scatter, arena, &block, tallies, last - first)
        cdef int32_t* groups = <int32_t*>arena.zeros(block.stride)
        with nogil:
            while start < stop:
                pack(&block, start, stop, NULL)
                if screen(&block, self.allow_missing) >= 0:
                    raise Unusable
                self.read_groups(start, block.count, first, last, groups)
                scatter_block(&scatter, &block, groups)
                start += block.count
        self.centre(&scatter, arena, numbers_of(records[first:]), &is_hard[first])
        return last

    cdef int centre(self, const Scatter* scatter, Arena arena, double* records, uint8_t* is_hard) except -1:
        cdef Py_ssize_t size = record_size(self.width)
        cdef Head* state = new_states(arena, self.width, 1)
        cdef vec* tally = <vec*>arena.zeros(scatter.size * LANES)
        cdef double* empty = arena.zeros(scatter.size + size)
        cdef double* lanes[LANES]
        cdef vec hard
        cdef Py_ssize_t first = 0
        cdef int lane
        with nogil:
            while first < scatter.n_groups:
                point_at(lanes, scatter.tallies, scatter.size, scatter.n_groups, first, 1, empty)
                load_records(tally, lanes, scatter.size)
                hard = centre_tallies(state, tally, self.width, self.rows.table.weighted)
                point_at(lanes, records, size, scatter.n_groups, first, 1, empty + scatter.size)
                store_records(lanes, state, size)
                for lane in range(LANES):
                    is_hard[first + lane] = vlane(hard, lane) > 0.0
                first += LANES
        return 0

    cdef run(self):
        cdef Py_ssize_t n_rows = self.rows.table.n_rows
        self.scatters = n_rows and self.width <= MAX_WIDTH
        min_rows = (SCATTERED_ROWS if self.scatters else SORTED_ROWS) * (self.n_groups + 1)
        bounds = cut(n_rows, record_size(self.width), min_rows)
        self.is_one_segment = len(bounds) == 2
        records = fold(self.segment, self.join, bounds, self.n_threads)
        if self.skips_rows:
            self.rows.raise_fault(self.allow_missing)
        return records


@cython.final
cdef class SortedGroups:
    """The rows that some groups have in a segment, in order of group."""

    cdef Grouping job
    cdef object records
    cdef Py_ssize_t[::1] chosen, order
    cdef Py_ssize_t[::1] starts  # in `order`, for each group

    def __cinit__(self, Grouping job, Py_ssize_t start, Py_ssize_t stop, records, uint8_t[::1] wanted):
        cdef int32_t[::1] groups = np.empty(stop - start + 1, dtype=np.int32)
        cdef Py_ssize_t[::1] starts = np.zeros(job.n_groups + 3, dtype=np.intp)
        cdef Py_ssize_t[::1] order = np.empty(stop - start + 1, dtype=np.intp)
        cdef Py_ssize_t row, group
        with nogil:
            job.read_groups(start, stop - start, 0, <int>job.n_groups, &groups[0])
            for row in range(stop - start):
                starts[groups[row] + 2] += wanted[groups[row]]
            for group in range(job.n_groups):
                starts[group + 2] += starts[group + 1]
            for row in range(stop - start):
                if wanted[groups[row]]:
                    order[starts[groups[row] + 1]] = start + row
                    starts[groups[row] + 1] += 1
        if not job.scatters and starts[job.n_groups] < stop - start:
            job.skips_rows = True  # those without a group, which may hold a bad cell
        self.job, self.records, self.starts, self.order = job, records, starts, order
        self.chosen = np.flatnonzero(wanted)

    def run(self):
        # Work is cut at multiples of PADDING, so each group counts for that many.
        cdef Py_ssize_t count = PADDING * self.chosen.shape[0]
        cdef double cycles = record_size(self.job.width) * (1.0 + self.starts[self.job.n_groups] // count)
        bounds = cut(count, cycles, PADDING) if self.job.is_one_segment else [0, count]
        fold(self.add_up, max, bounds, self.job.n_threads)

    def add_up(self, Py_ssize_t first, Py_ssize_t last):
        cdef Arena arena = Arena.__new__(Arena)
        cdef double* records = numbers_of(self.records)
        cdef Py_ssize_t size = record_size(self.job.width)
        cdef Py_ssize_t start = self.starts[self.chosen[first // PADDING]]
        cdef Py_ssize_t stop = self.starts[self.chosen[last // PADDING - 1] + 1]
        cdef SortedSums sums
        cdef Py_ssize_t k, group, count
        cdef Py_ssize_t work = 0
        open_sorted_sums(&sums, arena, &self.job.rows.table, &self.order[0], start, stop)
        with nogil:
            for k in range(first // PADDING, last // PADDING):
                group = self.chosen[k]
                stop = self.starts[group + 1]
                while start < stop:
                    count = add_next_block(&sums, start, stop, self.job.allow_missing)
                    if count < 0:
                        raise Unusable
                    start += count
                    work += count * size
                    if work > NUMBERS_PER_TURN:
                        work = 0
                        with gil:
                            PyErr_CheckSignals()
                finish_group(&sums, records + group * size, stop - self.starts[group])
        return last


def sum_groups(Rows rows not None, codes, least, int n_groups, bint allow_missing, n_threads=None):
    cdef Grouping job = Grouping.__new__(Grouping)
    job.rows = rows
    job.codes = Rows((codes,))
    job.least = least
    job.n_groups = n_groups
    job.width = rows.table.width
    job.allow_missing = allow_missing
    job.n_threads = n_threads
    if job.codes.table.n_rows != rows.table.n_rows:
        raise ValueError("each row needs a code")
    try:
        return job.run(), np.array([roundoff_of(&rows.table, j) for j in range(job.width)])
    except Unusable:
        pass
    rows.raise_fault(allow_missing)
    raise ValueError("the data changed while it was being read")
