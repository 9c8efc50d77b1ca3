# Inner products of packed columns, a register tile at a time.
#
# Columns lie `stride` doubles apart and hold `length` values, a multiple of LANES. A strip takes four
# held columns against any number of streamed ones, and adds streamed j · held i to out[j][i].
#
# Contract: a sum of n products errs by about √n · 2⁻⁵³ of the two columns' lengths' product in the fast tile,
# and by about 2⁻¹⁰⁰ of it in the exact one.

from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vadd_sums, vec, vfma, vload, vmuladd, vsplat, vzero,
)
from streamols._core.rows.block cimport Block
from streamols._core.rows.lookahead cimport Lookahead, fetch


cdef enum:
    HELD = 4
    STREAMED = 3  # 4 × 3 sums and their operands fill 16 registers
    EXACT_STREAMED = 1 + (LANES == 8)  # with 32 registers
    PANEL = 96  # streamed columns that stay in the second-level cache together


ctypedef struct Operands:
    const double* hi
    const double* lo  # NULL if all low parts are zero
    const double* norms  # upper bounds on the columns' lengths; only the exact tile reads them
    Py_ssize_t stride
    Py_ssize_t length


ctypedef struct Products:
    double* hi
    double* lo  # only the exact tile writes it
    Py_ssize_t stride


cdef inline Operands operands_of(Block block) noexcept nogil:
    cdef const double* lo = &block.lo[0, 0] if block.has_low else NULL
    return Operands(&block.hi[0, 0], lo, &block.norms[0], block.stride, block.length)


cdef inline specialised fast_tile(
    const double* held, const double* streamed, Py_ssize_t stride, Py_ssize_t length,
    int n_streamed, bint is_diagonal, double* out, Py_ssize_t out_stride, Lookahead* lookahead,
) noexcept nogil:
    cdef vec[HELD][HELD] sums
    cdef vec[HELD] operands
    cdef vec value
    cdef Lookahead ahead = lookahead[0]  # a local copy stays in registers
    cdef int i, j
    cdef Py_ssize_t row = 0
    for j in range(n_streamed):
        for i in range(HELD):
            sums[j][i] = vzero()
    while row < length:
        fetch(&ahead)
        for j in range(n_streamed):
            operands[j] = vload(streamed + j * stride + row)
        for i in range(n_streamed if is_diagonal else HELD):
            value = operands[i] if is_diagonal else vload(held + i * stride + row)
            for j in range(i if is_diagonal else 0, n_streamed):
                sums[j][i] = vmuladd(value, operands[j], sums[j][i])
        row += LANES
    for j in range(n_streamed):
        vadd_sums(out + j * out_stride, sums[j][0], sums[j][1], sums[j][2], sums[j][3])
    lookahead.cursor = ahead.cursor


cdef inline void fast_strip(
    const double* held, const Operands* columns, Py_ssize_t first, Py_ssize_t stop,
    double* out, Py_ssize_t out_stride, Lookahead* ahead,
) noexcept nogil:
    """Float64 sums for streamed columns `first` to `stop`; `out` is the first one's row."""
    cdef Py_ssize_t stride = columns.stride
    cdef Py_ssize_t length = columns.length
    cdef const double* streamed
    cdef int taken
    while first < stop:
        streamed = columns.hi + first * stride
        if stop - first == 1:
            taken = 1
            fast_tile(held, streamed, stride, length, 1, False, out, out_stride, ahead)
        elif stop - first == 2 or stop - first == 4:  # a tile of one would wait on its own latency
            taken = 2
            fast_tile(held, streamed, stride, length, 2, False, out, out_stride, ahead)
        else:
            taken = STREAMED
            fast_tile(held, streamed, stride, length, STREAMED, False, out, out_stride, ahead)
        first += taken
        out += taken * out_stride


cdef inline void fast_corner(
    const Operands* columns, Py_ssize_t held, Py_ssize_t size, double* out, Py_ssize_t out_stride,
    Lookahead* ahead,
) noexcept nogil:
    """The triangle of up to four held columns against themselves."""
    cdef const double* a = columns.hi + held * columns.stride
    if size == 1:
        fast_tile(a, a, columns.stride, columns.length, 1, True, out, out_stride, ahead)
    elif size == 2:
        fast_tile(a, a, columns.stride, columns.length, 2, True, out, out_stride, ahead)
    elif size == 3:
        fast_tile(a, a, columns.stride, columns.length, 3, True, out, out_stride, ahead)
    else:
        fast_tile(a, a, columns.stride, columns.length, 4, True, out, out_stride, ahead)


cdef inline vec offset_for(const Operands* columns, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return vsplat(4.0 * columns.norms[a]) * vsplat(columns.norms[b])


cdef inline specialised exact_tile(
    const Operands* columns, Py_ssize_t held, Py_ssize_t streamed, int n_streamed, bint has_low,
    Products out, Lookahead* lookahead,
) noexcept nogil:
    """Each sum starts at an offset of four times its Cauchy-Schwarz bound. It then never halves or
    doubles in a step, so `before - after` is exact and a second FMA recovers what the first rounded away.
    """
    cdef Py_ssize_t stride = columns.stride
    cdef Py_ssize_t length = columns.length
    cdef const double* hi = columns.hi
    cdef const double* lo = columns.lo
    cdef vec[EXACT_STREAMED][HELD] highs, lows
    cdef vec x, z, after, error
    cdef Lookahead ahead = lookahead[0]
    cdef int i, j
    cdef Py_ssize_t row = 0
    for j in range(n_streamed):
        for i in range(HELD):
            highs[j][i] = offset_for(columns, streamed + j, held + i)
            lows[j][i] = vzero()
    while row < length:
        for j in range(n_streamed):
            fetch(&ahead)
            z = vload(hi + (streamed + j) * stride + row)
            for i in range(HELD):
                x = vload(hi + (held + i) * stride + row)
                after = vfma(x, z, highs[j][i])
                error = vfma(x, z, highs[j][i] - after)
                if has_low:
                    error = vmuladd(x, vload(lo + (streamed + j) * stride + row), error)
                    error = vmuladd(vload(lo + (held + i) * stride + row), z, error)
                lows[j][i] = lows[j][i] + error
                highs[j][i] = after
        row += LANES
    for j in range(n_streamed):
        for i in range(HELD):  # small multiples of one ulp remain: the lanes add up exactly
            highs[j][i] = highs[j][i] - offset_for(columns, streamed + j, held + i)
        vadd_sums(out.hi + j * out.stride, highs[j][0], highs[j][1], highs[j][2], highs[j][3])
        vadd_sums(out.lo + j * out.stride, lows[j][0], lows[j][1], lows[j][2], lows[j][3])
    lookahead.cursor = ahead.cursor


cdef inline void exact_strip(
    const Operands* columns, Py_ssize_t held, Py_ssize_t first, Py_ssize_t stop,
    double* out_hi, double* out_lo, Py_ssize_t out_stride, Lookahead* ahead,
) noexcept nogil:
    """Sums good to about 100 bits, as high and low parts. The outputs must hold zeros."""
    cdef Products out = Products(out_hi, out_lo, out_stride)
    cdef int taken
    while first < stop:
        taken = 1
        if columns.lo:
            exact_tile(columns, held, first, 1, True, out, ahead)
        elif stop - first < EXACT_STREAMED:
            exact_tile(columns, held, first, 1, False, out, ahead)
        else:
            taken = EXACT_STREAMED
            exact_tile(columns, held, first, EXACT_STREAMED, False, out, ahead)
        first += taken
        out.hi += taken * out_stride
        out.lo += taken * out_stride


cdef inline Py_ssize_t count_tiles(Py_ssize_t n_columns, bint exact) noexcept nogil:
    """How many tiles `add_gram` runs."""
    cdef Py_ssize_t total = 0
    cdef Py_ssize_t remaining = n_columns
    while remaining > 0:
        total += remaining if exact else 1 + (max(remaining - HELD, 0) + STREAMED - 1) // STREAMED
        remaining -= HELD
    # A panel's edge can split a fast tile in two.
    return total if exact else total + (n_columns - 1) // PANEL * (n_columns // HELD + 1)


cdef inline void add_gram(
    const Operands* columns, Py_ssize_t n_columns, bint exact, Products out, Lookahead* ahead
) noexcept nogil:
    """Add the lower triangle of the columns' Gram matrix to `out`."""
    cdef Py_ssize_t held, first, stop, at
    cdef Py_ssize_t panel = 0
    while panel < n_columns:
        stop = min(panel + PANEL, n_columns)
        held = 0
        while held < stop:
            first = max(held, panel)
            at = first * out.stride + held
            if exact:
                exact_strip(columns, held, first, stop, out.hi + at, out.lo + at, out.stride, ahead)
            else:
                if first == held:
                    fast_corner(columns, held, stop - held, out.hi + at, out.stride, ahead)
                    first += HELD
                    at += HELD * out.stride
                fast_strip(
                    columns.hi + held * columns.stride, columns, first, stop, out.hi + at, out.stride, ahead
                )
            held += HELD
        panel = stop
