"""A preconditioner for S: as much of its sparse Cholesky factor as is cheap.

Nodes are eliminated, those of fewest neighbours first, which solves chains and trees exactly. A node that
comes to have too many is left in the core, where only its diagonal counts: what is so well connected
converges fast.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from streamols._core.arithmetic cimport qdd
from streamols._core.arithmetic.qdd cimport quad
from streamols._core.levels.cells cimport Cells, cell_weight
from streamols._core.levels.schur cimport Schur

import numpy as np


cdef enum:
    LIVE, IN_CORE, ELIMINATED


cdef enum:
    MAX_ENTRIES = 1 << 26  # 800 MB, if they are ever written
    PIVOTS_PER_TURN = 256  # between looks for Ctrl-C
    NOWHERE = -1
    MANY_TIMES = 16


cdef extern from *:
    # A pivot below this share of its diagonal is that of a redundant level, and is tied to zero.
    const double REDUNDANT "1e-10"
    # What a node leaves of a pattern's weight is added up below this share, since 1 − its own may round to 0.
    const double CANCELLED "1e-4"


@cython.final
cdef class Members:
    """For each node, the patterns that it is in, and its weight in each."""

    cdef int64_t[::1] starts
    cdef int32_t[::1] patterns
    cdef double[::1] weights, pattern_weights

    def __cinit__(self, Schur schur, const Py_ssize_t[::1] columns):
        self.starts = starts = np.zeros(schur.n_nodes + 3, np.int64)
        self.pattern_weights = np.zeros(schur.patterns.starts.shape[0])
        self.visit(schur, columns, False)
        np.cumsum(starts, out=starts)
        self.patterns = np.empty(self.starts[schur.n_nodes + 2], np.int32)
        self.weights = np.zeros(self.patterns.shape[0])
        self.visit(schur, columns, True)

    cdef int visit(self, Schur schur, const Py_ssize_t[::1] columns, bint fills) except -1:
        """Count into the place after a node's end; or fill, and move that place from its start to its end."""
        cdef Cells cells = schur.patterns
        cdef int32_t[::1] latest = np.full(schur.n_nodes, NOWHERE, np.int32)
        cdef Py_ssize_t pattern, cell, k, node
        cdef double weight, total
        with nogil:
            for pattern in range(cells.starts.shape[0] - 1):
                total = 0.0
                for cell in range(cells.starts[pattern], cells.starts[pattern + 1]):
                    weight = cell_weight(cells, cell).hi
                    total += weight
                    for k in range(columns.shape[0]):
                        node = schur.firsts[columns[k]] + cells.table[cell, columns[k]]
                        if node == schur.n_nodes:
                            continue
                        self.starts[node + 2 - fills] += latest[node] != pattern
                        latest[node] = <int32_t>pattern
                        if fills:
                            self.patterns[self.starts[node + 1] - 1] = <int32_t>pattern
                            self.weights[self.starts[node + 1] - 1] += weight
                self.pattern_weights[pattern] = total
        return 0


@cython.final
cdef class Preconditioner:
    cdef double[::1] inverses  # of the pivots, and of the core's diagonal
    cdef int32_t[::1] order  # of elimination
    cdef Py_ssize_t n_eliminated
    # Each node's row of S, without the diagonal. That of an eliminated node is its column of the factor.
    cdef int64_t[::1] starts
    cdef int32_t[::1] lengths, neighbours
    cdef double[::1] values

    def __cinit__(self, diagonal):
        self.inverses = np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)

    def apply(self, residual):
        solution = residual.copy()
        cdef double[:, ::1] z = solution
        cdef quad value
        cdef Py_ssize_t step, node, entry
        with nogil:
            for step in range(self.n_eliminated):
                node = self.order[step]
                value = qdd.read(&z[node, 0]) * qdd.constant(self.inverses[node])
                for entry in range(self.starts[node], self.starts[node] + self.lengths[node]):
                    qdd.write(
                        &z[self.neighbours[entry], 0],
                        qdd.read(&z[self.neighbours[entry], 0]) - qdd.constant(self.values[entry]) * value,
                    )
            for node in range(z.shape[0]):
                qdd.write(&z[node, 0], qdd.read(&z[node, 0]) * qdd.constant(self.inverses[node]))
            for step in reversed(range(self.n_eliminated)):
                node, value = self.order[step], qdd.constant(0.0)
                for entry in range(self.starts[node], self.starts[node] + self.lengths[node]):
                    value = value + qdd.constant(self.values[entry]) * qdd.read(&z[self.neighbours[entry], 0])
                qdd.write(&z[node, 0], qdd.read(&z[node, 0]) - value * qdd.constant(self.inverses[node]))
        return solution


@cython.final
cdef class Elimination:
    cdef Preconditioner out
    cdef Py_ssize_t limit  # of a live node's neighbours
    cdef Py_ssize_t n_entries
    cdef double[::1] diagonal, pivots
    cdef int32_t[::1] states, capacities
    cdef int32_t[::1] places  # of a node in the row at hand
    cdef int32_t[::1] row_nodes
    cdef double[::1] row_values
    cdef int32_t[::1] heads, after, before  # a list of the live nodes for each length of row

    def __cinit__(self, node_weights, Py_ssize_t limit):
        cdef Preconditioner out = Preconditioner(node_weights)
        cdef Py_ssize_t n_nodes = len(node_weights)
        self.out, self.limit = out, limit
        out.neighbours = np.empty(min(4 * n_nodes * limit, <Py_ssize_t>MAX_ENTRIES), np.int32)
        out.values, out.starts = np.empty(out.neighbours.shape[0]), np.zeros(n_nodes, np.int64)
        out.order, out.lengths, self.states, self.capacities = np.zeros((4, n_nodes), np.int32)
        self.places, self.after, self.before = np.full((3, n_nodes), NOWHERE, np.int32)
        self.diagonal, self.pivots = np.zeros((2, n_nodes))
        self.heads = np.full(limit + 1, NOWHERE, np.int32)
        self.row_nodes, self.row_values = np.empty(2 * limit + 1, np.int32), np.empty(2 * limit + 1)

    cdef inline Py_ssize_t add(self, Py_ssize_t length, Py_ssize_t node, double value) noexcept nogil:
        """To the row at hand. Returns its new length."""
        if self.places[node] != NOWHERE:
            self.row_values[self.places[node]] += value
            return length
        self.places[node] = <int32_t>length
        self.row_nodes[length], self.row_values[length] = <int32_t>node, value
        return length + 1

    cdef void keep_row(self, Py_ssize_t node, Py_ssize_t length) noexcept nogil:
        """Store the row at hand as a node's, and list that node; or leave it to the core."""
        cdef Py_ssize_t k
        for k in range(length):
            self.places[self.row_nodes[k]] = NOWHERE
        if length > self.limit or self.n_entries + 2 * length > self.out.values.shape[0]:
            self.states[node] = IN_CORE
            return
        if length > self.capacities[node]:
            self.out.starts[node] = self.n_entries
            self.capacities[node] = <int32_t>min(2 * length, self.limit)
            self.n_entries += self.capacities[node]
        for k in range(length):
            self.out.neighbours[self.out.starts[node] + k] = self.row_nodes[k]
            self.out.values[self.out.starts[node] + k] = self.row_values[k]
        self.out.lengths[node] = <int32_t>length
        self.before[node], self.after[node] = NOWHERE, self.heads[length]
        if self.heads[length] != NOWHERE:
            self.before[self.heads[length]] = <int32_t>node
        self.heads[length] = <int32_t>node

    cdef void unlist(self, Py_ssize_t node) noexcept nogil:
        if self.before[node] == NOWHERE:
            self.heads[self.out.lengths[node]] = self.after[node]
        else:
            self.after[self.before[node]] = self.after[node]
        if self.after[node] != NOWHERE:
            self.before[self.after[node]] = self.before[node]

    cdef void form_row(
        self, Schur schur, Members members, const Py_ssize_t[::1] columns, Py_ssize_t own, Py_ssize_t node
    ) noexcept nogil:
        """`own` is the node's column."""
        cdef Py_ssize_t length = 0
        cdef Py_ssize_t member, pattern, cell, k, other
        cdef double share, rest, value
        for member in range(members.starts[node], members.starts[node + 1]):
            pattern = members.patterns[member]
            share = members.weights[member] / members.pattern_weights[pattern]
            rest = 1.0 - share
            if rest < CANCELLED:
                rest = 0.0
                for cell in range(schur.patterns.starts[pattern], schur.patterns.starts[pattern + 1]):
                    if schur.firsts[own] + schur.patterns.table[cell, own] != node:
                        rest += cell_weight(schur.patterns, cell).hi / members.pattern_weights[pattern]
            self.diagonal[node] += members.weights[member] * rest
            if rest == 0.0:
                continue
            for cell in range(schur.patterns.starts[pattern], schur.patterns.starts[pattern + 1]):
                if length > self.limit:
                    break
                value = rest if schur.firsts[own] + schur.patterns.table[cell, own] == node else -share
                value *= cell_weight(schur.patterns, cell).hi
                for k in range(columns.shape[0]):
                    other = schur.firsts[columns[k]] + schur.patterns.table[cell, columns[k]]
                    if other != node and other != schur.n_nodes and length <= self.limit:
                        length = self.add(length, other, value)
        self.pivots[node] = self.diagonal[node]
        self.keep_row(node, length)

    cdef bint settle(self, Py_ssize_t node) noexcept nogil:
        """Invert a node's pivot. False if it is redundant."""
        cdef bint counts = self.pivots[node] > REDUNDANT * self.diagonal[node]
        self.out.inverses[node] = 0.0
        if self.diagonal[node] > 0.0:
            self.out.inverses[node] = 1.0 / (self.pivots[node] if counts else self.diagonal[node])
        return counts and self.diagonal[node] > 0.0

    cdef Py_ssize_t add_row(
        self, Py_ssize_t length, Py_ssize_t node, double multiple, Py_ssize_t but
    ) noexcept nogil:
        cdef Py_ssize_t entry, other
        for entry in range(self.out.starts[node], self.out.starts[node] + self.out.lengths[node]):
            other = self.out.neighbours[entry]
            if other != but and self.states[other] != ELIMINATED:
                length = self.add(length, other, multiple * self.out.values[entry])
        return length

    cdef void eliminate(self, Py_ssize_t pivot) noexcept nogil:
        cdef Py_ssize_t entry, node
        cdef double ratio
        self.unlist(pivot)
        self.states[pivot] = ELIMINATED
        if not self.settle(pivot):
            return
        self.out.order[self.out.n_eliminated] = <int32_t>pivot
        self.out.n_eliminated += 1
        for entry in range(self.out.starts[pivot], self.out.starts[pivot] + self.out.lengths[pivot]):
            node = self.out.neighbours[entry]
            if self.states[node] == ELIMINATED:
                self.out.values[entry] = 0.0
            ratio = self.out.values[entry] * self.out.inverses[pivot]
            self.pivots[node] -= ratio * self.out.values[entry]
            if self.states[node] == LIVE:
                self.unlist(node)
                self.keep_row(node, self.add_row(self.add_row(0, node, 1.0, node), pivot, -ratio, node))

    cdef bint eliminate_some(self) noexcept nogil:
        """Are there live nodes left?"""
        cdef Py_ssize_t length, _
        for _ in range(PIVOTS_PER_TURN):
            length = 0
            while self.heads[length] == NOWHERE:
                if length == self.limit:
                    return False
                length += 1
            self.eliminate(self.heads[length])
        return True


def eliminate(Schur schur not None, node_weights, Py_ssize_t limit, Py_ssize_t few_levels):
    sizes = np.diff(schur.firsts)
    cdef const Py_ssize_t[::1] columns = np.flatnonzero(sizes > min(few_levels, sizes.max() // MANY_TIMES))
    cdef Elimination job = Elimination(node_weights, limit)
    cdef Members members = Members(schur, columns)
    cdef bint goes_on = True
    cdef Py_ssize_t k, node
    with nogil:
        for k in range(columns.shape[0]):
            for node in range(schur.firsts[columns[k]], schur.firsts[columns[k] + 1]):
                job.form_row(schur, members, columns, columns[k], node)
    members = None
    while goes_on:
        with nogil:
            goes_on = job.eliminate_some()
        PyErr_CheckSignals()
    for node in range(schur.n_nodes):
        if job.states[node] == IN_CORE:
            job.settle(node)
    return job.out
