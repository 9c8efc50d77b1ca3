"""Passes over the cells: the products with S that steer a solve, and the exact residual that judges it."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from streamols._core.arithmetic cimport dd, qdd
from streamols._core.arithmetic.qdd cimport QUAD, RECORD, quad
from streamols._core.arithmetic.simd cimport HI, fetch_beyond, specialised
from streamols._core.levels.cells cimport COUNT
from streamols._core.levels.by_level cimport weight_at, weight_of

from itertools import pairwise

import numpy as np

from streamols._core.levels.by_level import add_records, new_records
from streamols._core.levels.patterns import patterns_of
from streamols._core.threads import cut, fold


cdef enum:
    CYCLES_PER_CELL = 10
    LOOSE_TERMS = 16
    CELLS_PER_NODE = 40  # in a segment, which has sums of its own for every node
    LEAST_CELLS_PER_NODE = 4  # for a second segment


cdef list cut_by_cells(ends, Py_ssize_t n_nodes):
    """Bounds among some levels, given where the cells of each end, that share the cells out evenly."""
    n_cells = ends[len(ends) - 1] if len(ends) else 0
    least = min(CELLS_PER_NODE * n_nodes, max(n_cells // 2, LEAST_CELLS_PER_NODE * n_nodes))
    inner = cut(int(n_cells), CYCLES_PER_CELL, max(int(least), 1))
    return [0, *sorted({*np.searchsorted(ends, inner[1:len(inner) - 1]).tolist()} - {0}), len(ends)]


cdef inline specialised add_product(
    Cells cells, const int32_t[::1] table, const Py_ssize_t[::1] firsts, Py_ssize_t width, bint weighted,
    double[::1] nodes, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Each node has a record of its value and its product. Flat views give the compiler the strides."""
    cdef const double[:, ::1] weights = cells.weights
    cdef quad total, mean, value
    cdef double weight, level_weight
    cdef Py_ssize_t level, first, last, cell, k, at
    for level in range(start, stop):
        first, last = cells.starts[level], cells.starts[level + 1]
        if last - first < 2:
            continue
        total, level_weight = qdd.constant(0.0), 0.0
        for cell in range(first, last):
            fetch_beyond(&table[width * cell])
            if weighted:
                fetch_beyond(&weights[cell, HI])
            weight = weights[cell, HI] if weighted else table[width * cell + COUNT]
            value = qdd.read(&nodes[RECORD * <Py_ssize_t>table[width * cell + 1]])
            for k in range(2, width):
                value = value + qdd.read(&nodes[RECORD * (firsts[k] + table[width * cell + k])])
            total = total + value * qdd.constant(weight)
            level_weight += weight
        mean = total * qdd.constant(1.0 / level_weight)
        for cell in range(first, last):
            value = qdd.read(&nodes[RECORD * <Py_ssize_t>table[width * cell + 1]]) - mean
            for k in range(2, width):
                value = value + qdd.read(&nodes[RECORD * (firsts[k] + table[width * cell + k])])
            value = value * qdd.constant(weights[cell, HI] if weighted else table[width * cell + COUNT])
            for k in range(1, width):
                at = RECORD * ((firsts[k] if k > 1 else 0) + table[width * cell + k]) + QUAD
                qdd.write(&nodes[at], qdd.read(&nodes[at]) + value)


@cython.final
cdef class Fitting:
    """The lead's effects that go with those of the nodes, and each node's sum of the fitted values."""

    cdef Schur schur
    cdef const double[:, ::1] sums, weights
    cdef const int64_t[::1] counts
    cdef const double[::1] node_effects  # flat, as the table is
    cdef const int32_t[::1] table
    cdef double[:, ::1] lead_effects

    def segment(self, Py_ssize_t start, Py_ssize_t stop):
        fitted = new_records(self.schur.n_nodes)
        cdef double[::1] out = fitted.reshape(-1)
        cdef Py_ssize_t width = self.schur.cells.table.shape[1]
        with nogil:
            if self.node_effects is None and width == 3:
                add_fitted(self, 3, False, out, start, stop)
            elif self.node_effects is None:
                add_fitted(self, width, False, out, start, stop)
            elif width == 2:
                add_fitted(self, 2, True, out, start, stop)
            elif width == 3:
                add_fitted(self, 3, True, out, start, stop)
            else:
                add_fitted(self, width, True, out, start, stop)
        return fitted


cdef inline qdd.Pair flat_record(const double[::1] records, Py_ssize_t node) noexcept nogil:
    return qdd.load(&records[RECORD * node], &records[RECORD * node + QUAD])


cdef inline specialised weigh(
    qdd.Pair* value, const double[:, ::1] weights, bint weighted, Py_ssize_t cell, int32_t count
) noexcept nogil:
    if weighted or count != 1:
        value[0] = qdd.loose_product(
            value[0], qdd.splat(weight_at(weights, cell) if weighted else dd.of(count))
        )


cdef inline specialised add_fitted(
    Fitting job, Py_ssize_t width, bint has_effects, double[::1] out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const int64_t[::1] starts = job.schur.cells.starts
    cdef const int32_t[::1] table = job.table
    cdef const double[:, ::1] weights = job.schur.cells.weights
    cdef const Py_ssize_t[::1] firsts = job.schur.firsts
    cdef const double[::1] effects = job.node_effects
    cdef bint weighted = weights is not None
    cdef qdd.Pair total, value, own
    cdef Py_ssize_t level, cell, k, node
    for level in range(start, stop):
        if starts[level] == starts[level + 1]:
            continue
        fetch_beyond(&job.sums[level, 0])
        fetch_beyond(&job.lead_effects[level, 0])
        total = qdd.negated(qdd.record(job.sums, level))
        if has_effects:
            for cell in range(starts[level], starts[level + 1]):
                value = flat_record(effects, table[width * cell + 1])
                for k in range(2, width):
                    value = qdd.add_loosely(value, flat_record(effects, firsts[k] + table[width * cell + k]))
                weigh(&value, weights, weighted, cell, table[width * cell + COUNT])
                total = qdd.add_loosely(total, value)
                if cell - starts[level] >= LOOSE_TERMS:
                    total = qdd.normalised(total.hi, total.lo)
        total = qdd.negated(qdd.exact_sum(total.hi, total.lo))
        own = qdd.divide(total, qdd.splat(weight_of(job.counts, job.weights, level)))
        qdd.set_record(job.lead_effects, level, own)
        for cell in range(starts[level], starts[level + 1]):
            fetch_beyond(&table[width * cell])
            value = own
            if has_effects:
                for k in range(1, width):
                    value = qdd.add_loosely(value, flat_record(effects, firsts[k] + table[width * cell + k]))
            weigh(&value, weights, weighted, cell, table[width * cell + COUNT])
            for k in range(1, width):
                node = firsts[k] + table[width * cell + k]
                if has_effects:
                    total = qdd.add(flat_record(out, node), value)
                    qdd.store(&out[RECORD * node], &out[RECORD * node + QUAD], total)
                else:
                    qdd.write(&out[RECORD * node], qdd.read(&out[RECORD * node]) + value.hi)


def joined_records(total, later):
    add_records(None, later, total)
    return total


@cython.final
cdef class Schur:
    def __cinit__(self, Cells cells not None, n_levels, n_threads):
        others = [count for factor, count in enumerate(n_levels) if factor != cells.lead]
        self.firsts = firsts = np.cumsum([0, 0, *others], dtype=np.intp)
        self.cells, self.n_threads, self.n_nodes = cells, n_threads, sum(others)
        self.patterns = patterns_of(cells, firsts, n_threads)
        self.level_bounds = cut_by_cells(np.asarray(cells.starts[1:]), self.n_nodes)
        self.pattern_bounds = cut_by_cells(np.asarray(self.patterns.starts[1:]), self.n_nodes)
        self.scratch = {ends: new_records(self.n_nodes + 1) for ends in pairwise(self.pattern_bounds)}

    def _times(self, const double[:, ::1] values, Py_ssize_t start, Py_ssize_t stop):
        records = self.scratch[start, stop]
        cdef double[::1] nodes = records.reshape(-1)
        cdef Cells cells = self.patterns
        cdef const int32_t[::1] table = np.asarray(cells.table).reshape(-1)
        cdef Py_ssize_t width = cells.table.shape[1]
        cdef bint weighted = cells.weights is not None
        cdef Py_ssize_t node
        with nogil:
            for node in range(self.n_nodes):
                qdd.write(&nodes[RECORD * node], qdd.read(&values[node, 0]))
                qdd.write(&nodes[RECORD * node + QUAD], qdd.constant(0.0))
            if width == 2:
                add_product(cells, table, self.firsts, 2, weighted, nodes, start, stop)
            elif width == 3 and not weighted:
                add_product(cells, table, self.firsts, 3, False, nodes, start, stop)
            elif width == 3:
                add_product(cells, table, self.firsts, 3, True, nodes, start, stop)
            else:
                add_product(cells, table, self.firsts, width, weighted, nodes, start, stop)
        return records

    def times(self, values):
        product = fold(
            lambda start, stop: self._times(values, start, stop), np.ndarray.__iadd__, self.pattern_bounds,
            self.n_threads,
        )
        return product[:self.n_nodes, QUAD:].copy()

    def fit(self, sums, counts, weights, node_effects, lead_effects):
        cdef Fitting job = Fitting.__new__(Fitting)
        job.schur, job.sums, job.counts, job.weights = self, sums, counts, weights
        job.node_effects = None if node_effects is None else node_effects.reshape(-1)
        job.table, job.lead_effects = np.asarray(self.cells.table).reshape(-1), lead_effects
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
