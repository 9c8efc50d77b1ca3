"""From rows to a record of moments for each group."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t

from streamols._core.arena cimport Arena, new_arena, new_vector
from streamols._core.arithmetic.simd cimport LANES, PADDING, vec, vif_less, vlane, vload, vsplat, vstore
from streamols._core.batched.lanes cimport Lanes, new_lane_matrix, store_records
from streamols._core.batched.record cimport record_size, write_record
from streamols._core.batched.tallies cimport (
    MAX_WIDTH, Tallies, centre_tallies, open_tallies, tally_block, tally_size,
)
from streamols._core.batched.transposing cimport load_lanes, point_at
from streamols._core.moments.exact cimport add_block_exactly
from streamols._core.moments.merging cimport clear_moments
from streamols._core.moments.moments cimport Moments, new_moments
from streamols._core.rows.block cimport Block, block_rows, new_block, pack, screen
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport Layout, roundoff_of
from streamols._core.rows.rows cimport Rows

from functools import partial

import numpy as np

from streamols._core.batched.records import merge_records
from streamols._core.threads import cut, default_threads, fold


cdef enum:
    CODE_ROWS = 512
    NUMBERS_PER_TURN = 1 << 27  # between looks for Ctrl-C
    # A segment has this many rows for each group, so that making and merging its records costs little.
    TALLIED_ROWS = 128
    SORTED_ROWS = 256
    MIN_SHARED_GROUPS = 8192
    MOST_SHARERS = 4  # threads
    # Copying the rows of many groups at once lets them share the cache lines of a column.
    EXCERPT_CELLS = 1 << 21
    MIN_EXCERPT_ROWS = 256


class Unusable(Exception):
    """A bad cell was met."""


cdef aligned_zeros(Py_ssize_t n_rows, Py_ssize_t n_columns):
    """From NumPy, which asks for huge pages at any size."""
    cdef double[::1] memory = np.zeros(n_rows * n_columns + PADDING)
    cdef Py_ssize_t first = PADDING - <size_t>&memory[0] // sizeof(double) % PADDING
    return memory.base[first:first + n_rows * n_columns].reshape(n_rows, n_columns)


@cython.final
cdef class Grouping:
    """One pass over some rows. Narrow rows are tallied; wide ones, and hard groups, are sorted."""

    cdef Rows rows, codes
    cdef double least
    cdef Py_ssize_t n_groups, width
    cdef bint allow_missing, is_tallied, is_one_segment, skips_rows
    cdef object n_threads

    cdef void read_groups(
        self, Py_ssize_t start, Py_ssize_t count, int first, int last, int32_t* groups
    ) noexcept nogil:
        """Counted from `first`. A row that is excluded, or in no group up to `last`, gets that one."""
        cdef double origin = self.least + first
        cdef double[CODE_ROWS + PADDING] codes, lows
        cdef const char* selected = self.rows.layout.selected
        cdef vec none = vsplat(last - first)
        cdef vec code
        cdef Py_ssize_t k, length
        while count > 0:
            length = min(count, <Py_ssize_t>CODE_ROWS)
            gather(&self.codes.layout, 0, start, length, &origin, codes, lows)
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
        if self.is_tallied:
            task = partial(self.tally, start, stop, records, unfinished)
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
            count = min(self.n_threads or default_threads(), MOST_SHARERS)
        return [self.n_groups * k // count // PADDING * PADDING for k in range(count)] + [self.n_groups]

    def join(self, earlier, later):
        merge_records(earlier, np.arange(self.n_groups), later)
        return earlier

    def tally(
        self, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] records, uint8_t[::1] is_hard,
        int first, int last,
    ):
        """Fill the records of the groups from `first` to `last`."""
        cdef Block block = new_block(&self.rows.layout, self.width, start, stop, block_rows(self.width))
        cdef double[:, ::1] cells = aligned_zeros(last - first + 1, tally_size(self.width))
        cdef int32_t* groups = <int32_t*>block.arena.zeros(block.stride, sizeof(int32_t))
        cdef Tallies tallies
        open_tallies(&tallies, block, cells)
        with nogil:
            while start < stop:
                pack(block, start, stop, NULL)
                if screen(block, self.allow_missing) >= 0:
                    raise Unusable
                self.read_groups(start, block.count, first, last, groups)
                tally_block(&tallies, block, groups)
                start += block.count
        self.centre(cells[:last - first], records[first:last], is_hard[first:])
        return last

    cdef int centre(self, double[:, ::1] cells, double[:, ::1] records, uint8_t[::1] is_hard) except -1:
        cdef Lanes lanes = Lanes(self.width, 1)
        cdef vec[:, ::1] tally = new_lane_matrix(lanes.arena, 1, cells.shape[1])
        cdef double[::1] empty = new_vector(lanes.arena, cells.shape[1])
        cdef double* rows[LANES]
        cdef vec hard
        cdef Py_ssize_t first
        cdef int lane
        with nogil:
            for first from 0 <= first < cells.shape[0] by LANES:
                point_at(rows, cells, first, 1, empty)
                load_lanes(&tally[0, 0], rows, cells.shape[1])
                centre_tallies(lanes, 0, tally[0], self.rows.layout.weighted, &hard)
                store_records(lanes, 0, records, first, 1)
                for lane in range(LANES):
                    is_hard[first + lane] = vlane(hard, lane) > 0.0
        return 0

    cdef run(self):
        cdef Py_ssize_t n_rows = self.rows.layout.n_rows
        self.is_tallied = n_rows and self.width <= MAX_WIDTH
        min_rows = (TALLIED_ROWS if self.is_tallied else SORTED_ROWS) * (self.n_groups + 1)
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
    cdef double[:, ::1] records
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
        if not job.is_tallied and starts[job.n_groups] < stop - start:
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
        """By the exact route of a single fit, from an excerpt of the rows in sorted order."""
        cdef const Layout* layout = &self.job.rows.layout
        cdef Py_ssize_t start = self.starts[self.chosen[first // PADDING]]
        cdef Py_ssize_t end = self.starts[self.chosen[last // PADDING - 1] + 1]
        cdef Py_ssize_t capacity = max(EXCERPT_CELLS // layout.width, <Py_ssize_t>MIN_EXCERPT_ROWS)
        cdef Arena arena = new_arena()
        cdef Layout excerpt
        open_excerpt(&excerpt, arena, layout, min(capacity, max(end - start, 1)))
        capacity = min(block_rows(layout.width), excerpt.n_rows)
        cdef Block block = new_block(&excerpt, layout.width, 0, capacity, capacity)
        cdef Moments total = new_moments(layout.width, False)
        cdef Moments latest = new_moments(layout.width, False)
        cdef Py_ssize_t first_copied = start
        cdef Py_ssize_t stop_copied = start
        cdef Py_ssize_t work = 0
        cdef Py_ssize_t k, group, stop
        with nogil:
            for k in range(first // PADDING, last // PADDING):
                group = self.chosen[k]
                stop = self.starts[group + 1]
                while start < stop:
                    if start >= stop_copied:
                        first_copied, stop_copied = start, min(start + excerpt.n_rows, end)
                        fill_excerpt(&excerpt, layout, &self.order[start], stop_copied - start)
                    pack(block, start - first_copied, min(stop, stop_copied) - first_copied, NULL)
                    if screen(block, self.job.allow_missing) >= 0:
                        raise Unusable
                    start += block.count
                    work += block.count * self.records.shape[1]
                    add_block_exactly(total, latest, block)
                    if work > NUMBERS_PER_TURN:
                        work = 0
                        with gil:
                            PyErr_CheckSignals()
                write_record(self.records[group], total, stop - self.starts[group])
                clear_moments(total)
        return last


def sum_groups(Rows rows not None, codes, least, int n_groups, bint allow_missing, n_threads=None):
    cdef Grouping job = Grouping.__new__(Grouping)
    job.rows = rows
    job.codes = Rows((codes,))
    job.least = least
    job.n_groups = n_groups
    job.width = rows.layout.width
    job.allow_missing = allow_missing
    job.n_threads = n_threads
    if job.codes.layout.n_rows != rows.layout.n_rows:
        raise ValueError("each row needs a code")
    try:
        return job.run(), np.array([roundoff_of(&rows.layout, j) for j in range(job.width)])
    except Unusable:
        pass
    rows.raise_fault(allow_missing)
    raise ValueError("the data changed while it was being read")
