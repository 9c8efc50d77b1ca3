"""Terms in and out of a model, each in O(p²) a column: the sweep operator, in double-double.

Goodnight, "A tutorial on the SWEEP operator", The American Statistician 33 (1979). The swept block holds
minus its inverse; the row of any other column holds its coefficients on the swept ones, and what they
leave of its cross products. Sweeping a row needs only the pivot's row, so a trial copies just a few.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysign, sqrt
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport staggered
from streamols._core.solve.fit cimport Fit
from streamols._core.solve.gram cimport (
    above_noise, add_multiple, cross_products, load_gram, open_fit, scale_row,
)
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums


cdef enum:
    OUT
    SWEPT
    SPARE  # in the model, but dependent on swept columns


ctypedef struct Strip:  # some rows of the matrix, the response's first
    Py_ssize_t n_rows
    Py_ssize_t* columns  # to which each row belongs
    char* roles  # of every column
    double* hi
    double* lo


@cython.final
cdef class Sweep:
    cdef Arena arena, trial_arena
    cdef Py_ssize_t width, stride, trial_rows
    cdef Py_ssize_t* starts  # of each term's columns; column 0 is the response
    cdef Py_ssize_t n_terms
    cdef double* norms
    cdef double* floors
    cdef double* noise
    cdef Strip matrix, part

    def __cinit__(self, Moments moments not None, terms, response, bint intercept, double tolerance):
        cdef Fit gram = open_fit(moments, [response] + [j for term in terms for j in term], (), intercept)
        cdef Sums about_zero
        cdef dd.Pair value
        cdef Py_ssize_t i, j
        load_gram(gram, cross_products(moments, intercept, &about_zero, gram.arena), tolerance, 0.0)
        self.arena = Arena.__new__(Arena)
        self.width = gram.n_predictors
        self.stride = staggered(self.width)
        self.n_terms = len(terms)
        self.starts = <Py_ssize_t*>self.arena.zeros(self.n_terms + 1)
        self.starts[0] = 1
        for i in range(self.n_terms):
            self.starts[i + 1] = self.starts[i] + len(terms[i])
        self.norms = self.arena.zeros(3 * self.width)
        self.floors = self.norms + self.width
        self.noise = self.floors + self.width
        self.open_strip(&self.matrix, self.arena, self.width)
        for i in range(self.width):
            self.matrix.columns[i] = i
            self.norms[i] = gram.norms[i]
            self.floors[i] = gram.factor.floors[i]
            self.noise[i] = gram.factor.noise[i]
            for j in range(self.width):
                value = dd.load(gram.factor.hi, gram.factor.lo, max(i, j) * gram.factor.stride + min(i, j))
                dd.store(self.matrix.hi, self.matrix.lo, i * self.stride + j, value)

    def enter(self, Py_ssize_t term):
        self.check(term)
        self.admit(&self.matrix, self.starts[term], self.starts[term + 1])

    def remove(self, Py_ssize_t term):
        self.check(term)
        self.withdraw(&self.matrix, self.starts[term], self.starts[term + 1])

    def trial(self, Py_ssize_t term):
        self.check(term)
        cdef Strip* part = &self.part
        cdef Py_ssize_t first = self.starts[term]
        cdef Py_ssize_t count = self.starts[term + 1] - first
        cdef Py_ssize_t rank = 0
        cdef double total = self.norms[0] ** 2
        cdef double own = 0.0
        cdef double without, added
        cdef Py_ssize_t j
        self.copy_part(first, first + count)
        self.withdraw(part, 1, 1 + count)
        without = self.residual(part)
        if count == 1 and self.norms[first]:
            own = max(part.hi[self.stride + first], 0.0) / self.norms[first] ** 2
        added = self.admit(part, 1, 1 + count)
        for j in range(first, first + count):
            rank += part.roles[j] == SWEPT
        if not without:
            return rank, 0.0, 0.0, own
        return rank, copysign(sqrt(added / total), part.hi[first]), sqrt(self.residual(part) / total), own

    @property
    def rank(self):
        return sum([self.matrix.roles[j] == SWEPT for j in range(self.width)])

    cdef void check(self, Py_ssize_t term) except *:
        if not 0 <= term < self.n_terms:
            raise IndexError(f"no term {term} among {self.n_terms}")

    cdef void open_strip(self, Strip* strip, Arena arena, Py_ssize_t n_rows) except *:
        strip.n_rows = n_rows
        strip.columns = <Py_ssize_t*>arena.zeros(n_rows)
        strip.roles = <char*>arena.zeros(self.width)
        strip.hi = arena.zeros(n_rows * self.stride)
        strip.lo = arena.zeros(n_rows * self.stride)

    cdef void copy_part(self, Py_ssize_t first, Py_ssize_t stop) except *:
        """The rows of the response, of these columns, and of the spare ones that might replace them."""
        cdef Strip* part = &self.part
        cdef Py_ssize_t size = self.stride * sizeof(double)
        cdef Py_ssize_t row, j
        columns = [0, *range(first, stop)]
        if first < stop and self.matrix.roles[first] != OUT:
            for j in range(self.width):
                if self.matrix.roles[j] == SPARE and not first <= j < stop:
                    columns.append(j)
        if len(columns) > self.trial_rows:
            self.trial_arena, self.trial_rows = Arena.__new__(Arena), 0
            self.open_strip(part, self.trial_arena, len(columns))
            self.trial_rows = len(columns)
        part.n_rows = len(columns)
        memcpy(part.roles, self.matrix.roles, self.width)
        for row, j in enumerate(columns):
            part.columns[row] = j
            memcpy(part.hi + row * self.stride, self.matrix.hi + j * self.stride, size)
            memcpy(part.lo + row * self.stride, self.matrix.lo + j * self.stride, size)

    cdef double term_size(self, const Strip* strip, Py_ssize_t row, const double* sizes) noexcept:
        """Σ |c[k]| · sizes[k], with c a column's coefficients on the swept ones, and 1 on itself."""
        cdef double total = sizes[strip.columns[row]]
        cdef Py_ssize_t k
        for k in range(self.width):
            if strip.roles[k] == SWEPT:
                total += abs(strip.hi[row * self.stride + k]) * sizes[k]
        return total

    cdef double residual(self, const Strip* strip) noexcept:
        return above_noise(strip.hi[0], self.term_size(strip, 0, self.norms))

    cdef double admit(self, Strip* strip, Py_ssize_t first, Py_ssize_t stop) except -1:
        """Put some rows' columns in the model, under the solver's rank rule. Returns what they explain."""
        cdef double added = 0.0
        cdef double pivot
        cdef Py_ssize_t row, j
        for row in range(first, stop):
            j = strip.columns[row]
            pivot = strip.hi[row * self.stride + j]
            if strip.roles[j] == SWEPT:
                continue
            strip.roles[j] = SPARE
            if pivot > max(self.floors[j], self.term_size(strip, row, self.noise) ** 2):
                added += strip.hi[j] ** 2 / pivot
                self.sweep(strip, row, 1.0)
                strip.roles[j] = SWEPT
        return added

    cdef void withdraw(self, Strip* strip, Py_ssize_t first, Py_ssize_t stop) except *:
        cdef Py_ssize_t row
        for row in reversed(range(first, stop)):
            if strip.roles[strip.columns[row]] == SWEPT:
                self.sweep(strip, row, -1.0)
            strip.roles[strip.columns[row]] = OUT
        for row in range(strip.n_rows):
            if strip.roles[strip.columns[row]] == SPARE:
                self.admit(strip, row, row + 1)

    cdef void sweep(self, Strip* strip, Py_ssize_t pivot_row, double sign) except *:
        """A sign of -1 undoes a sweep."""
        cdef Py_ssize_t column = strip.columns[pivot_row]
        cdef double* hi = strip.hi + pivot_row * self.stride
        cdef double* lo = strip.lo + pivot_row * self.stride
        cdef dd.Pair inverse = dd.divide(dd.of(1.0), dd.load(hi, lo, column))
        cdef dd.Pair ratio
        cdef Py_ssize_t row, at
        for row in range(strip.n_rows):
            at = row * self.stride
            if row != pivot_row:
                ratio = dd.multiply(dd.load(strip.hi, strip.lo, at + column), inverse)
                add_multiple(strip.hi + at, strip.lo + at, dd.negated(ratio), hi, lo, self.width)
                dd.store(strip.hi, strip.lo, at + column, dd.scaled(ratio, sign))
        scale_row(hi, lo, dd.scaled(inverse, sign), self.width)
        dd.store(hi, lo, column, dd.negated(inverse))
        PyErr_CheckSignals()
