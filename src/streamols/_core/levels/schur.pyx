"""Passes over the cells: the products with S that steer a solve, and the exact residual that judges it."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from streamols._core.arithmetic cimport dd, qdd
from streamols._core.arithmetic.qdd cimport QUAD, quad
from streamols._core.arithmetic.simd cimport HI, specialised
from streamols._core.levels.cells cimport COUNT, mixed
from streamols._core.levels.by_level cimport weight_at, weight_of

import numpy as np

from streamols._core.levels.dictionary import Dictionary
from streamols._core.levels.by_level import add_records, new_records
from streamols._core.threads import cut, fold


cdef enum:
    CYCLES_PER_CELL = 10
    CELLS_PER_NODE = 40  # in a segment, which has sums of its own for every node
    LEAST_CELLS_PER_NODE = 4  # for a second segment


cdef list cut_by_cells(ends, Py_ssize_t n_nodes):
    """Bounds among some levels, given where the cells of each end, that share the cells out evenly."""
    n_cells = ends[len(ends) - 1] if len(ends) else 0
    least = min(CELLS_PER_NODE * n_nodes, max(n_cells // 2, LEAST_CELLS_PER_NODE * n_nodes))
    inner = cut(int(n_cells), CYCLES_PER_CELL, max(int(least), 1))
    return [0, *np.searchsorted(ends, inner[1:len(inner) - 1]).tolist(), len(ends)]


cdef void digest_levels(Cells cells, int64_t[::1] out, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Whatever the order of their cells. A chance match would only slow the solve, not spoil it."""
    cdef const int32_t[:, ::1] table = cells.table
    cdef uint64_t total, digest
    cdef Py_ssize_t level, cell, k
    for level in range(start, stop):
        total = 0
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            digest = table[cell, COUNT]
            if cells.weights is not None:
                memcpy(&digest, &cells.weights[cell, HI], sizeof(double))
            for k in range(1, table.shape[1]):
                digest = mixed(digest + 1, <uint64_t>table[cell, k] << 20)
            total += mixed(digest, 1)
        out[level] = <int64_t>total


cdef inline specialised add_product(
    Schur self, Py_ssize_t width, bint weighted, const double[:, ::1] values, double[:, ::1] out,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef const int32_t[:, ::1] table = self.cells.table
    cdef const double[:, ::1] weights = self.cells.weights
    cdef const Py_ssize_t[::1] firsts = self.firsts
    cdef quad total, mean, value, repeats
    cdef double weight, level_weight
    cdef Py_ssize_t pattern, first, last, cell, k, node
    for pattern in range(start, stop):
        first, last = self.cells.starts[self.patterns[pattern]], self.cells.starts[self.patterns[pattern] + 1]
        total, level_weight = qdd.constant(0.0), 0.0
        for cell in range(first, last):
            weight = weights[cell, HI] if weighted else table[cell, COUNT]
            value = qdd.read(&values[firsts[1] + table[cell, 1], 0])
            for k in range(2, width):
                value = value + qdd.read(&values[firsts[k] + table[cell, k], 0])
            total = total + value * qdd.constant(weight)
            level_weight += weight
        mean, repeats = total * qdd.constant(1.0 / level_weight), qdd.constant(self.repeats[pattern])
        for cell in range(first, last):
            value = -mean
            for k in range(1, width):
                value = value + qdd.read(&values[firsts[k] + table[cell, k], 0])
            value = value * (repeats * qdd.constant(weights[cell, HI] if weighted else table[cell, COUNT]))
            for k in range(1, width):
                node = firsts[k] + table[cell, k]
                qdd.write(&out[node, 0], qdd.read(&out[node, 0]) + value)


@cython.final
cdef class Fitting:
    """The lead's effects that go with those of the nodes, and each node's sum of the fitted values."""

    cdef Schur schur
    cdef const double[:, ::1] sums, weights, node_effects
    cdef const int64_t[::1] counts
    cdef double[:, ::1] lead_effects

    def segment(self, Py_ssize_t start, Py_ssize_t stop):
        fitted = new_records(self.schur.n_nodes)
        cdef double[:, ::1] out = fitted
        cdef Py_ssize_t width = self.schur.firsts.shape[0]
        with nogil:
            if self.node_effects is None:
                add_fitted(self, width, False, out, start, stop)
            elif width == 3:
                add_fitted(self, 3, True, out, start, stop)
            else:
                add_fitted(self, width, True, out, start, stop)
        return fitted


cdef inline specialised add_fitted(
    Fitting job, Py_ssize_t width, bint has_effects, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const int64_t[::1] starts = job.schur.cells.starts
    cdef const int32_t[:, ::1] table = job.schur.cells.table
    cdef const double[:, ::1] weights = job.schur.cells.weights
    cdef const Py_ssize_t[::1] firsts = job.schur.firsts
    cdef const double[:, ::1] effects = job.node_effects
    cdef bint weighted = weights is not None
    cdef qdd.Pair total, value, own
    cdef Py_ssize_t level, cell, k
    for level in range(start, stop):
        if starts[level] == starts[level + 1]:
            continue
        total = qdd.negated(qdd.record(job.sums, level))
        if has_effects:
            for cell in range(starts[level], starts[level + 1]):
                value = qdd.record(effects, firsts[1] + table[cell, 1])
                for k in range(2, width):
                    value = qdd.add_loosely(value, qdd.record(effects, firsts[k] + table[cell, k]))
                if weighted or table[cell, COUNT] != 1:
                    value = qdd.loose_product(
                        value, qdd.splat(weight_at(weights, cell) if weighted else dd.of(table[cell, COUNT]))
                    )
                total = qdd.add(total, value)
        own = qdd.divide(qdd.negated(total), qdd.splat(weight_of(job.counts, job.weights, level)))
        qdd.set_record(job.lead_effects, level, own)
        for cell in range(starts[level], starts[level + 1]):
            value = own
            if has_effects:
                for k in range(1, width):
                    value = qdd.add_loosely(value, qdd.record(effects, firsts[k] + table[cell, k]))
            if weighted or table[cell, COUNT] != 1:
                value = qdd.loose_product(
                    value, qdd.splat(weight_at(weights, cell) if weighted else dd.of(table[cell, COUNT]))
                )
            for k in range(1, width):
                qdd.add_to_record(out, firsts[k] + table[cell, k], value)


def joined_records(total, later):
    add_records(None, later, total)
    return total


@cython.final
cdef class Schur:
    def __cinit__(self, Cells cells not None, n_levels, n_threads):
        others = [count for factor, count in enumerate(n_levels) if factor != cells.lead]
        ends = np.cumsum([0, 0, *others], dtype=np.intp)
        sizes = np.diff(cells.starts)
        self.cells, self.n_threads = cells, n_threads
        self.firsts, self.n_nodes = ends[:len(n_levels)], ends[len(n_levels)]
        self.level_bounds = cut_by_cells(np.asarray(cells.starts[1:]), self.n_nodes)
        digests = np.empty(len(sizes), np.int64)
        fold(lambda start, stop: self._digest(digests, start, stop), min, self.level_bounds, n_threads)
        levels = np.flatnonzero(sizes > 1)  # a single cell adds nothing
        kinds = Dictionary().number(digests[levels], n_threads=n_threads)
        self.repeats = np.bincount(kinds).astype(float)
        patterns = np.empty(self.repeats.shape[0], np.int32)
        patterns[kinds] = levels
        self.patterns = patterns
        self.pattern_bounds = cut_by_cells(sizes[patterns].cumsum(), self.n_nodes)

    def _digest(self, int64_t[::1] out, Py_ssize_t start, Py_ssize_t stop):
        with nogil:
            digest_levels(self.cells, out, start, stop)
        return 0

    def _times(self, const double[:, ::1] values, Py_ssize_t start, Py_ssize_t stop):
        product = np.zeros((self.n_nodes, QUAD))
        cdef double[:, ::1] out = product
        cdef Py_ssize_t width = self.firsts.shape[0]
        with nogil:
            if self.cells.weights is not None or width > 3:
                add_product(self, width, self.cells.weights is not None, values, out, start, stop)
            elif width == 3:
                add_product(self, 3, False, values, out, start, stop)
            else:
                add_product(self, 2, False, values, out, start, stop)
        return product

    def times(self, values):
        return fold(
            lambda start, stop: self._times(values, start, stop), np.ndarray.__iadd__, self.pattern_bounds,
            self.n_threads,
        )

    def fit(self, sums, counts, weights, node_effects, lead_effects):
        cdef Fitting job = Fitting.__new__(Fitting)
        job.schur, job.sums, job.counts, job.weights = self, sums, counts, weights
        job.node_effects, job.lead_effects = node_effects, lead_effects
        return fold(job.segment, joined_records, self.level_bounds, self.n_threads)


def dots(const double[:, ::1] left not None, const double[:, ::1] right not None):
    cdef double[::1] out = np.empty(QUAD)
    cdef quad total = qdd.constant(0.0)
    cdef Py_ssize_t node
    for node in range(left.shape[0]):
        total = total + qdd.read(&left[node, 0]) * qdd.read(&right[node, 0])
    qdd.write(&out[0], total)
    return np.asarray(out)


def add_multiple(double[:, ::1] total not None, const double[::1] multiple, const double[:, ::1] term):
    cdef quad by = qdd.read(&multiple[0])
    cdef Py_ssize_t node
    for node in range(total.shape[0]):
        qdd.write(&total[node, 0], qdd.read(&total[node, 0]) + by * qdd.read(&term[node, 0]))
