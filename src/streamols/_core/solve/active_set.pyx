"""Updating a Cholesky factor. The contract is in active_set.pxd."""

cimport cython

from streamols._core.arena cimport new_arena, open_indices, open_pair_matrix, open_pair_vector, open_vector
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, PADDING, round_up, specialised, staggered, vload, vmuladd, vsplat,
)
from streamols._core.solve.refinement cimport substitute_roughly


cdef enum:
    ROWS_AT_ONCE = 8  # so that no sum waits for its own last step


cdef ActiveSet new_active_set(const double[:, :, ::1] gram, Py_ssize_t width):
    cdef ActiveSet active = ActiveSet.__new__(ActiveSet)
    cdef Arena arena = new_arena()
    active.arena, active.gram = arena, gram
    cdef Py_ssize_t stride = staggered(width + 1)
    open_vector(active.ridge, arena, width)
    open_indices(active.columns, arena, width)
    open_pair_matrix(active.lower, arena, width, stride)
    open_pair_matrix(active.panel, arena, stride, LANES)
    open_indices(active.staged, arena, LANES)
    open_pair_vector(active.cosines, arena, width)
    open_pair_vector(active.sines, arena, width)
    return active


cdef inline specialised take_out(
    vdd.Pair* total, ActiveSet active, Py_ssize_t i, Py_ssize_t j, bint exact
) noexcept nogil:
    """Subtract L[i, j] times row j of the panel."""
    if exact:
        total[0] = vdd.add_product(
            total[0], vdd.splat(dd.negated(dd.entry(active.lower, i, j))), vdd.entry(active.panel, j, 0)
        )
    else:
        total.hi = vmuladd(vsplat(active.lower[HI, i, j]), -vload(&active.panel[HI, j, 0]), total.hi)


cdef inline specialised eliminate(ActiveSet active, Py_ssize_t first, int n_rows, bint exact) noexcept nogil:
    """Forward substitution with some rows of the factor, in every lane of the panel."""
    cdef vdd.Pair[ROWS_AT_ONCE] rows
    cdef Py_ssize_t j, lane, part
    cdef int k
    for k in range(n_rows):
        j = active.columns[first + k]
        for part in range(1 + exact):
            for lane in range(active.n_staged):
                active.panel[part, first + k, lane] = active.gram[part, active.staged[lane], j]
    for k in range(n_rows):
        rows[k] = vdd.entry(active.panel, first + k, 0)
    for j in range(first):
        for k in range(n_rows):
            take_out(&rows[k], active, first + k, j, exact)
    for k in range(n_rows):
        for j in range(first, first + k):
            take_out(&rows[k], active, first + k, j, exact)
        if exact:
            rows[k] = vdd.divide(rows[k], vdd.splat(dd.entry(active.lower, first + k, first + k)))
        else:
            rows[k].hi = rows[k].hi / vsplat(active.lower[HI, first + k, first + k])
        vdd.set_entry(active.panel, first + k, 0, rows[k])


cdef inline dd.Pair combine(dd.Pair a, dd.Pair x, dd.Pair b, dd.Pair y, bint exact) noexcept nogil:
    return dd.add_product(dd.multiply(a, x), b, y) if exact else dd.of(a.hi * x.hi + b.hi * y.hi)


cdef inline specialised close_gap(ActiveSet active, Py_ssize_t first, bint exact) noexcept nogil:
    """Move the rows after `first` up. Givens rotations clear the entry that each has past its diagonal."""
    cdef double[:, :, ::1] lower = active.lower
    cdef dd.Pair carried, entry, cosine, sine, length
    cdef Py_ssize_t i, j
    for i in range(first, active.size):
        for j in range(first):
            lower[HI, i, j] = lower[HI, i + 1, j]
            if exact:
                lower[LO, i, j] = lower[LO, i + 1, j]
        carried = dd.entry(lower, i + 1, first)
        for j in range(first, i):
            entry = dd.entry(lower, i + 1, j + 1)
            cosine, sine = dd.item(active.cosines, j), dd.item(active.sines, j)
            length = combine(cosine, carried, sine, entry, exact)
            lower[HI, i, j] = length.hi
            if exact:
                lower[LO, i, j] = length.lo
            carried = combine(cosine, entry, dd.negated(sine), carried, exact)
        entry = dd.entry(lower, i + 1, i + 1)
        length = dd.square_root(combine(carried, carried, entry, entry, exact))
        dd.set_item(active.cosines, i, dd.divide(carried, length))
        dd.set_item(active.sines, i, dd.divide(entry, length))
        dd.set_entry(lower, i, i, length)


@cython.final
cdef class ActiveSet:
    cdef void push(self, Py_ssize_t column) noexcept nogil:
        self.columns[self.n_listed] = column
        self.n_listed += 1

    cdef Py_ssize_t next_lane(self) noexcept nogil:
        cdef Py_ssize_t lane
        for lane in range(self.n_staged):
            if self.staged[lane] == self.columns[self.size]:
                return lane
        self.n_staged, self.n_eliminated = min(<Py_ssize_t>LANES, self.n_listed - self.size), 0
        for lane in range(self.n_staged):
            self.staged[lane] = self.columns[self.size + lane]
        return 0

    cdef dd.Pair next_pivot(self) noexcept nogil:
        cdef Py_ssize_t column = self.columns[self.size]
        cdef Py_ssize_t lane = self.next_lane()
        cdef double[:, ::1] row = self.lower[:, self.size]
        cdef Py_ssize_t i
        cdef int count
        while self.n_eliminated < self.size:
            count = ROWS_AT_ONCE if self.size - self.n_eliminated >= ROWS_AT_ONCE else 1
            if self.exact:
                eliminate(self, self.n_eliminated, count, True)
            elif count == 1:
                eliminate(self, self.n_eliminated, 1, False)
            else:
                eliminate(self, self.n_eliminated, ROWS_AT_ONCE, False)
            self.n_eliminated += count
        for i in range(self.size):
            row[HI, i] = self.panel[HI, i, lane]
            if self.exact:
                row[LO, i] = self.panel[LO, i, lane]
        dd.set_item(row, self.size, dd.of(0.0))
        cdef dd.Pair own = dd.add(dd.entry(self.gram, column, column), dd.of(self.ridge[column]))
        return dd.subtract(own, vdd.dot(row, row, self.size))

    cdef void accept(self, dd.Pair pivot) noexcept nogil:
        dd.set_entry(self.lower, self.size, self.size, dd.square_root(pivot))
        self.size += 1

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t i
        self.n_listed -= 1
        for i in range(position, self.n_listed):
            self.columns[i] = self.columns[i + 1]
        if position >= self.size:
            return
        self.size -= 1
        self.n_staged = 0
        if self.exact:
            close_gap(self, position, True)
        else:
            close_gap(self, position, False)

    cdef void restart(self) noexcept nogil:
        self.size = self.n_staged = 0

    cdef void solve(self, double[:, ::1] right, double[:, ::1] out) noexcept nogil:
        cdef dd.Pair value
        cdef Py_ssize_t i
        for i in range(round_up(self.size, PADDING)):
            dd.set_item(out, i, dd.of(0.0))
        if not self.exact:
            substitute_roughly(self.lower[HI, :self.size], right[HI], out[HI])
            return
        for i in range(self.size):
            value = dd.subtract(dd.item(right, i), vdd.dot(self.lower[:, i], out, i))
            dd.set_item(out, i, dd.divide(value, dd.entry(self.lower, i, i)))
        for i in reversed(range(self.size)):
            value = dd.divide(dd.item(out, i), dd.entry(self.lower, i, i))
            vdd.add_multiple(out, dd.negated(value), self.lower[:, i], i)
            dd.set_item(out, i, value)
