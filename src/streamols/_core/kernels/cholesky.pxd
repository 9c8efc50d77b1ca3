# A Cholesky factorization that passes over dependent columns.
#
# The matrix has a column for each pivot. Its first rows hold the lower triangle of a Gram matrix G and
# become L. Any row v below them becomes L⁻¹v; so rows of the identity, if asked for, become L⁻ᵀ.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport intptr_t
from libc.string cimport memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, PADDING, round_up, staggered
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead
from streamols._core.kernels.tiles cimport HELD, Columns, exact_strip, fast_strip


cdef enum:
    GROUP = 24  # rows whose products with a panel are taken together; a multiple of PADDING


ctypedef struct Cholesky:
    Py_ssize_t n_pivots
    Py_ssize_t n_rows  # before the identity
    Py_ssize_t stride
    bint exact  # double-double products, or float64 ones
    bint inverts
    double* hi
    double* lo
    # Column j is passed over if its pivot is at most floors[j], or at most (Σ |c[k]| · noise[k])²,
    # with c its coefficients on the earlier columns and c[j] = 1. It then holds 0 in L and -c in L⁻ᵀ.
    double* floors
    double* noise
    double* pivots
    char* skipped
    double* squares  # of each row's finished entries
    double* norms
    double* panel_hi  # PADDING columns in progress, each contiguous
    double* panel_lo
    Py_ssize_t panel_stride


cdef inline void open_cholesky(
    Cholesky* factor, Arena arena, Py_ssize_t n_pivots, Py_ssize_t n_rows, bint exact, bint inverts
) except *:
    cdef Py_ssize_t height = staggered(n_rows + (n_pivots if inverts else 0) + PADDING)
    factor.n_pivots = n_pivots
    factor.n_rows = n_rows
    factor.stride = staggered(n_pivots)
    factor.exact = exact
    factor.inverts = inverts
    factor.hi = arena.zeros(height * factor.stride)
    factor.lo = arena.zeros(height * factor.stride)
    factor.floors = arena.zeros((6 + 2 * PADDING) * height)
    factor.noise = factor.floors + height
    factor.pivots = factor.floors + 2 * height
    factor.skipped = <char*>(factor.floors + 3 * height)
    factor.squares = factor.floors + 4 * height
    factor.norms = factor.floors + 5 * height
    factor.panel_hi = factor.floors + 6 * height
    factor.panel_lo = factor.panel_hi + PADDING * height
    factor.panel_stride = height


cdef inline Py_ssize_t inverse_row(const Cholesky* factor, Py_ssize_t k) noexcept nogil:
    """Where row k of L⁻ᵀ starts."""
    return (factor.n_rows + k) * factor.stride


cdef inline void load_group(
    Cholesky* factor, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_row, Py_ssize_t stop_row
) noexcept nogil:
    """Copy some rows' columns `start` to `stop` into the panel, less what earlier columns account for."""
    cdef double[GROUP * PADDING] dots_hi, dots_lo
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    # A row of L⁻ᵀ is zero before its diagonal.
    cdef Py_ssize_t skip = min(max(first_row - factor.n_rows, 0) // PADDING * PADDING, start)
    cdef Columns rows = Columns(factor.hi + skip, factor.lo + skip, factor.norms, factor.stride, start - skip)
    cdef dd.Pair value
    cdef Py_ssize_t row, j, at
    cdef Py_ssize_t held = 0
    memset(dots_hi, 0, (stop_row - first_row) * PADDING * sizeof(double))
    memset(dots_lo, 0, (stop_row - first_row) * PADDING * sizeof(double))
    while start and start + held < stop:
        if factor.exact:
            exact_strip(
                &rows, start + held, first_row, stop_row, &dots_hi[held], &dots_lo[held], PADDING, &idle
            )
        else:
            fast_strip(&rows, start + held, first_row, stop_row, &dots_hi[held], PADDING, &idle)
        held += HELD
    for row in range(first_row, stop_row):
        for j in range(stop - start):
            at = row * factor.stride + start + j
            if not factor.exact:
                value = dd.of(factor.hi[at] - dots_hi[(row - first_row) * PADDING + j])
            else:
                value = dd.load(factor.hi, factor.lo, at)
                if start:
                    value = dd.subtract(value, dd.load(dots_hi, dots_lo, (row - first_row) * PADDING + j))
            dd.store(factor.panel_hi, factor.panel_lo, j * factor.panel_stride + row, value)


cdef inline bint is_dependent(const Cholesky* factor, Py_ssize_t j, const double* column) noexcept nogil:
    cdef double noise = 0.0
    cdef Py_ssize_t k
    if factor.inverts:
        for k in range(j + 1):
            noise += abs(column[factor.n_rows + k]) * factor.noise[k]
    return not column[j] > max(factor.floors[j], noise * noise)


cdef inline void eliminate(
    Cholesky* factor, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t j, Py_ssize_t stop_row
) noexcept nogil:
    """Finish column j of the panel and take it out of the later ones."""
    cdef double* hi = factor.panel_hi + (j - start) * factor.panel_stride
    cdef double* lo = factor.panel_lo + (j - start) * factor.panel_stride
    cdef Py_ssize_t first_vector = j // LANES
    cdef Py_ssize_t stop_vector = (stop_row + LANES - 1) // LANES
    cdef vdd.Pair multiplier
    cdef Py_ssize_t later, k, at
    factor.pivots[j] = hi[j]
    factor.skipped[j] = is_dependent(factor, j, hi)
    if factor.skipped[j]:
        memset(hi + j, 0, (factor.n_rows - j) * sizeof(double))
        memset(lo + j, 0, (factor.n_rows - j) * sizeof(double))
        return
    multiplier = vdd.splat(dd.divide(dd.of(1.0), dd.square_root(dd.load(hi, lo, j))))
    for k in range(first_vector * LANES, j):
        hi[k] = lo[k] = 0.0
    for k in range(first_vector, stop_vector):
        vdd.store(hi, lo, k * LANES, vdd.multiply(vdd.load(hi, lo, k * LANES), multiplier))
    for k in range(j, stop_row):
        factor.squares[k] += hi[k] * hi[k]
    for later in range(j + 1, stop):
        multiplier = vdd.splat(dd.negated(dd.load(hi, lo, later)))
        for k in range(later // LANES, stop_vector):
            at = (later - j) * factor.panel_stride + k * LANES
            vdd.store(hi, lo, at, vdd.add_product(
                vdd.load(hi, lo, at), multiplier, vdd.load(hi, lo, k * LANES)
            ))


cdef inline void factor_panel(Cholesky* factor, Py_ssize_t start) noexcept nogil:
    """Finish the PADDING columns from `start` on, given all earlier ones."""
    cdef Py_ssize_t stop = min(start + PADDING, factor.n_pivots)
    cdef Py_ssize_t stop_row = factor.n_rows + (stop if factor.inverts else 0)
    cdef Py_ssize_t j, at
    cdef Py_ssize_t row = start
    if factor.inverts:
        for j in range(start, stop):
            factor.hi[inverse_row(factor, j) + j] = 1.0
    while row < stop_row:
        load_group(factor, start, stop, row, min(row + GROUP, stop_row))
        row += GROUP
    for j in range(start, stop):
        eliminate(factor, start, stop, j, stop_row)
    for row in range(start, stop_row):
        for j in range(start, min(stop, row + 1)):
            at = (j - start) * factor.panel_stride + row
            factor.hi[row * factor.stride + j] = factor.panel_hi[at]
            if factor.exact:
                factor.lo[row * factor.stride + j] = factor.panel_lo[at]
    if factor.exact:
        for row in range(start, stop_row):
            factor.norms[row] = sqrt(factor.squares[row])


cdef inline void factorise(Cholesky* factor) except *:
    """Large matrices release the GIL, and answer Ctrl-C between panels."""
    cdef Py_ssize_t panel
    for panel in range(round_up(factor.n_pivots, PADDING) // PADDING):
        if factor.n_pivots < 512:
            factor_panel(factor, panel * PADDING)
        else:
            with nogil:
                factor_panel(factor, panel * PADDING)
            PyErr_CheckSignals()
