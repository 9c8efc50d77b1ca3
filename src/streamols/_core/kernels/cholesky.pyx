"""Left-looking Cholesky, a panel of columns at a time. The contract is in cholesky.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport intptr_t
from libc.string cimport memset

from streamols._core.arena cimport new_arena, open_indices, open_pair_matrix, open_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, LANES, LO, PADDING, staggered
from streamols._core.kernels.rank cimport add_noise, is_aliased
from streamols._core.kernels.tiles cimport HELD, Operands, exact_strip, fast_strip
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead


cdef enum:
    GROUP = 24  # rows whose products with a panel are taken together; a multiple of PADDING
    RELEASES_GIL_FROM = 512  # pivots


cdef Cholesky new_cholesky(Py_ssize_t n_pivots, Py_ssize_t n_rows, bint exact, bint inverts):
    cdef Cholesky factor = Cholesky.__new__(Cholesky)
    cdef Arena arena = new_arena()
    cdef Py_ssize_t height = staggered(n_rows + (n_pivots if inverts else 0) + PADDING)
    factor.arena = arena
    factor.n_pivots = n_pivots
    factor.n_rows = n_rows
    factor.stride = staggered(n_pivots)
    factor.exact = exact
    factor.inverts = inverts
    open_pair_matrix(factor.stacked, arena, height, factor.stride)
    factor.lower = factor.stacked[:, :n_rows]
    factor.inverse = factor.stacked[:, n_rows:]
    open_vector(factor.floors, arena, n_pivots)
    open_vector(factor.noise, arena, n_pivots)
    open_vector(factor.pivots, arena, n_pivots)
    open_indices(factor.aliased, arena, n_pivots)
    open_vector(factor.squares, arena, height)
    factor.inverse_squares = factor.squares[n_rows:]
    open_vector(factor.norms, arena, height)
    open_pair_matrix(factor.panel, arena, PADDING, height)
    return factor


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Cholesky:
    cdef void load_group(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_row, Py_ssize_t stop_row
    ) noexcept nogil:
        """Copy some rows' columns `start` to `stop` into the panel, less what earlier columns account for."""
        cdef double[GROUP][PADDING] dots_hi, dots_lo
        cdef intptr_t nowhere
        cdef Lookahead idle = idle_lookahead(&nowhere)
        # A row of L⁻ᵀ is zero before its diagonal.
        cdef Py_ssize_t skip = min(max(first_row - self.n_rows, 0) // PADDING * PADDING, start)
        cdef Operands rows = Operands(
            &self.stacked[HI, 0, skip], &self.stacked[LO, 0, skip], &self.norms[0], self.stride, start - skip
        )
        cdef dd.Pair value, known
        cdef Py_ssize_t row, j, held
        memset(dots_hi, 0, (stop_row - first_row) * sizeof(dots_hi[0]))
        memset(dots_lo, 0, (stop_row - first_row) * sizeof(dots_lo[0]))
        if start:
            for held from start <= held < stop by HELD:
                j = held - start
                if self.exact:
                    exact_strip(
                        &rows, held, first_row, stop_row, &dots_hi[0][j], &dots_lo[0][j], PADDING, &idle
                    )
                else:
                    fast_strip(
                        &self.stacked[HI, held, skip], &rows, first_row, stop_row, &dots_hi[0][j], PADDING,
                        &idle,
                    )
        for row in range(first_row, stop_row):
            for j in range(stop - start):
                known = dd.pair(dots_hi[row - first_row][j], dots_lo[row - first_row][j])
                if not self.exact:
                    value = dd.of(self.stacked[HI, row, start + j] - known.hi)
                else:
                    value = dd.entry(self.stacked, row, start + j)
                    if start:
                        value = dd.subtract(value, known)
                dd.set_entry(self.panel, j, row, value)

    cdef void eliminate(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t j, Py_ssize_t stop_row
    ) noexcept nogil:
        """Finish column j of the panel and take it out of the later ones."""
        cdef Py_ssize_t own = j - start
        cdef double noise = 0.0
        cdef vdd.Pair multiplier
        cdef Py_ssize_t later, row, k
        self.pivots[j] = self.panel[HI, own, j]
        if self.inverts:
            for k in range(j + 1):
                noise = add_noise(noise, self.panel[HI, own, self.n_rows + k], self.noise[k])
        self.aliased[j] = is_aliased(self.pivots[j], noise, self.floors[j])
        if self.aliased[j]:
            for row in range(j, self.n_rows):
                dd.set_entry(self.panel, own, row, dd.of(0.0))
            return
        multiplier = vdd.splat(dd.divide(dd.of(1.0), dd.square_root(dd.entry(self.panel, own, j))))
        for row in range(j // LANES * LANES, j):
            dd.set_entry(self.panel, own, row, dd.of(0.0))
        for row from j // LANES * LANES <= row < stop_row by LANES:
            vdd.set_entry(self.panel, own, row, vdd.multiply(vdd.entry(self.panel, own, row), multiplier))
        for row in range(j, stop_row):
            self.squares[row] += self.panel[HI, own, row] * self.panel[HI, own, row]
        for later in range(j + 1, stop):
            multiplier = vdd.splat(dd.negated(dd.entry(self.panel, own, later)))
            for row from later // LANES * LANES <= row < stop_row by LANES:
                vdd.set_entry(self.panel, later - start, row, vdd.add_product(
                    vdd.entry(self.panel, later - start, row), multiplier, vdd.entry(self.panel, own, row)
                ))

    cdef void factor_panel(self, Py_ssize_t start) noexcept nogil:
        """Finish the PADDING columns from `start` on, given all earlier ones."""
        cdef Py_ssize_t stop = min(start + PADDING, self.n_pivots)
        cdef Py_ssize_t stop_row = self.n_rows + (stop if self.inverts else 0)
        cdef Py_ssize_t j, row
        if self.inverts:
            for j in range(start, stop):
                self.inverse[HI, j, j] = 1.0
        for row from start <= row < stop_row by GROUP:
            self.load_group(start, stop, row, min(row + GROUP, stop_row))
        for j in range(start, stop):
            self.eliminate(start, stop, j, stop_row)
        for row in range(start, stop_row):
            for j in range(start, min(stop, row + 1)):
                self.stacked[HI, row, j] = self.panel[HI, j - start, row]
                if self.exact:
                    self.stacked[LO, row, j] = self.panel[LO, j - start, row]
        if self.exact:
            for row in range(start, stop_row):
                self.norms[row] = sqrt(self.squares[row])

    cdef int factorise(self) except -1:
        """Large matrices release the GIL, and answer Ctrl-C between panels."""
        cdef Py_ssize_t start
        for start from 0 <= start < self.n_pivots by PADDING:
            if self.n_pivots < RELEASES_GIL_FROM:
                self.factor_panel(start)
            else:
                with nogil:
                    self.factor_panel(start)
                PyErr_CheckSignals()
        return 0

    cdef Py_ssize_t count_aliased(self) noexcept:
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t j
        for j in range(self.n_pivots):
            count += self.aliased[j]
        return count
