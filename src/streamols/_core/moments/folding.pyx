"""Dealing rows into folds, and the moments of each."""

cimport cython
from libc.stdint cimport int16_t, uint64_t

from streamols._core.arena cimport new_arena
from streamols._core.arithmetic.mixing cimport random_bits
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.stretch cimport count_selected, stretch_of

from functools import partial

import numpy as np

from streamols._core.moments import accumulate
from streamols._core.rows.rows import BadCell
from streamols._core.threads import alone, run_all


cdef enum:
    # Rows are copied out a stretch at a time. A fold's share should stay in cache, yet outweigh its matrices.
    SHARE_CELLS = 1 << 18
    SHARE_ROWS_PER_COLUMN = 4
    MOST_STRETCH_ROWS = 1 << 22
    PRODUCTS_PER_CYCLE = 8


cdef inline int16_t first_fold(uint64_t hand, int n_folds) noexcept nogil:
    return <int16_t>((random_bits(0, hand) >> 32) * n_folds >> 32)


def deal(const uint64_t[::1] numbers, int n_folds):
    cdef int16_t[::1] folds = np.empty(numbers.shape[0], np.int16)
    cdef Py_ssize_t k
    with nogil:
        for k in range(numbers.shape[0]):
            folds[k] = (first_fold(numbers[k] // n_folds, n_folds) + numbers[k] % n_folds) % n_folds
    return np.asarray(folds)


def deal_rows(uint64_t first, Py_ssize_t n_rows, int n_folds):
    cdef Py_ssize_t skipped = first % n_folds
    cdef int16_t[::1] folds = np.empty(skipped + n_rows + n_folds, np.int16)
    cdef Py_ssize_t hand
    cdef int start, k
    with nogil:
        for hand in range(folds.shape[0] // n_folds):
            start = first_fold(first // n_folds + hand, n_folds)
            for k in range(n_folds):
                folds[hand * n_folds + k] = start + k - (n_folds if start + k >= n_folds else 0)
    return np.asarray(folds)[skipped:skipped + n_rows]


@cython.final
cdef class Folding:
    cdef Rows rows
    cdef const int16_t[::1] folds
    cdef bint allow_missing
    cdef object n_threads
    cdef list states
    cdef Py_ssize_t[::1] order, starts  # a stretch's rows by fold, and where each fold's begin

    cdef void sort(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t[::1] starts = self.starts
        cdef Py_ssize_t row, fold
        for fold in range(starts.shape[0]):
            starts[fold] = 0
        for row in range(start, stop):
            starts[self.folds[row] + 2] += 1
        for fold in range(2, starts.shape[0]):
            starts[fold] += starts[fold - 1]
        for row in range(start, stop):
            self.order[starts[self.folds[row] + 1]] = row
            starts[self.folds[row] + 1] += 1

    cdef int add(self, Py_ssize_t fold, Rows rows) except -1:
        earlier = self.states[fold]
        self.states[fold] = accumulate.summarise(rows, self.allow_missing, False, self.n_threads, earlier)
        return 0

    def add_share(self, Py_ssize_t fold):
        cdef const Py_ssize_t[::1] chosen = self.order[self.starts[fold]:self.starts[fold + 1]]
        if not chosen.shape[0]:
            return
        cdef Rows share = Rows.__new__(Rows)
        share.arena = new_arena()
        open_excerpt(&share.layout, share.arena, &self.rows.layout, chosen.shape[0])
        with nogil:
            fill_excerpt(&share.layout, &self.rows.layout, &chosen[0], chosen.shape[0])
            share.n_selected = count_selected(&share.layout)
        with alone():
            self.add(fold, share)

    cdef int run(self) except -1:
        cdef Py_ssize_t n_rows = self.rows.layout.n_rows
        cdef Py_ssize_t n_folds = len(self.states)
        cdef Py_ssize_t width = self.rows.layout.n_dense + self.rows.layout.n_factors
        cdef Py_ssize_t share = max(SHARE_CELLS // width, SHARE_ROWS_PER_COLUMN * self.rows.layout.width)
        cdef Py_ssize_t stretch = min(share * n_folds, <Py_ssize_t>MOST_STRETCH_ROWS)
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t stop, fold
        self.order, self.starts = np.empty(min(stretch, n_rows), np.intp), np.empty(n_folds + 2, np.intp)
        while start < n_rows:
            stop, fold = start, self.folds[start]
            while stop < n_rows and self.folds[stop] == fold:
                stop += 1
            if stop - start >= min(share, n_rows // (2 * n_folds)) + 2:  # a long run needs no copy
                self.add(fold, stretch_of(self.rows, start, stop))
            else:
                stop = min(start + stretch, n_rows)
                with nogil:
                    self.sort(start, stop)
                tasks = [partial(self.add_share, k) for k in range(n_folds)]
                cycles = (stop - start) // n_folds * width * (1.0 + width // PRODUCTS_PER_CYCLE)
                run_all(tasks, cycles, self.n_threads)
            start = stop
        return 0


def summarise(Rows rows not None, folds, int n_folds, bint allow_missing=False, n_threads=None):
    cdef Folding job = Folding.__new__(Folding)
    if len(folds) != rows.layout.n_rows or (len(folds) and not 0 <= folds.min() <= folds.max() < n_folds):
        raise ValueError("each row needs a fold")
    job.rows, job.folds, job.states = rows, folds, [None] * n_folds
    job.allow_missing, job.n_threads = allow_missing, n_threads
    try:
        job.run()
    except BadCell:
        rows.raise_fault(allow_missing)  # the first, by its number among all the rows
        raise
    empty = accumulate.summarise(stretch_of(rows, 0, 0)) if None in job.states else None
    return [state or empty for state in job.states]
