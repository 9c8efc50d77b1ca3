"""Counting combinations of levels, and how they connect the levels. cells.pxd gives their form."""

cimport cython
from libc.stdint cimport INT32_MAX

from streamols._core.arithmetic.simd cimport HI, LO, fetch_beyond, prefetch, specialised
from streamols._core.levels.by_level cimport add_weight

import numpy as np


cdef enum:
    LEAST_SLOTS = 1024
    AHEAD = 16


@cython.final
cdef class Cells:
    def __cinit__(self, Py_ssize_t lead, starts, table, weights):
        self.lead, self.starts, self.table, self.weights = lead, starts, table, weights

    def __len__(self):
        return self.table.shape[0]

    def __reduce__(self):
        return Cells, (self.lead, *self.arrays())

    def arrays(self):
        weights = None if self.weights is None else np.asarray(self.weights)
        return np.asarray(self.starts), np.asarray(self.table), weights

    def listed(self):
        starts, table, weights = self.arrays()
        codes = [np.ascontiguousarray(column) for column in table.T]
        counts = codes.pop(COUNT)
        codes.insert(self.lead, np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts)))
        return codes, counts, weights

    def padded(self, Py_ssize_t n_levels):
        starts, table, weights = self.arrays()
        if len(starts) > n_levels:
            return self
        return Cells(self.lead, np.pad(starts, (0, n_levels + 1 - len(starts)), "edge"), table, weights)

    def without(self, cells):
        starts, table, weights = self.arrays()
        kept = np.ones(len(table), bool)
        kept[cells] = False
        return Cells(
            self.lead, starts - np.searchsorted(np.sort(cells), starts), table.compress(kept, axis=0),
            None if weights is None else weights.compress(kept, axis=0),
        )

    def connect(self, Py_ssize_t first, Py_ssize_t second, Py_ssize_t n_first, Py_ssize_t n_second,
                skipped, Py_ssize_t n_links=-1):
        cdef const int64_t[::1] skips = np.append(np.sort(skipped), -1)
        cdef Py_ssize_t n_skipped = 0
        cdef int32_t[::1] partners = np.full(n_first, -1, np.int32)
        cdef int32_t[::1] parents = np.arange(n_second, dtype=np.int32)
        cdef Py_ssize_t level, cell, a, b
        with nogil:
            for level in range(self.starts.shape[0] - 1):
                for cell in range(self.starts[level], self.starts[level + 1]):
                    if cell == skips[n_skipped]:
                        n_skipped += 1
                        continue
                    a = level if first == self.lead else self.table[cell, column_of(self, first)]
                    b = level if second == self.lead else self.table[cell, column_of(self, second)]
                    if partners[a] < 0:
                        partners[a] = <int32_t>b
                    elif parents[partners[a]] != parents[b]:
                        a, b = root_of(parents, partners[a]), root_of(parents, b)
                        parents[max(a, b)] = <int32_t>min(a, b)
                        n_links -= a != b
                if n_links == 0:
                    break
            for b in range(n_second):
                parents[b] = parents[parents[b]]
        return np.asarray(partners), np.asarray(parents)


cdef inline Py_ssize_t root_of(int32_t[::1] parents, Py_ssize_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@cython.final
cdef class Grouping:
    """A counting sort by the lead's level, after which equal cells are joined."""

    cdef Py_ssize_t lead
    cdef int64_t[::1] starts, cursors
    cdef int32_t[:, ::1] table
    cdef int32_t[::1] flat  # the same, so that the compiler knows the stride
    cdef double[:, ::1] weights

    cdef void copy(self, Cells cells) noexcept nogil:
        cdef Py_ssize_t level, cell, place, k
        for level in range(cells.starts.shape[0] - 1):
            for cell in range(cells.starts[level], cells.starts[level + 1]):
                place = self.cursors[level] + cell - cells.starts[level]
                for k in range(self.table.shape[1]):
                    self.table[place, k] = cells.table[cell, k]
                if self.weights is not None:
                    dd.store(&self.weights[place, HI], &self.weights[place, LO], cell_weight(cells, cell))
            self.cursors[level] += cells.starts[level + 1] - cells.starts[level]

    cdef int scatter(self, list codes, const int32_t[::1] counts, const double[:, :] weights) except -1:
        cdef const int32_t[::1] levels = codes[self.lead]
        cdef Py_ssize_t n_rows = levels.shape[0]
        cdef const int32_t[::1] column
        cdef Py_ssize_t[::1] addresses = np.zeros(len(codes), np.intp)
        cdef const int32_t** columns = <const int32_t**>&addresses[0]
        cdef Py_ssize_t k
        for k, column in enumerate(codes[:self.lead] + codes[self.lead + 1:], 1):
            columns[k] = &column[0] if n_rows else NULL
        with nogil:
            if self.table.shape[1] == 2:
                place_rows(self, 2, levels, columns, counts, weights)
            elif self.table.shape[1] == 3:
                place_rows(self, 3, levels, columns, counts, weights)
            else:
                place_rows(self, self.table.shape[1], levels, columns, counts, weights)
        return 0


cdef inline specialised place_rows(
    Grouping job, Py_ssize_t width, const int32_t[::1] levels, const int32_t** columns,
    const int32_t[::1] counts, const double[:, :] weights,
) noexcept nogil:
    cdef int32_t[::1] table = job.flat
    cdef int64_t[::1] cursors = job.cursors
    cdef bint has_counts = counts is not None
    cdef bint weighted = job.weights is not None
    cdef Py_ssize_t level = -1
    cdef Py_ssize_t place = 0
    cdef Py_ssize_t row, k
    for row in range(levels.shape[0]):
        if levels[row] < 0:
            continue
        if levels[row] != level:
            level, place = levels[row], cursors[levels[row]]
            if row + 2 * AHEAD < levels.shape[0]:
                prefetch(&cursors[0] + levels[row + 2 * AHEAD], 1, 3)
                prefetch(&table[0] + width * cursors[max(levels[row + AHEAD], 0)], 1, 3)
        table[width * place + COUNT] = counts[row] if has_counts else 1
        for k in range(1, width):
            table[width * place + k] = columns[k][row]
        if weighted and weights is None:
            job.weights[place, HI] = table[width * place + COUNT]
        elif weighted:
            for k in range(weights.shape[1]):
                job.weights[place, k] = weights[row, k]
        place += 1
        cursors[level] = place


cdef inline specialised join_equal(Grouping job, int64_t[::1] slots, Py_ssize_t width) noexcept nogil:
    """In place. A slot that points before the level's first cell is free, so none is ever cleared."""
    cdef int32_t[::1] table = job.flat
    cdef bint weighted = job.weights is not None
    cdef Py_ssize_t n_kept = 0
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t level, cell, first, mask, at, twin, k
    cdef uint64_t digest
    cdef bint is_twin
    for level in range(job.starts.shape[0] - 1):
        first, mask = n_kept, LEAST_SLOTS - 1
        while mask < 2 * (job.starts[level + 1] - start):
            mask = 2 * mask + 1
        for cell in range(start, job.starts[level + 1]):
            fetch_beyond(&table[width * cell])
            digest = 0
            for k in range(1, width):
                digest = mixed(digest, table[width * cell + k])
            at = (digest >> 32) & mask
            is_twin = False
            while slots[at] >= first and not is_twin:
                twin, at = slots[at], (at + 1) & mask
                is_twin = table[width * twin + COUNT] <= INT32_MAX - table[width * cell + COUNT]
                for k in range(1, width):
                    is_twin &= table[width * twin + k] == table[width * cell + k]
            if is_twin:
                table[width * twin + COUNT] += table[width * cell + COUNT]
                if weighted:
                    add_weight(job.weights, twin, weight_at(job.weights, cell))
                continue
            if n_kept < cell:
                for k in range(width):
                    table[width * n_kept + k] = table[width * cell + k]
                if weighted:
                    dd.store(&job.weights[n_kept, HI], &job.weights[n_kept, LO], weight_at(job.weights, cell))
            slots[at] = n_kept
            n_kept += 1
        start, job.starts[level + 1] = job.starts[level + 1], n_kept


cdef void count_codes(const int32_t[::1] codes, int64_t[::1] counts) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(codes.shape[0]):
        if codes[row] >= 0:
            counts[codes[row]] += 1


def group(Cells earlier, list lists, n_levels):
    cdef Grouping job = Grouping.__new__(Grouping)
    cdef const int32_t[::1] codes
    cdef Py_ssize_t width = len(n_levels)
    job.lead = np.argmax(n_levels)
    if earlier is not None and earlier.lead != job.lead:
        earlier, lists = None, [earlier.listed(), *lists]
    sizes = np.zeros(n_levels[job.lead] + 1, np.int64)
    job.starts = sizes
    if earlier is not None:
        sizes[1:earlier.starts.shape[0]] = np.diff(earlier.starts)
    for listed in lists:
        codes = listed[0][job.lead]
        with nogil:
            count_codes(codes, job.starts[1:])
    cdef int64_t[::1] slots = np.full(max(<Py_ssize_t>LEAST_SLOTS, 4 * sizes.max()), -1)
    job.cursors = np.cumsum(sizes, out=sizes).copy()
    job.table = table = np.empty((sizes[len(sizes) - 1], width), np.int32)
    job.flat = table.reshape(-1)
    weighted = any([listed[2] is not None for listed in lists]) or (earlier and earlier.weights is not None)
    job.weights = weights = np.zeros((len(table), 2)) if weighted else None
    if earlier is not None:
        with nogil:
            job.copy(earlier)
    for listed in lists:
        job.scatter(listed[0], listed[1], listed[2])
    with nogil:
        if width == 2:
            join_equal(job, slots, 2)
        elif width == 3:
            join_equal(job, slots, 3)
        else:
            join_equal(job, slots, width)
    job.table, job.flat, job.weights = None, None, None
    for array in (table, weights) if weighted else (table,):
        array.resize((sizes[len(sizes) - 1], array.shape[1]), refcheck=False)
    return Cells(job.lead, sizes, table, weights)
