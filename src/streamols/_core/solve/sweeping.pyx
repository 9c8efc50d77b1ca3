"""Terms in and out of a model, each in O(p²) a column, under the rank rule."""

cimport cython
from libc.math cimport copysign, sqrt

from streamols._core.arena cimport new_indices
from streamols._core.arithmetic.simd cimport HI
from streamols._core.kernels.rank cimport above_noise, is_aliased
from streamols._core.solve.tableau cimport RESPONSE, Candidates, Tableau


@cython.final
cdef class Sweep:
    cdef Candidates candidates
    cdef Tableau whole  # its arena holds the views below too
    cdef Tableau part  # for trials
    cdef Py_ssize_t[::1] starts
    cdef Py_ssize_t[::1] inside  # whether each column is in the model; if not swept, it is spare

    def __cinit__(self, Candidates candidates not None):
        self.candidates = candidates
        self.whole = candidates.whole
        self.starts = candidates.starts
        self.part = Tableau(0, self.whole.width)
        self.inside = new_indices(self.whole.arena, self.whole.width)

    def enter(self, Py_ssize_t term):
        self.place(term, True)
        self.admit(self.whole, self.starts[term], self.starts[term + 1])

    def remove(self, Py_ssize_t term):
        self.place(term, False)
        self.withdraw(self.whole, self.starts[term], self.starts[term + 1])

    def trial(self, Py_ssize_t term):
        self.check(term)
        cdef Py_ssize_t first = self.starts[term]
        cdef Py_ssize_t count = self.starts[term + 1] - first
        cdef Tableau part = self.copy_part(first, first + count)
        cdef double[::1] norms = self.candidates.gram.norms
        cdef Py_ssize_t rank = 0
        cdef double total = norms[RESPONSE] ** 2
        cdef double own = 0.0
        cdef double without, added
        cdef Py_ssize_t j
        self.withdraw(part, 1, 1 + count)
        without = self.residual(part)
        if count == 1 and norms[first]:
            own = max(part.entries[HI, 1, first], 0.0) / norms[first] ** 2
        added = self.admit(part, 1, 1 + count)
        for j in range(first, first + count):
            rank += part.swept[j] > 0
        if not without:
            return rank, 0.0, 0.0, own
        added = copysign(sqrt(added / total), part.entries[HI, RESPONSE, first] if count else 1.0)
        return rank, added, sqrt(self.residual(part) / total), own

    @property
    def rank(self):
        cdef Py_ssize_t rank = 0
        cdef Py_ssize_t j
        for j in range(self.whole.width):
            rank += self.whole.swept[j] > 0
        return rank

    cdef int check(self, Py_ssize_t term) except -1:
        if not 0 <= term < self.candidates.n_terms:
            raise IndexError(f"no term {term} among {self.candidates.n_terms}")
        return 0

    cdef int place(self, Py_ssize_t term, bint inside) except -1:
        cdef Py_ssize_t j
        self.check(term)
        for j in range(self.starts[term], self.starts[term + 1]):
            self.inside[j] = inside
        return 0

    cdef Tableau copy_part(self, Py_ssize_t first, Py_ssize_t stop):
        """The rows of the response, of these columns, and of the spare ones that might replace them."""
        cdef Tableau whole = self.whole
        cdef Py_ssize_t j
        columns = [*range(first, stop)]
        if first < stop and self.inside[first]:
            columns += [
                j for j in range(whole.width) if self.inside[j] and not (whole.swept[j] or first <= j < stop)
            ]
        if len(columns) >= self.part.columns.shape[0]:
            self.part = Tableau(1 + len(columns), whole.width)
        self.part.restart(whole)
        for j in columns:
            self.part.append(whole, j, 1)
        return self.part

    cdef double residual(self, Tableau rows) noexcept:
        cdef double size = rows.term_size(RESPONSE, self.candidates.sizes)
        return above_noise(rows.entries[HI, RESPONSE, RESPONSE], size)

    cdef double admit(self, Tableau rows, Py_ssize_t first, Py_ssize_t stop) except -1:
        """Sweep those of some rows' columns that the rank rule keeps. Returns what they explain."""
        cdef Candidates candidates = self.candidates
        cdef double added = 0.0
        cdef double pivot
        cdef Py_ssize_t row, j
        for row in range(first, stop):
            j = rows.columns[row]
            pivot = rows.entries[HI, row, j]
            if rows.swept[j]:
                continue
            if not is_aliased(pivot, rows.term_size(row, candidates.noise), candidates.gram.factor.floors[j]):
                added += rows.entries[HI, RESPONSE, j] ** 2 / pivot
                rows.sweep(row, 1.0)
        return added

    cdef int withdraw(self, Tableau rows, Py_ssize_t first, Py_ssize_t stop) except -1:
        cdef Py_ssize_t row
        for row in reversed(range(first, stop)):
            if rows.swept[rows.columns[row]]:
                rows.sweep(row, -1.0)
        for row in range(rows.n_rows):
            if self.inside[rows.columns[row]] and not first <= row < stop:
                self.admit(rows, row, row + 1)
        return 0
