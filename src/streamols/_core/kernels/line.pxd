# An affine function of a block's columns: a prediction, a residual, or a column less its fit.
#
# Contract: with k terms, the error is about k · 2⁻⁵³ of the sum of their sizes, or the square of that share
# if it is compensated.

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, specialised, vec, vfma, vload, vmuladd, vsplat, vstore
from streamols._core.rows.block cimport UNROLL, Block, is_wide
from streamols._core.rows.lookahead cimport Lookahead, fetch


cdef enum:
    LINES_AT_ONCE = 3  # their sums and operands fill 16 registers


ctypedef struct Line:  # as the tiles read it, from its owner's views
    dd.Pair constant
    Py_ssize_t n_terms
    const Py_ssize_t* columns
    const double* slopes_hi
    const double* slopes_lo  # NULL if all are zero


cdef inline Py_ssize_t count_steps(Block block, Py_ssize_t n_terms) noexcept nogil:
    """How often evaluating so many terms calls `fetch`."""
    return 2 * n_terms * ((block.length + UNROLL * LANES - 1) // (UNROLL * LANES))


cdef inline void evaluate(Block block, const Line* line, double* out) noexcept nogil:
    """In float64, for a block that was packed about an origin. `out` may be one of its columns."""
    cdef vec[UNROLL] sums
    cdef vec slope
    cdef const double* values
    cdef Lookahead ahead = block.ahead
    cdef Py_ssize_t term
    cdef int k
    cdef Py_ssize_t row = 0
    while row < block.length:
        for k in range(UNROLL):
            sums[k] = vsplat(line.constant.lo)
        for term in range(line.n_terms):
            fetch(&ahead)
            fetch(&ahead)
            slope = vsplat(line.slopes_hi[term])
            values = &block.hi[line.columns[term], row]
            for k in range(UNROLL):
                sums[k] = vmuladd(slope, vload(values + k * LANES), sums[k])
        for k in range(UNROLL):
            vstore(out + row + k * LANES, sums[k] + vsplat(line.constant.hi))
        row += UNROLL * LANES
    block.ahead.cursor = ahead.cursor


cdef inline void evaluate_together(Block block, const Line* lines, double** outs) noexcept nogil:
    """`evaluate` for LINES_AT_ONCE lines, which share their loads. All take the last one's columns."""
    cdef const Line* longest = &lines[LINES_AT_ONCE - 1]
    cdef vec[LINES_AT_ONCE][UNROLL] sums
    cdef vec[UNROLL] values
    cdef Lookahead ahead = block.ahead
    cdef Py_ssize_t term, row
    cdef int j, k
    for row from 0 <= row < block.length by UNROLL * LANES:
        for j in range(LINES_AT_ONCE):
            for k in range(UNROLL):
                sums[j][k] = vsplat(lines[j].constant.lo)
        for term in range(longest.n_terms):
            fetch(&ahead)
            fetch(&ahead)
            for k in range(UNROLL):
                values[k] = vload(&block.hi[longest.columns[term], row + k * LANES])
            for j in range(LINES_AT_ONCE):
                for k in range(UNROLL):
                    sums[j][k] = vmuladd(vsplat(lines[j].slopes_hi[term]), values[k], sums[j][k])
        for j in range(LINES_AT_ONCE):
            for k in range(UNROLL):
                vstore(outs[j] + row + k * LANES, sums[j][k] + vsplat(lines[j].constant.hi))
    block.ahead.cursor = ahead.cursor


cdef inline specialised add_term(vdd.Pair* sums, vec slope, const double* values) noexcept nogil:
    """The compensated dot product of Ogita, Rump and Oishi: `lo` collects what each step rounds away."""
    cdef vec x, product
    cdef vdd.Pair total
    cdef int k
    for k in range(UNROLL):
        x = vload(values + k * LANES)
        product = slope * x
        total = vdd.exact_sum(sums[k].hi, product)
        sums[k] = vdd.pair(total.hi, sums[k].lo + (total.lo + vfma(slope, x, -product)))


cdef inline specialised add_small_term(vdd.Pair* sums, vec slope, const double* values) noexcept nogil:
    cdef int k
    for k in range(UNROLL):
        sums[k].lo = vmuladd(slope, vload(values + k * LANES), sums[k].lo)


cdef inline void evaluate_compensated(
    Block block, const Line* line, double* out_hi, double* out_lo
) noexcept nogil:
    """In twice the precision, for a block that was packed without an origin."""
    cdef vdd.Pair[UNROLL] sums
    cdef Lookahead ahead = block.ahead
    cdef Py_ssize_t term, column, at
    cdef int k
    cdef Py_ssize_t row = 0
    while row < block.length:
        for k in range(UNROLL):
            sums[k] = vdd.splat(line.constant)
        for term in range(line.n_terms):
            fetch(&ahead)
            fetch(&ahead)
            column = line.columns[term]
            add_term(sums, vsplat(line.slopes_hi[term]), &block.hi[column, row])
            if is_wide(block, column):
                add_small_term(sums, vsplat(line.slopes_hi[term]), &block.lo[column, row])
            if line.slopes_lo:
                add_small_term(sums, vsplat(line.slopes_lo[term]), &block.hi[column, row])
        for k in range(UNROLL):
            at = row + k * LANES
            vdd.store(&out_hi[at], &out_lo[at], vdd.exact_sum(sums[k].hi, sums[k].lo))
        row += UNROLL * LANES
    block.ahead.cursor = ahead.cursor
