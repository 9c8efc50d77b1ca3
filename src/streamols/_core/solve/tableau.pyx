"""The sweep operator, in double-double.

Goodnight, "A tutorial on the SWEEP operator", The American Statistician 33 (1979). The swept block holds
minus its inverse; the row of any other column holds its coefficients on the swept ones, and what they
leave of its cross products. Sweeping a row needs only the pivot's row, so a trial copies just a few.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from streamols._core.arena cimport new_arena, new_indices, new_pair_matrix, new_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, LANES, staggered, vec, vload, vstore, vsum, vzero
from streamols._core.kernels.rank cimport vadd_noise
from streamols._core.moments.moments cimport Moments
from streamols._core.solve.fit cimport new_fit
from streamols._core.solve.gram cimport cross_products, load_gram


@cython.final
cdef class Tableau:
    """Some rows of the matrix."""

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t width):
        self.arena = new_arena()
        self.n_rows = n_rows
        self.width = width
        self.columns = new_indices(self.arena, n_rows)
        self.swept = new_vector(self.arena, staggered(width))
        self.entries = new_pair_matrix(self.arena, n_rows, staggered(width))

    cdef void restart(self, Tableau source) noexcept:
        """As `source`, with only the response's row."""
        cdef Py_ssize_t k
        for k from 0 <= k < self.width by LANES:
            vstore(&self.swept[k], vload(&source.swept[k]))
        self.n_rows = 0
        self.append(source, RESPONSE, 1)

    cdef void append(self, Tableau source, Py_ssize_t first, Py_ssize_t count) noexcept:
        cdef double[:, :, ::1] ours = self.entries
        cdef double[:, :, ::1] theirs = source.entries
        cdef Py_ssize_t width = self.width
        cdef Py_ssize_t row, last, k
        for row in range(first, first + count):
            last = self.n_rows
            self.columns[last] = source.columns[row]
            for k from 0 <= k < width by LANES:
                vdd.set_entry(ours, last, k, vdd.entry(theirs, row, k))
            self.n_rows += 1

    cdef double term_size(self, Py_ssize_t row, const double[::1] sizes) noexcept:
        """Σ |c[k]| · sizes[k], with c a column's coefficients on the swept ones, and 1 on itself."""
        cdef vec total = vzero()
        cdef vec coefficients
        cdef Py_ssize_t k
        for k from 0 <= k < self.width by LANES:
            coefficients = vload(&self.entries[HI, row, k]) * vload(&self.swept[k])
            total = vadd_noise(total, coefficients, vload(&sizes[k]))
        return sizes[self.columns[row]] + vsum(total)

    cdef int eliminate(self, Py_ssize_t pivot_row, double sign) except -1:
        """Sweep every row but the pivot's own. A sign of -1 undoes a sweep."""
        cdef double[:, :, ::1] entries = self.entries
        cdef Py_ssize_t column = self.columns[pivot_row]
        cdef Py_ssize_t width = self.width
        cdef dd.Pair inverse = dd.divide(dd.of(1.0), dd.entry(entries, pivot_row, column))
        cdef dd.Pair ratio
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            if row != pivot_row and self.columns[row] != DROPPED:
                ratio = dd.multiply(dd.entry(entries, row, column), inverse)
                vdd.add_multiple(entries[:, row], dd.negated(ratio), entries[:, pivot_row], width)
                dd.set_entry(entries, row, column, dd.scaled(ratio, sign))
        self.swept[column] = sign > 0
        return PyErr_CheckSignals()

    cdef int sweep(self, Py_ssize_t pivot_row, double sign) except -1:
        cdef Py_ssize_t column = self.columns[pivot_row]
        cdef double[:, ::1] pivots = self.entries[:, pivot_row]
        cdef dd.Pair inverse = dd.divide(dd.of(1.0), dd.item(pivots, column))
        self.eliminate(pivot_row, sign)
        vdd.multiply_by(pivots, dd.scaled(inverse, sign), self.width)
        dd.set_item(pivots, column, dd.negated(inverse))
        return 0


@cython.final
cdef class Candidates:
    """The whole matrix of a response and some terms, with nothing swept."""

    def __cinit__(self, Moments moments not None, terms, response, bint intercept, double tolerance):
        cdef Fit gram = new_fit(moments, [response] + [j for term in terms for j in term], (), intercept)
        cdef Py_ssize_t width = gram.n_predictors
        cdef Py_ssize_t i, j
        load_gram(gram, cross_products(moments, intercept), tolerance, 0.0)
        self.gram = gram
        self.whole = Tableau(width, width)
        self.n_terms = len(terms)
        self.starts = new_indices(self.whole.arena, self.n_terms + 1)
        self.sizes = new_vector(self.whole.arena, staggered(width))
        self.noise = new_vector(self.whole.arena, staggered(width))
        self.starts[0] = RESPONSE + 1
        for i in range(self.n_terms):
            self.starts[i + 1] = self.starts[i] + len(terms[i])
        for i in range(width):
            self.whole.columns[i] = i
            self.sizes[i], self.noise[i] = gram.sizes[i], gram.factor.noise[i]
            for j in range(width):
                dd.set_entry(self.whole.entries, i, j, dd.entry(gram.factor.lower, max(i, j), min(i, j)))
