# One response of a fit, evaluated on packed blocks. Factors cost a look-up a row.

from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.rows.block cimport Block, highs, is_wide, lows
from streamols._core.rows.table cimport Column, Table, code_at
from streamols._core.kernels.line cimport Line, evaluate, evaluate_compensated
from streamols._core.solve.fit cimport Fit
from streamols._core.moments.sums cimport Sums, mean_of, offset_of


ctypedef struct Model:
    Line line  # over the dense columns
    double* origin  # to pack with; NULL where float64 about the means would lose digits
    double* level_slopes_hi  # by the table's column, for the indicators
    double* level_slopes_lo


cdef inline int open_model(
    Model* model, Arena arena, Fit fit, Py_ssize_t target, const Table* table, places, bint compensated
) except -1:
    """`places[j]` is the table's column for predictor j, or -1 if that is zero in every row."""
    cdef const Sums* sums = &fit.moments.state.values
    cdef Py_ssize_t width = table.width
    cdef dd.Pair at_origin = mean_of(sums, fit.columns[fit.n_predictors + target])
    cdef dd.Pair slope
    cdef Py_ssize_t j, place
    model.origin = arena.zeros(6 * width + 4)
    model.level_slopes_hi = model.origin + width
    model.level_slopes_lo = model.origin + 2 * width
    model.line = Line(
        fit.intercepts[target], 0, <Py_ssize_t*>(model.origin + 3 * width), model.origin + 4 * width + 1,
        model.origin + 5 * width + 2,
    )
    if len(places) != fit.n_predictors:
        raise ValueError("each predictor needs a place")
    for j in range(fit.n_predictors):
        place = places[j]
        slope = dd.load(fit.slopes_hi, fit.slopes_lo, target * fit.factor.stride + j)
        if place >= width or (0 <= place < table.n_dense <= model.line.n_terms):
            raise IndexError(f"no column {place} among {width}")
        if place >= table.n_dense:
            dd.store(model.level_slopes_hi, model.level_slopes_lo, place, slope)
        elif place >= 0:
            model.line.columns[model.line.n_terms] = place
            dd.store(model.line.slopes_hi, model.line.slopes_lo, model.line.n_terms, slope)
            model.line.n_terms += 1
            model.origin[place] = sums.origin[fit.columns[j]] if fit.has_intercept else 0.0
            at_origin = dd.add_product(at_origin, dd.negated(slope), offset_of(sums, fit.columns[j]))
    if compensated or model.line.n_terms < fit.n_predictors:
        model.origin = NULL
    elif fit.has_intercept:
        model.line.constant = at_origin
    return 0


cdef inline int subtract_from(Model* model, const Table* table, Py_ssize_t response) except -1:
    """Turn a compensated prediction into a column less that prediction."""
    cdef Line* line = &model.line
    cdef Py_ssize_t j
    if not 0 <= response < table.n_dense:
        raise IndexError(f"no dense column {response} among {table.n_dense}")
    line.constant = dd.negated(line.constant)
    for j in range(line.n_terms):
        dd.store(line.slopes_hi, line.slopes_lo, j, dd.negated(dd.load(line.slopes_hi, line.slopes_lo, j)))
    for j in range(table.width):
        model.level_slopes_hi[j] *= -1.0
        model.level_slopes_lo[j] *= -1.0
    line.columns[line.n_terms] = response
    line.slopes_hi[line.n_terms] = 1.0
    line.n_terms += 1
    return 0


cdef inline void add_factor(
    const Model* model, const Block* block, Py_ssize_t factor, Py_ssize_t start, double* hi, double* lo
) noexcept nogil:
    cdef Py_ssize_t first = block.table.factor_starts[factor]
    cdef Py_ssize_t n_levels = block.table.factor_starts[factor + 1] - first
    cdef const Column* indicator = &block.table.columns[first]
    cdef Py_ssize_t multiplier = indicator.multiplier
    cdef dd.Pair term
    cdef int32_t code
    cdef Py_ssize_t row
    for row in range(block.count):
        code = code_at(indicator, start + row)
        if 0 <= code < n_levels:
            term = dd.load(model.level_slopes_hi, model.level_slopes_lo, first + code)
            if multiplier >= 0:
                term = dd.loose_product(term, dd.pair(
                    highs(block, multiplier)[row],
                    lows(block, multiplier)[row] if is_wide(block, multiplier) else 0.0,
                ))
            dd.store(hi, lo, row, dd.add(dd.load(hi, lo, row), term))


cdef inline void predict_block(
    const Model* model, Block* block, Py_ssize_t start, double* hi, double* lo
) noexcept nogil:
    """The block was packed from row `start` with `model.origin`. `lo` is set only if that is NULL."""
    cdef Py_ssize_t factor
    if model.origin:
        evaluate(block, &model.line, hi, &block.ahead)
        return
    evaluate_compensated(block, &model.line, hi, lo, &block.ahead)
    for factor in range(block.table.n_factors):
        add_factor(model, block, factor, start, hi, lo)
