"""The best model of each size, by branch and bound.

The idea is that of Furnival and Wilson, "Regressions by leaps and bounds", Technometrics 16 (1974): no
model leaves less than one that contains it. A node has some terms inside, and a list of free ones. Its j-th
branch takes in the j-th of those, and keeps the later ones free. Sweeping the list from its end gives every
branch's bound, and never undoes a sweep, so that aliased columns and rounding do no harm.

The sweeps only rule models out. One that might be the best is solved as any other fit is.
"""

from time import sleep

cimport cython
from libc.math cimport INFINITY

from streamols._core.arena cimport Arena, new_arena, new_index_matrix, new_indices, new_vector
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI
from streamols._core.kernels.rank cimport PERFECT
from streamols._core.solve.fit cimport Fit
from streamols._core.solve.tableau cimport DROPPED, RESPONSE, Candidates, Tableau


cdef extern from *:
    # Residual sums within this share of each other are equal: the order of the rows could swap them.
    const double TIE "1e-11"


cdef enum:
    NODES_PER_TURN = 4096  # then other threads may run


@cython.final
cdef class Node:
    cdef Arena arena
    cdef Tableau rows  # of the response and the free terms, with the terms inside swept
    cdef Py_ssize_t n_free
    cdef Py_ssize_t[::1] free  # an interaction follows its parts
    cdef Py_ssize_t[::1] first_rows  # by term
    cdef double[::1] bounds  # for each branch, the least that its models can leave
    cdef Node below  # reused by every branch

    def __cinit__(self, Py_ssize_t n_terms, Py_ssize_t width):
        self.arena = new_arena()
        self.rows = Tableau(0, width)
        self.free = new_indices(self.arena, n_terms)
        self.first_rows = new_indices(self.arena, n_terms)
        self.bounds = new_vector(self.arena, n_terms)

    cdef int restart(self, Tableau source, Py_ssize_t room) except -1:
        if room > self.rows.columns.shape[0]:
            self.rows = Tableau(room, source.width)
        self.rows.restart(source)
        self.n_free = 0
        return 0


@cython.final
cdef class Search:
    cdef Arena arena
    cdef Candidates candidates
    cdef object solve
    cdef Py_ssize_t n_terms, n_nodes
    cdef Py_ssize_t[::1] widths  # of the terms
    cdef Py_ssize_t[::1] parts, part_starts
    cdef Py_ssize_t[::1] inside  # whether each term is
    cdef Py_ssize_t[::1] marks  # scratch for each term, left at zero
    cdef Node trial
    # By size, the best model so far:
    cdef Py_ssize_t[:, ::1] best  # whether it has each term
    cdef double[::1] tie_low, tie_high  # the residual sums that tie with it

    def __cinit__(self, Candidates candidates, parts, Py_ssize_t max_terms, solve):
        cdef Py_ssize_t n_terms = candidates.n_terms
        cdef Py_ssize_t term, size, k
        self.arena = new_arena()
        self.candidates, self.solve, self.n_terms = candidates, solve, n_terms
        self.widths = new_indices(self.arena, n_terms)
        self.parts = new_indices(self.arena, sum(map(len, parts)))
        self.part_starts = new_indices(self.arena, n_terms + 1)
        self.inside = new_indices(self.arena, n_terms)
        self.marks = new_indices(self.arena, n_terms)
        self.trial = self.new_node()
        self.best = new_index_matrix(self.arena, max_terms + 1, n_terms)
        self.tie_low = new_vector(self.arena, max_terms + 1)
        self.tie_high = new_vector(self.arena, max_terms + 1)
        for term in range(n_terms):
            self.widths[term] = candidates.starts[term + 1] - candidates.starts[term]
            self.part_starts[term + 1] = self.part_starts[term] + len(parts[term])
            for k, part in enumerate(parts[term], self.part_starts[term]):
                if not 0 <= part < term:
                    raise IndexError(f"term {term} cannot have the part {part}")
                self.parts[k] = part
        for size in range(max_terms + 1):
            self.tie_low[size] = self.tie_high[size] = INFINITY

    cdef Node new_node(self):
        return Node(self.n_terms, self.candidates.whole.width)

    cdef Node root(self):
        cdef Node node = self.new_node()
        cdef Py_ssize_t term, j
        cdef dd.Pair square
        node.rows, node.n_free = self.candidates.whole, self.n_terms
        for j in range(RESPONSE + 1, node.rows.width):
            square = dd.entry(node.rows.entries, j, j)
            dd.set_entry(node.rows.entries, j, j, dd.add(square, dd.of(self.ridge(j))))
        for term in range(self.n_terms):
            node.free[term], node.first_rows[term] = term, self.candidates.starts[term]
        return node

    cdef double ridge(self, Py_ssize_t column) noexcept:
        """It keeps pivots above rounding, and adds less to a residual sum than `least_left` takes off."""
        return (PERFECT * self.candidates.sizes[column]) ** 2

    cdef int visit(self, Node node, Py_ssize_t size, Py_ssize_t largest, double bound) except -1:
        """With `size` terms inside, try the models of up to `largest`. None leaves less than `bound`."""
        cdef Py_ssize_t j, term, reach
        self.n_nodes += 1
        if self.n_nodes % NODES_PER_TURN == 0:
            sleep(0)
        if node.below is None:
            node.below = self.new_node()
        for j in range(node.n_free):
            node.bounds[j] = bound
        if largest > size + 1:
            self.arrange(node)
        for j in range(node.n_free):
            term = node.free[j]
            if not self.has_parts(term):
                continue
            self.inside[term] = True
            reach = min(largest, size + node.n_free - j)
            while reach > size and not self.may_win(node, j + 1, size + 1, reach, node.bounds[j]):
                reach -= 1
            if reach > size:
                self.branch(node, j, reach > size + 1)
                if self.may_win(node, j + 1, size + 1, size + 1, self.least_left(node.below.rows)):
                    self.judge(size + 1)
                if node.below.n_free:
                    self.visit(node.below, size + 1, reach, node.bounds[j])
            self.inside[term] = False
        return 0

    cdef int arrange(self, Node node) except -1:
        """Order the free terms, and bound each branch. Weak terms go last, where they keep the bounds
        high."""
        cdef Node trial = self.trial
        cdef Py_ssize_t last, j, term
        trial.restart(node.rows, node.rows.n_rows)
        for j in range(node.n_free):
            self.carry(node, node.free[j], trial)
            self.mark_parts(node.free[j], 1)
        for last in reversed(range(node.n_free)):
            j = self.weakest(trial)
            term = node.free[last] = trial.free[j]
            self.mark_parts(term, -1)
            self.take_in(trial, j)
            node.bounds[last] = max(node.bounds[last], self.least_left(trial.rows))
        return 0

    cdef Py_ssize_t weakest(self, Node node) noexcept:
        """Among the free terms that are not marked as parts. It decides only how soon the search ends."""
        cdef double[:, :, ::1] entries = node.rows.entries
        cdef bint is_perfect = self.least_left(node.rows) <= 0
        cdef double least = INFINITY
        cdef Py_ssize_t found = -1
        cdef double gain, pivot
        cdef Py_ssize_t j, term, row, column
        for j in range(node.n_free):
            term, gain = node.free[j], 0.0
            if self.marks[term]:
                continue
            for row in range(node.first_rows[term], node.first_rows[term] + self.widths[term]):
                column = node.rows.columns[row]
                pivot = entries[HI, row, column]
                gain += entries[HI, RESPONSE, column] ** 2 / pivot if pivot > 0 else 0.0
            if is_perfect:  # all tie, and so the earliest should be tried first
                gain = -term
            if found < 0 or gain < least:
                found, least = j, gain
        return found

    cdef int branch(self, Node node, Py_ssize_t j, bint goes_on) except -1:
        """Set up the node below, with the j-th free term inside."""
        cdef Node below = node.below
        cdef Py_ssize_t term = node.free[j]
        cdef Py_ssize_t k
        below.restart(node.rows, node.rows.n_rows if goes_on else 1 + self.widths[term])
        if goes_on:
            for k in range(j + 1, node.n_free):
                if self.has_parts(node.free[k]):
                    self.carry(node, node.free[k], below)
                    self.marks[node.free[k]] = True
            for k in range(below.n_free):
                self.marks[below.free[k]] = False
        self.carry(node, term, below)
        return self.take_in(below, below.n_free - 1)

    cdef void carry(self, Node source, Py_ssize_t term, Node target) noexcept:
        target.free[target.n_free] = term
        target.n_free += 1
        target.first_rows[term] = target.rows.n_rows
        target.rows.append(source.rows, source.first_rows[term], self.widths[term])

    cdef int take_in(self, Node node, Py_ssize_t j) except -1:
        """Sweep the j-th free term, and drop it. A column that is aliased here may count in a smaller
        model."""
        cdef Tableau rows = node.rows
        cdef Py_ssize_t term = node.free[j]
        cdef Py_ssize_t first = node.first_rows[term]
        cdef Py_ssize_t row
        for row in range(first, first + self.widths[term]):
            if rows.entries[HI, row, rows.columns[row]] > self.ridge(rows.columns[row]):
                rows.eliminate(row, 1.0)
            rows.columns[row] = DROPPED
        node.n_free -= 1
        node.free[j] = node.free[node.n_free]
        return 0

    cdef double least_left(self, Tableau rows) noexcept:
        """The residual sum, less all that rounding may have added."""
        cdef double noise = PERFECT * rows.term_size(RESPONSE, self.candidates.sizes)
        return max(rows.entries[HI, RESPONSE, RESPONSE] - noise * noise, 0.0)

    cdef bint has_parts(self, Py_ssize_t term) noexcept:
        """Whether each is inside, or marked."""
        cdef Py_ssize_t k
        for k in range(self.part_starts[term], self.part_starts[term + 1]):
            if not (self.inside[self.parts[k]] or self.marks[self.parts[k]]):
                return False
        return True

    cdef void mark_parts(self, Py_ssize_t term, Py_ssize_t change) noexcept:
        cdef Py_ssize_t k
        for k in range(self.part_starts[term], self.part_starts[term + 1]):
            self.marks[self.parts[k]] += change

    cdef bint may_win(
        self, Node node, Py_ssize_t first, Py_ssize_t size, Py_ssize_t goal, double bound
    ) noexcept:
        """Whether the `size` terms inside, with free ones from `first` on, may be the best model of
        `goal`."""
        cdef bint is_earlier
        cdef Py_ssize_t j
        if not self.tie_low[goal] <= bound <= self.tie_high[goal]:
            return bound < self.tie_low[goal]
        for j in range(first, node.n_free):
            self.marks[node.free[j]] = True
        is_earlier = self.is_earlier(goal, goal - size)
        for j in range(first, node.n_free):
            self.marks[node.free[j]] = False
        return is_earlier

    cdef bint is_earlier(self, Py_ssize_t size, Py_ssize_t n_marked) noexcept:
        """Whether the terms inside, with the first so many marked ones, sort before the best of this size."""
        cdef bint has
        cdef Py_ssize_t term
        for term in range(self.n_terms):
            has = self.inside[term]
            if self.marks[term] and n_marked:
                has, n_marked = True, n_marked - 1
            if has != self.best[size, term]:
                return has
        return False

    cdef int judge(self, Py_ssize_t size) except -1:
        """Solve the model of the terms inside, and keep it if it is the best so far."""
        cdef Py_ssize_t term
        cdef Fit fit = self.solve([term for term in range(self.n_terms) if self.inside[term]])
        cdef double scale = self.candidates.gram.scales[RESPONSE]
        cdef double left = (fit.unexplained[0] / scale) ** 2
        cdef double slack = TIE * left + 3 * (PERFECT * (fit.term_sizes[0] / scale)) ** 2
        if left < self.tie_low[size] or (left <= self.tie_high[size] and self.is_earlier(size, 0)):
            self.tie_low[size] = left - slack
            self.tie_high[size] = min(self.tie_high[size], left + slack)
            for term in range(self.n_terms):
                self.best[size, term] = self.inside[term]
        return 0

    cdef list best_of(self, Py_ssize_t size):
        return [term for term in range(self.n_terms) if self.best[size, term]]


def best_subsets(Candidates candidates not None, parts, Py_ssize_t max_terms, solve):
    cdef Search search = Search(candidates, parts, max_terms, solve)
    cdef Py_ssize_t size
    search.visit(search.root(), 0, max_terms, 0.0)
    return [search.best_of(size) for size in range(1, max_terms + 1)]
