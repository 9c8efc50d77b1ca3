"""Terms in and out of a model, each in O(p²) a column: the sweep operator, in double-double.

Goodnight, "A tutorial on the SWEEP operator", The American Statistician 33 (1979). The swept block holds
minus its inverse; the row of any other column holds its coefficients on the swept ones, and what they
leave of its cross products. Sweeping a row needs only the pivot's row, so a trial copies just a few.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysign, sqrt
from libc.string cimport memcpy

from streamols._core.arena cimport Arena, new_arena, new_indices, new_pair_matrix, new_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, LO, staggered
from streamols._core.kernels.rank cimport above_noise, add_noise, is_aliased
from streamols._core.moments.moments cimport Moments
from streamols._core.solve.fit cimport Fit, new_fit
from streamols._core.solve.gram cimport cross_products, load_gram


cdef enum:
    OUT
    SWEPT
    SPARE  # in the model, but dependent on swept columns


cdef enum:
    RESPONSE = 0  # its row and its column


@cython.final
cdef class Tableau:
    """Some rows of the matrix."""

    cdef Arena arena
    cdef Py_ssize_t n_rows, width
    cdef Py_ssize_t[::1] columns  # to which each row belongs
    cdef Py_ssize_t[::1] roles  # of every column
    cdef double[:, :, ::1] entries

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t width):
        self.arena = new_arena()
        self.n_rows = n_rows
        self.width = width
        self.columns = new_indices(self.arena, n_rows)
        self.roles = new_indices(self.arena, width)
        self.entries = new_pair_matrix(self.arena, n_rows, staggered(width))

    cdef double term_size(self, Py_ssize_t row, const double[::1] sizes) noexcept:
        """Σ |c[k]| · sizes[k], with c a column's coefficients on the swept ones, and 1 on itself."""
        cdef double total = sizes[self.columns[row]]
        cdef Py_ssize_t k
        for k in range(self.width):
            if self.roles[k] == SWEPT:
                total = add_noise(total, self.entries[HI, row, k], sizes[k])
        return total

    cdef int sweep(self, Py_ssize_t pivot_row, double sign) except -1:
        """A sign of -1 undoes a sweep."""
        cdef Py_ssize_t column = self.columns[pivot_row]
        cdef double[:, ::1] pivots = self.entries[:, pivot_row]
        cdef dd.Pair inverse = dd.divide(dd.of(1.0), dd.item(pivots, column))
        cdef dd.Pair ratio
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            if row != pivot_row:
                ratio = dd.multiply(dd.entry(self.entries, row, column), inverse)
                vdd.add_multiple(self.entries[:, row], dd.negated(ratio), pivots, self.width)
                dd.set_entry(self.entries, row, column, dd.scaled(ratio, sign))
        vdd.multiply_by(pivots, dd.scaled(inverse, sign), self.width)
        dd.set_item(pivots, column, dd.negated(inverse))
        return PyErr_CheckSignals()


@cython.final
cdef class Sweep:
    cdef Tableau whole  # its arena holds the views below too
    cdef Tableau part  # for trials
    cdef Py_ssize_t[::1] starts  # of each term's columns, and then their end
    cdef double[::1] norms, sizes, floors, noise

    def __cinit__(self, Moments moments not None, terms, response, bint intercept, double tolerance):
        cdef Fit gram = new_fit(moments, [response] + [j for term in terms for j in term], (), intercept)
        cdef Py_ssize_t width = gram.n_predictors
        cdef Py_ssize_t i, j
        load_gram(gram, cross_products(moments, intercept), tolerance, 0.0)
        self.whole = Tableau(width, width)
        self.part = Tableau(0, width)
        self.starts = new_indices(self.whole.arena, len(terms) + 1)
        self.norms = new_vector(self.whole.arena, width)
        self.sizes = new_vector(self.whole.arena, width)
        self.floors = new_vector(self.whole.arena, width)
        self.noise = new_vector(self.whole.arena, width)
        self.starts[0] = RESPONSE + 1
        for i in range(len(terms)):
            self.starts[i + 1] = self.starts[i] + len(terms[i])
        for i in range(width):
            self.whole.columns[i] = i
            self.norms[i], self.sizes[i] = gram.norms[i], gram.sizes[i]
            self.floors[i] = gram.factor.floors[i]
            self.noise[i] = gram.factor.noise[i]
            for j in range(width):
                dd.set_entry(self.whole.entries, i, j, dd.entry(gram.factor.lower, max(i, j), min(i, j)))

    def enter(self, Py_ssize_t term):
        self.check(term)
        self.admit(self.whole, self.starts[term], self.starts[term + 1])

    def remove(self, Py_ssize_t term):
        self.check(term)
        self.withdraw(self.whole, self.starts[term], self.starts[term + 1])

    def trial(self, Py_ssize_t term):
        self.check(term)
        cdef Py_ssize_t first = self.starts[term]
        cdef Py_ssize_t count = self.starts[term + 1] - first
        cdef Tableau part = self.copy_part(first, first + count)
        cdef Py_ssize_t rank = 0
        cdef double total = self.norms[RESPONSE] ** 2
        cdef double own = 0.0
        cdef double without, added
        cdef Py_ssize_t j
        self.withdraw(part, 1, 1 + count)
        without = self.residual(part)
        if count == 1 and self.norms[first]:
            own = max(part.entries[HI, 1, first], 0.0) / self.norms[first] ** 2
        added = self.admit(part, 1, 1 + count)
        for j in range(first, first + count):
            rank += part.roles[j] == SWEPT
        if not without:
            return rank, 0.0, 0.0, own
        added = copysign(sqrt(added / total), part.entries[HI, RESPONSE, first] if count else 1.0)
        return rank, added, sqrt(self.residual(part) / total), own

    @property
    def rank(self):
        cdef Py_ssize_t rank = 0
        cdef Py_ssize_t j
        for j in range(self.whole.width):
            rank += self.whole.roles[j] == SWEPT
        return rank

    cdef int check(self, Py_ssize_t term) except -1:
        if not 0 <= term < self.starts.shape[0] - 1:
            raise IndexError(f"no term {term} among {self.starts.shape[0] - 1}")
        return 0

    cdef Tableau copy_part(self, Py_ssize_t first, Py_ssize_t stop):
        """The rows of the response, of these columns, and of the spare ones that might replace them."""
        cdef Tableau whole = self.whole
        cdef Py_ssize_t row, j, k
        columns = [RESPONSE, *range(first, stop)]
        if first < stop and whole.roles[first] != OUT:
            columns += [j for j in range(whole.width) if whole.roles[j] == SPARE and not first <= j < stop]
        if len(columns) > self.part.columns.shape[0]:
            self.part = Tableau(len(columns), whole.width)
        cdef Tableau part = self.part
        part.n_rows = len(columns)
        memcpy(&part.roles[0], &whole.roles[0], whole.width * sizeof(Py_ssize_t))
        for row, j in enumerate(columns):
            part.columns[row] = j
            for k in (HI, LO):
                memcpy(&part.entries[k, row, 0], &whole.entries[k, j, 0], whole.width * sizeof(double))
        return part

    cdef double residual(self, Tableau rows) noexcept:
        return above_noise(rows.entries[HI, RESPONSE, RESPONSE], rows.term_size(RESPONSE, self.sizes))

    cdef double admit(self, Tableau rows, Py_ssize_t first, Py_ssize_t stop) except -1:
        """Put some rows' columns in the model, under the rank rule. Returns what they explain."""
        cdef double added = 0.0
        cdef double pivot
        cdef Py_ssize_t row, j
        for row in range(first, stop):
            j = rows.columns[row]
            pivot = rows.entries[HI, row, j]
            if rows.roles[j] == SWEPT:
                continue
            rows.roles[j] = SPARE
            if not is_aliased(pivot, rows.term_size(row, self.noise), self.floors[j]):
                added += rows.entries[HI, RESPONSE, j] ** 2 / pivot
                rows.sweep(row, 1.0)
                rows.roles[j] = SWEPT
        return added

    cdef int withdraw(self, Tableau rows, Py_ssize_t first, Py_ssize_t stop) except -1:
        cdef Py_ssize_t row
        for row in reversed(range(first, stop)):
            if rows.roles[rows.columns[row]] == SWEPT:
                rows.sweep(row, -1.0)
            rows.roles[rows.columns[row]] = OUT
        for row in range(rows.n_rows):
            if rows.roles[rows.columns[row]] == SPARE:
                self.admit(rows, row, row + 1)
        return 0
