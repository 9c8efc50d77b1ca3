"""From rows to a record of moments for each group."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uintptr_t

from streamols._core.arena cimport Arena
from streamols._core.lib.block cimport Block, open_block, pack, remove_holes, screen
from streamols._core.lib.exact cimport Frame, sum_block
from streamols._core.lib.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.lib.gather cimport gather
from streamols._core.lib.lanes cimport (
    Head, load_records, new_states, numbers_of, point_at, record_size, store_records,
)
from streamols._core.lib.record cimport write_record
from streamols._core.lib.scatter cimport (
    MAX_WIDTH, Scatter, centre_tallies, open_scatter, scatter_block, tally_size,
)
from streamols._core.lib.simd cimport LANES, PADDING, vec, vlane
from streamols._core.lib.state cimport State, clear_state, merge_states, open_state
from streamols._core.lib.table cimport Table, roundoff_of
from streamols._core.rows cimport Rows

import numpy as np

from streamols._core import kernel
from streamols._core.threads import cut, fold

cnp.import_array()

merge_records = kernel("records").merge_records


cdef enum:
    CODE_ROWS = 1024
    ROWS_PER_TALLY = 64  # in a segment, so that making and merging its tallies is a small part of the work
    NUMBERS_PER_TURN = 1 << 24  # between looks for Ctrl-C


class Unusable(Exception):
    """A bad cell was met."""


@cython.final
cdef class Grouping:
    """One pass over some rows. Narrow rows are scattered; wide ones, and hard groups, are sorted."""

    cdef Rows rows, codes
    cdef double least
    cdef Py_ssize_t n_groups, width
    cdef bint allow_missing
    cdef object records
    cdef Py_ssize_t[::1] chosen, ends, order  # the groups to sort, where each one's rows end, and those rows

    cdef void read_codes(self, Py_ssize_t start, Py_ssize_t count, double* codes) noexcept nogil:
        """`codes` has room for twice `count`."""
        gather(&self.codes.table, 0, start, count, &self.least, codes, codes + count)

    def scatter(self, Py_ssize_t start, Py_ssize_t stop):
        """The records of a segment, and which groups are hard."""
        cdef Arena arena = Arena.__new__(Arena)
        cdef Block block
        cdef Scatter scatter
        cdef bint usable = True
        memory = np.zeros((self.n_groups + 1) * tally_size(self.width) + PADDING)  # NumPy asks for huge pages
        cdef double* tallies = <double*>((<uintptr_t>numbers_of(memory) + 63) & ~<uintptr_t>63)
        open_block(&block, arena, &self.rows.table, self.width, start, stop)
        open_scatter(&scatter, arena, &block, tallies, self.n_groups)
        cdef double* codes = arena.zeros(2 * block.stride)
        with nogil:
            while usable and start < stop:
                pack(&block, start, stop, NULL)
                usable = screen(&block, self.allow_missing) < 0
                if usable:
                    self.read_codes(start, block.count, codes)
                    scatter_block(&scatter, &block, codes)
                start += block.count
        if not usable:
            raise Unusable
        return self.centre(&scatter, arena)

    cdef tuple centre(self, const Scatter* scatter, Arena arena):
        cdef Py_ssize_t size = record_size(self.width)
        records, is_hard = np.empty((self.n_groups, size)), np.empty(self.n_groups + LANES, dtype=np.uint8)
        cdef double* out = numbers_of(records)
        cdef unsigned char[::1] flags = is_hard
        cdef Head* state = new_states(arena, self.width, 1)
        cdef vec* tally = <vec*>arena.zeros(scatter.size * LANES)
        cdef double* spare = arena.zeros(max(size, scatter.size))
        cdef double* lanes[LANES]
        cdef vec hard
        cdef Py_ssize_t first = 0
        cdef int lane
        with nogil:
            while first < self.n_groups:
                point_at(lanes, scatter.tallies, scatter.size, self.n_groups, first, 1, spare)
                load_records(tally, lanes, scatter.size)
                hard = centre_tallies(state, tally, self.width, self.rows.table.weighted)
                point_at(lanes, out, size, self.n_groups, first, 1, spare)
                store_records(lanes, state, size)
                for lane in range(LANES):
                    flags[first + lane] = vlane(hard, lane) > 0.0
                first += LANES
        return records, is_hard[:self.n_groups]

    def join(self, earlier, later):
        merge_records(earlier[0], np.arange(self.n_groups), later[0])
        return earlier[0], earlier[1] | later[1]

    cdef void place_rows(self, const unsigned char[::1] wanted, bint only_count) noexcept nogil:
        """A pass of a counting sort: each row of a wanted group moves that group's end on by one."""
        cdef double[2 * CODE_ROWS] codes
        cdef Py_ssize_t n_rows = self.rows.table.n_rows
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t row, group
        while start < n_rows:
            self.read_codes(start, min(<Py_ssize_t>CODE_ROWS, n_rows - start), codes)
            for row in range(min(<Py_ssize_t>CODE_ROWS, n_rows - start)):
                if 0.0 <= codes[row] < self.n_groups and wanted[<Py_ssize_t>codes[row]]:
                    group = <Py_ssize_t>codes[row] + 1
                    if not only_count and self.ends[group] < self.order.shape[0]:
                        self.order[self.ends[group]] = start + row
                    self.ends[group] += 1
            start += CODE_ROWS

    cdef int sort(self, const unsigned char[::1] wanted) except -1:
        self.chosen = np.flatnonzero(wanted)
        self.ends = counts = np.zeros(self.n_groups + 1, dtype=np.intp)
        with nogil:
            self.place_rows(wanted, True)
        self.order = np.zeros(counts.sum(), dtype=np.intp)
        self.ends = np.cumsum(counts) - counts
        with nogil:
            self.place_rows(wanted, False)
        return 0

    def sum_sorted(self, Py_ssize_t first, Py_ssize_t last):
        """Fill the records of some chosen groups by the exact route of a single fit."""
        cdef Arena arena = Arena.__new__(Arena)
        cdef double* records = numbers_of(self.records)
        cdef Py_ssize_t size = record_size(self.width)
        cdef Table excerpt
        cdef Block block
        cdef Frame frame
        cdef State total, latest
        cdef Py_ssize_t k, group, start, stop, count
        cdef Py_ssize_t work = 0
        open_excerpt(&excerpt, arena, &self.rows.table, CODE_ROWS)
        open_block(&block, arena, &excerpt, self.width, 0, CODE_ROWS)
        open_state(&total, arena, self.width, False)
        open_state(&latest, arena, self.width, False)
        frame.origin = arena.zeros(2 * total.values.stride)
        frame.units = frame.origin + total.values.stride
        with nogil:
            for k in range(first // PADDING, last // PADDING):
                group = self.chosen[k]
                start = self.ends[group]
                stop = min(self.ends[group + 1], self.order.shape[0])
                clear_state(&total)
                while start < stop:
                    count = min(block.capacity, stop - start)
                    fill_excerpt(&excerpt, &self.rows.table, &self.order[start], count)
                    pack(&block, 0, count, NULL)
                    if screen(&block, self.allow_missing) >= 0:
                        raise Unusable
                    remove_holes(&block)
                    if start == self.ends[group]:
                        sum_block(&total, &block, frame)
                    else:
                        clear_state(&latest)
                        sum_block(&latest, &block, frame)
                        merge_states(&total, &total, &latest)
                    start += count
                    work += count * size
                    if work > NUMBERS_PER_TURN:
                        work = 0
                        with gil:
                            PyErr_CheckSignals()
                write_record(records + group * size, &total, stop - self.ends[group])
        return last

    cdef run(self, n_threads):
        cdef Py_ssize_t n_rows = self.rows.table.n_rows
        cdef Py_ssize_t size = record_size(self.width)
        cdef Py_ssize_t n_chosen
        if self.width <= MAX_WIDTH and n_rows:
            bounds = cut(n_rows, size, ROWS_PER_TALLY * (self.n_groups + 1))
            self.records, wanted = fold(self.scatter, self.join, bounds, n_threads)
        else:
            self.rows.raise_fault(self.allow_missing)  # sorting passes over the rows that have no group
            self.records, wanted = np.empty((self.n_groups, size)), np.ones(self.n_groups, dtype=np.uint8)
        if wanted.any():
            self.sort(wanted)
            # Segments are cut at multiples of PADDING, so each group counts for that many.
            n_chosen = PADDING * self.chosen.shape[0]
            bounds = cut(n_chosen, size * (self.order.shape[0] / <double>n_chosen + 1), PADDING)
            fold(self.sum_sorted, max, bounds, n_threads)
        return self.records


def sum_groups(Rows rows not None, codes, least, Py_ssize_t n_groups, bint allow_missing, n_threads=None):
    cdef Grouping job = Grouping.__new__(Grouping)
    job.rows = rows
    job.codes = Rows((codes,))
    job.least = least
    job.n_groups = n_groups
    job.width = rows.table.width
    job.allow_missing = allow_missing
    if job.codes.table.n_rows != rows.table.n_rows:
        raise ValueError("each row needs a code")
    try:
        return job.run(n_threads), np.array([roundoff_of(&rows.table, j) for j in range(job.width)])
    except Unusable:
        pass
    rows.raise_fault(allow_missing)
    raise ValueError("the data changed while it was being read")
