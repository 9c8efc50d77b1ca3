# An affine function of a block's columns: a prediction, a residual, or a column less its fit.

from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, specialised, vec, vfma, vload, vmuladd, vsplat, vstore
from streamols._core.rows.block cimport UNROLL, Block, highs, is_wide, lows
from streamols._core.rows.lookahead cimport Lookahead, fetch


ctypedef struct Line:
    dd.Pair constant
    Py_ssize_t n_terms
    Py_ssize_t* columns
    double* slopes_hi
    double* slopes_lo  # NULL if all are zero


cdef inline Py_ssize_t count_steps(const Block* block, Py_ssize_t n_terms) noexcept nogil:
    """How often evaluating so many terms calls `fetch`."""
    return 2 * n_terms * ((block.length + UNROLL * LANES - 1) // (UNROLL * LANES))


cdef inline void evaluate(
    const Block* block, const Line* line, double* out, Lookahead* lookahead
) noexcept nogil:
    """In float64, for a block that was packed about an origin. `out` may be one of its columns."""
    cdef vec[UNROLL] sums
    cdef vec slope
    cdef const double* values
    cdef Lookahead ahead = lookahead[0]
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
            values = highs(block, line.columns[term]) + row
            for k in range(UNROLL):
                sums[k] = vmuladd(slope, vload(values + k * LANES), sums[k])
        for k in range(UNROLL):
            vstore(out + row + k * LANES, sums[k] + vsplat(line.constant.hi))
        row += UNROLL * LANES
    lookahead.cursor = ahead.cursor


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
    const Block* block, const Line* line, double* out_hi, double* out_lo, Lookahead* lookahead
) noexcept nogil:
    """In twice the precision, for a block that was packed without an origin."""
    cdef vdd.Pair[UNROLL] sums
    cdef Lookahead ahead = lookahead[0]
    cdef Py_ssize_t term, column
    cdef int k
    cdef Py_ssize_t row = 0
    while row < block.length:
        for k in range(UNROLL):
            sums[k] = vdd.splat(line.constant)
        for term in range(line.n_terms):
            fetch(&ahead)
            fetch(&ahead)
            column = line.columns[term]
            add_term(sums, vsplat(line.slopes_hi[term]), highs(block, column) + row)
            if is_wide(block, column):
                add_small_term(sums, vsplat(line.slopes_hi[term]), lows(block, column) + row)
            if line.slopes_lo:
                add_small_term(sums, vsplat(line.slopes_lo[term]), highs(block, column) + row)
        for k in range(UNROLL):
            vdd.store(out_hi, out_lo, row + k * LANES, vdd.exact_sum(sums[k].hi, sums[k].lo))
        row += UNROLL * LANES
    lookahead.cursor = ahead.cursor
