"""How many effects the cells of three or more factors leave free, by elimination modulo a prime.

Each cell asks that its levels' effects add up to zero, so one with a single unknown level settles it. Where
none has, a level is set aside as an unknown. The other cells are then equations in those few unknowns.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from streamols._core.arithmetic.simd cimport specialised
from streamols._core.levels.cells cimport mixed

import numpy as np


cdef enum:
    PRIME = 2147483629  # two residues add up within 32 bits


cdef enum:  # what a level has in place of the cell that settled it
    PINNED = -1
    SET_ASIDE = -2
    WAITING = -3
    UNSEEN = -4


cdef inline uint32_t plus(uint32_t a, uint32_t b) noexcept nogil:
    return min(<uint32_t>(a + b), <uint32_t>(a + b - <uint32_t>PRIME))


cdef inline uint32_t times(uint64_t a, uint64_t b) noexcept nogil:
    return <uint32_t>(a * b % <uint64_t>PRIME)


cdef uint32_t inverse(uint32_t base) noexcept nogil:
    """By Fermat's little theorem."""
    cdef uint32_t power = 1
    cdef int bit
    for bit in range(30, -1, -1):
        power = times(times(power, power), base if (PRIME - 2) >> bit & 1 else 1)
    return power


cdef void add_multiple(uint32_t[::1] total, uint32_t multiple, const uint32_t[::1] term) noexcept nogil:
    """The quotient by the prime is guessed to within one, which spares a division for each entry."""
    cdef uint32_t ratio = <uint32_t>((<uint64_t>multiple << 32) // <uint64_t>PRIME)
    cdef uint32_t quotient
    cdef Py_ssize_t j
    for j in range(total.shape[0]):
        quotient = <uint32_t>((<uint64_t>term[j] * ratio) >> 32)
        total[j] = plus(total[j], plus(term[j] * multiple - quotient * <uint32_t>PRIME, 0))


@cython.final
cdef class Echelon:
    """Independent equations. Each has 1 at its pivot, and 0 at the pivots of those before it."""

    cdef uint32_t[:, ::1] rows
    cdef Py_ssize_t[::1] pivots
    cdef Py_ssize_t rank
    cdef uint64_t seed

    def __cinit__(self, Py_ssize_t n_unknowns):
        self.rows, self.pivots = np.zeros((n_unknowns, n_unknowns), np.uint32), np.empty(n_unknowns, np.intp)

    cdef bint add(self, uint32_t[::1] equation) noexcept nogil:
        """False if it follows from the others. It is overwritten."""
        cdef Py_ssize_t i, j
        for i in range(self.rank):
            if equation[self.pivots[i]]:
                add_multiple(equation, PRIME - equation[self.pivots[i]], self.rows[i])
        for j in range(equation.shape[0]):
            if equation[j]:
                add_multiple(self.rows[self.rank], inverse(equation[j]), equation)
                self.pivots[self.rank] = j
                self.rank += 1
                return True
        return False

    cdef void draw_solution(self, uint32_t[:, ::1] values) noexcept nogil:
        cdef uint32_t total
        cdef Py_ssize_t i, j
        for j in range(self.rows.shape[1]):
            self.seed = mixed(self.seed, 1)
            values[j, 0] = (self.seed >> 32) % <uint64_t>PRIME
        for i in range(self.rank - 1, -1, -1):
            total = 0
            for j in range(self.rows.shape[1]):
                total = plus(total, times(self.rows[i, j], values[j, 0]))
            values[self.pivots[i], 0] = plus(values[self.pivots[i], 0], PRIME - total)


@cython.final
cdef class Peeling:
    """It takes one connected set of cells at a time. The levels of all but the last factor are nodes."""

    cdef const int32_t[:, ::1] cells
    cdef const int32_t[::1] firsts, groups
    cdef Py_ssize_t last, n_nodes, n_unsettled
    cdef int64_t[::1] starts
    cdef int32_t[::1] members  # the cells of each level, from its start
    cdef int32_t[::1] sources  # the cell that settled each level
    cdef int32_t[::1] queues, heads, tails  # for each factor, nodes that share a cell with a settled level
    cdef unsigned char[::1] has_pin  # for each group
    # Of the present set:
    cdef int32_t[::1] order  # the levels, as they were settled
    cdef int32_t[::1] places  # each node's row in a table of values
    cdef Py_ssize_t n_settled, n_unknowns, n_known, n_pins

    def __cinit__(self, cells, firsts, groups):
        self.cells, self.firsts, self.groups = cells, firsts, groups
        self.last, self.n_nodes, n_levels = cells.shape[1] - 1, len(groups), firsts[cells.shape[1]]
        self.starts, self.members = np.zeros(n_levels + 2, np.int64), np.empty(cells.size, np.int32)
        self.sources, self.order = np.full(n_levels, UNSEEN, np.int32), np.empty(n_levels, np.int32)
        self.queues, self.places = np.empty((2, self.n_nodes), np.int32)
        self.heads, self.tails = firsts.copy(), firsts.copy()
        self.has_pin = np.zeros(self.n_nodes, np.uint8)
        with nogil:
            self.list_members()

    cdef void list_members(self) noexcept nogil:
        cdef Py_ssize_t cell, factor, level
        for cell in range(self.cells.shape[0]):
            for factor in range(self.last + 1):
                self.starts[self.cells[cell, factor] + 2] += 1
        for level in range(1, self.starts.shape[0]):
            self.n_unsettled += self.starts[level] > 0
            self.starts[level] += self.starts[level - 1]
        for cell in range(self.cells.shape[0]):
            for factor in range(self.last + 1):
                level = self.cells[cell, factor]
                self.members[self.starts[level + 1]] = <int32_t>cell
                self.starts[level + 1] += 1

    cdef inline void enqueue(self, Py_ssize_t factor, int32_t node) noexcept nogil:
        self.sources[node] = WAITING
        self.queues[self.tails[factor]] = node
        self.tails[factor] += 1

    cdef inline void settle(self, int32_t level, int32_t source) noexcept nogil:
        self.sources[level] = source
        self.order[self.n_settled] = level
        self.n_settled += 1
        self.n_unsettled -= 1
        if source == SET_ASIDE:
            self.places[level] = <int32_t>self.n_unknowns
            self.n_unknowns += 1
        elif level < self.n_nodes:
            self.n_known += 1
            self.places[level] = <int32_t>-self.n_known

    cdef bint choose(self) noexcept nogil:
        """A waiting node of the coarsest factor that has one. The first of a group may as well be zero."""
        cdef Py_ssize_t factor
        cdef int32_t node
        for factor in range(self.last):
            while self.heads[factor] < self.tails[factor]:
                node = self.queues[self.heads[factor]]
                self.heads[factor] += 1
                if self.sources[node] == WAITING:
                    self.settle(node, SET_ASIDE if self.has_pin[self.groups[node]] else PINNED)
                    self.n_pins += self.sources[node] == PINNED and factor < self.last - 1
                    self.has_pin[self.groups[node]] = True
                    return True
        return False

    cdef void spread(self, Py_ssize_t level) noexcept nogil:
        cdef Py_ssize_t member, factor, n_open
        cdef int32_t cell, other
        cdef int32_t unsettled = 0
        for member in range(self.starts[level], self.starts[level + 1]):
            cell, n_open = self.members[member], 0
            for factor in range(self.last + 1):
                other = self.cells[cell, factor]
                if self.sources[other] <= WAITING:
                    unsettled, n_open = other, n_open + 1
                    if self.sources[other] == UNSEEN and factor < self.last:
                        self.enqueue(factor, other)
            if n_open == 1:
                self.settle(unsettled, cell)

    cdef void peel(self, int32_t seed) noexcept nogil:
        """The set that holds a level of the first factor."""
        cdef Py_ssize_t n_spread = 0
        cdef Py_ssize_t i
        self.n_settled = self.n_unknowns = self.n_known = self.n_pins = 0
        self.enqueue(0, seed)
        while self.n_unsettled and (n_spread < self.n_settled or self.choose()):
            self.spread(self.order[n_spread])
            n_spread += 1
        for i in range(self.n_settled):  # the unknowns get the first rows
            if self.order[i] < self.n_nodes and self.places[self.order[i]] < 0:
                self.places[self.order[i]] = <int32_t>self.n_unknowns - 1 - self.places[self.order[i]]


cdef inline specialised find_gap(
    Peeling job, Py_ssize_t cell, const uint32_t[:, ::1] values, Py_ssize_t width, uint32_t[::1] gap
) noexcept nogil:
    """What a cell lacks of zero. Its last level is minus the nodes of the cell that settled that."""
    cdef Py_ssize_t source = job.sources[job.cells[cell, job.last]]
    cdef Py_ssize_t factor, own, theirs, j
    for j in range(width):
        gap[j] = 0
    for factor in range(job.last):
        own, theirs = job.places[job.cells[cell, factor]], job.places[job.cells[source, factor]]
        for j in range(width):
            gap[j] = plus(plus(gap[j], values[theirs, j]), PRIME - values[own, j])


cdef void evaluate(Peeling job, uint32_t[:, ::1] values, uint32_t[::1] gap) noexcept nogil:
    """From the unknowns' rows, fill in those of the nodes that cells settled."""
    cdef Py_ssize_t i, node, j
    for i in range(job.n_settled):
        node = job.order[i]
        if node < job.n_nodes and job.sources[node] >= 0:
            values[job.places[node], :] = 0
            find_gap(job, job.sources[node], values, values.shape[1], gap)
            for j in range(values.shape[1]):
                values[job.places[node], j] = gap[j]


cdef Py_ssize_t count_equations(Peeling job) except -1:
    """The independent ones. A cell that holds for a random solution of those so far follows from them."""
    cdef Py_ssize_t width = job.n_unknowns
    cdef uint32_t[:, ::1] forms = np.eye(width + job.n_known, width, dtype=np.uint32)
    cdef uint32_t[:, ::1] solution = np.zeros((forms.shape[0], 1), np.uint32)
    cdef uint32_t[::1] gap = np.empty(width, np.uint32)
    cdef Echelon equations = Echelon(width)
    cdef Py_ssize_t i, level, member
    with nogil:
        evaluate(job, forms, gap)
        equations.draw_solution(solution)
        evaluate(job, solution, gap)
        for i in range(job.n_settled):
            level = job.order[i]
            if level < job.n_nodes:
                continue
            for member in range(job.starts[level], job.starts[level + 1]):
                find_gap(job, job.members[member], solution, 1, gap)
                if not gap[0]:
                    continue
                find_gap(job, job.members[member], forms, width, gap)
                if not equations.add(gap):
                    equations.draw_solution(solution)
                    evaluate(job, solution, gap)
                elif equations.rank == width:
                    return width
    return equations.rank


def count_free(cells, firsts, groups, Py_ssize_t max_unknowns, Py_ssize_t max_entries):
    cdef Peeling job = Peeling(cells, firsts, groups)
    cdef Py_ssize_t n_free = 0
    cdef int32_t seed
    for seed in range(job.firsts[1]):
        if job.sources[seed] != UNSEEN or job.starts[seed] == job.starts[seed + 1]:
            continue
        with nogil:
            job.peel(seed)
        if job.n_unknowns > min(max_unknowns, max_entries // (job.n_unknowns + job.n_known)):
            return None
        n_free += job.n_pins + (job.n_unknowns - count_equations(job) if job.n_unknowns else 0)
    return n_free
