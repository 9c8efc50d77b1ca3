# Blocks of rows in the coordinates of a fit, as a `Basis` of _inference/basis.py describes them.
#
# A row becomes the vector v = [z, 1, levels, spare]. z holds its numbers, made orthonormal to each other and
# to the factors. Levels stay indicators, so that a factor costs a look-up a row; one that has no coefficient
# takes the spare slot. Rows that are missing or weigh nothing stay in place, as zeros.

from libc.math cimport NAN
from libc.stdint cimport int32_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport LANES, round_up, vec, vload, vmuladd, vsplat, vstore, vsum, vzero
from streamols._core.rows.block cimport UNROLL, Block, fill, highs, is_selected, open_block, pack, screen, set_holes, shift
from streamols._core.rows.gather cimport gather
from streamols._core.rows.lookahead cimport Lookahead, fetch, look_past
from streamols._core.rows.table cimport Column, Table, code_at
from streamols._core.kernels.line cimport Line, count_steps, evaluate, evaluate_compensated
from streamols._core.kernels.tiles cimport HELD, STREAMED


ctypedef struct Whitened:
    Table table  # the caller's, with the indicators that count as numbers among the dense columns
    Block block
    Py_ssize_t n_numbers, n_levels
    Py_ssize_t size  # of v, padded for the tiles
    Line* lines  # z, the fitted value, the residual; their slopes on the levels lie just before the others
    Py_ssize_t n_lines
    Py_ssize_t first_exact  # lines from here on are compensated
    double* origin
    Py_ssize_t n_factors
    Py_ssize_t* indicators  # each factor's first column
    int32_t* slot_of  # by column: the place in v, counted from the 1
    int32_t* slots  # factors × rows
    const double* level_form  # gives the squared length of the whitened levels
    double weight_scale  # makes the weights add up to the number of observations
    bint frequency
    double* z  # and then the 1
    double* scratch  # as many columns again
    double* fitted
    double* residual
    double* distance  # the squared length of the whitened predictors
    double* share  # the scaled weight
    double* count  # the observations that a row stands for
    double* totals  # rows, and the sums of share, share · residual² and share · distance


cdef inline double* address(array) except NULL:
    """Of a C-ordered float64 array that is not empty. The caller keeps it alive."""
    cdef const double[::1] values = array.reshape(-1)
    return <double*>&values[0]


cdef inline int gather_numbers(Whitened* rows, Arena arena, const Table* table, list places) except -1:
    """Copy the table, with a dense twin for each indicator among `places`. Those are changed to the twins."""
    cdef Table* own = &rows.table
    cdef Py_ssize_t n_twins = 0
    cdef Py_ssize_t k, place
    own[0] = table[0]
    own.columns = <Column*>arena.zeros((table.weights_index + 1 + len(places)) * sizeof(Column) // 8)
    own.factor_starts = <Py_ssize_t*>arena.zeros(table.n_factors + 1)
    for k, place in enumerate(places):
        if not 0 <= place < table.width:
            raise IndexError(f"no column {place} among {table.width}")
        if place >= table.n_dense:
            own.columns[table.n_dense + n_twins] = table.columns[place]
            places[k] = table.n_dense + n_twins
            n_twins += 1
    for k in range(table.weights_index + 1):
        own.columns[k + (n_twins if k >= table.n_dense else 0)] = table.columns[k]
    for k in range(table.n_factors + 1):
        own.factor_starts[k] = table.factor_starts[k] + n_twins
    own.width += n_twins
    own.n_dense += n_twins
    own.weights_index += n_twins
    return 0


cdef inline int open_factors(Whitened* rows, Arena arena, places, Py_ssize_t n_twins) except -1:
    cdef const Table* table = &rows.table
    cdef Py_ssize_t k, place
    rows.slot_of = <int32_t*>arena.zeros(table.width)
    rows.indicators = <Py_ssize_t*>arena.zeros(table.n_factors + 1)
    rows.slots = <int32_t*>arena.zeros(table.n_factors * rows.block.stride)
    rows.n_factors = 0
    for k in range(table.width):
        rows.slot_of[k] = <int32_t>rows.n_levels + 1
    for k, place in enumerate(places):
        if not table.n_dense <= place + n_twins < table.width:
            raise IndexError(f"column {place} is no indicator")
        rows.slot_of[place + n_twins] = <int32_t>k + 1
    for k in range(table.n_factors if rows.n_levels else 0):
        if table.columns[table.factor_starts[k]].multiplier < 0:
            rows.indicators[rows.n_factors] = table.factor_starts[k]
            rows.n_factors += 1
    return 0


cdef inline int open_lines(Whitened* rows, Arena arena, basis, list numbers) except -1:
    cdef Py_ssize_t width = rows.n_levels + rows.n_numbers + 3
    cdef const double* hi = address(basis.maps)
    cdef const double* lo = hi + (width - 1) * width
    cdef const double* origin = address(basis.origin) + rows.n_levels
    cdef Py_ssize_t* columns = <Py_ssize_t*>arena.zeros(rows.n_numbers + 1)
    cdef Py_ssize_t k, at
    rows.n_lines = len(numbers) + 1
    rows.first_exact = 0 if basis.ill_conditioned else rows.n_lines
    if basis.cancels and rows.n_lines > rows.n_numbers + 1:
        rows.first_exact = min(rows.first_exact, rows.n_numbers)
    rows.lines = <Line*>arena.zeros(rows.n_lines * sizeof(Line) // 8)
    rows.origin = arena.zeros(rows.table.width + 1)
    for k in range(len(numbers)):
        columns[k] = numbers[k]
        rows.origin[columns[k]] = origin[k]
    for k in range(rows.n_lines):
        at = (rows.n_levels + k) * width
        rows.lines[k] = Line(
            dd.load(hi, lo, at + width - 1 - (k >= rows.first_exact)), k + (k < rows.n_numbers), columns,
            <double*>hi + at + rows.n_levels, <double*>lo + at + rows.n_levels,
        )
    return 0


cdef inline int open_whitened(
    Whitened* rows, Arena arena, const Table* table, basis, places, Py_ssize_t start, Py_ssize_t stop
) except -1:
    """`places` has the table's column for each of the basis's predictors, and perhaps for its response."""
    rows.n_levels = basis.n_levels
    rows.n_numbers = len(basis.predictors) - rows.n_levels
    rows.size = round_up(rows.n_numbers + rows.n_levels + 2, HELD)
    cdef list numbers = list(places[rows.n_levels:])
    if not 0 <= len(numbers) - rows.n_numbers <= 1:
        raise ValueError("each predictor needs a place")
    gather_numbers(rows, arena, table, numbers)
    open_block(&rows.block, arena, &rows.table, rows.table.n_dense, start, stop)
    open_factors(rows, arena, places[:rows.n_levels], rows.table.width - table.width)
    open_lines(rows, arena, basis, numbers)
    rows.level_form = address(basis.level_form)
    rows.weight_scale = basis.weight_scale
    rows.frequency = basis.frequency
    cdef Py_ssize_t stride = rows.block.stride
    cdef Py_ssize_t n_columns = round_up(rows.n_numbers + 1, HELD)
    rows.z = arena.zeros((2 * n_columns + 4) * stride + 4)
    rows.scratch = rows.z + n_columns * stride
    rows.fitted = rows.scratch + n_columns * stride
    rows.residual = rows.fitted + stride
    rows.distance = rows.fitted + 2 * stride
    rows.share = rows.fitted + 3 * stride
    rows.totals = rows.fitted + 4 * stride
    rows.count = rows.share if rows.frequency else coordinate(rows, rows.n_numbers)
    return 0


cdef inline double* coordinate(const Whitened* rows, Py_ssize_t j) noexcept nogil:
    return rows.z + j * rows.block.stride


cdef inline int32_t* slots_of(const Whitened* rows, Py_ssize_t factor) noexcept nogil:
    return rows.slots + factor * rows.block.stride


cdef inline double* output(const Whitened* rows, Py_ssize_t line) noexcept nogil:
    if line < rows.n_numbers:
        return coordinate(rows, line)
    return rows.fitted if line == rows.n_numbers else rows.residual


cdef inline void evaluate_three(Whitened* rows, Py_ssize_t first) noexcept nogil:
    """`evaluate` for STREAMED lines at once, which then share their loads. Later lines have more terms."""
    cdef const Line* lines = rows.lines + first
    cdef vec[STREAMED][UNROLL] sums
    cdef vec[UNROLL] values
    cdef double* out
    cdef Lookahead ahead = rows.block.ahead
    cdef Py_ssize_t term
    cdef int j, k
    cdef Py_ssize_t row = 0
    while row < rows.block.length:
        for j in range(STREAMED):
            for k in range(UNROLL):
                sums[j][k] = vsplat(lines[j].constant.hi)
        for term in range(lines[STREAMED - 1].n_terms):
            fetch(&ahead)
            fetch(&ahead)
            for k in range(UNROLL):
                values[k] = vload(highs(&rows.block, lines.columns[term]) + row + k * LANES)
            for j in range(STREAMED):
                for k in range(UNROLL):
                    sums[j][k] = vmuladd(vsplat(lines[j].slopes_hi[term]), values[k], sums[j][k])
        for j in range(STREAMED):
            out = output(rows, first + j) + row
            for k in range(UNROLL):
                vstore(out + k * LANES, sums[j][k])
        row += UNROLL * LANES
    rows.block.ahead.cursor = ahead.cursor


cdef inline void add_levels(Whitened* rows, Py_ssize_t line, double* lo) noexcept nogil:
    """Add the levels' part of a line, to twice the precision if its low parts are given."""
    cdef double* hi = output(rows, line)
    cdef const double* slopes_hi = rows.lines[line].slopes_hi - rows.n_levels
    cdef const double* slopes_lo = rows.lines[line].slopes_lo - rows.n_levels
    cdef Py_ssize_t factor, row, level
    cdef double used
    for factor in range(rows.n_factors):
        for row in range(rows.block.count):
            level = slots_of(rows, factor)[row] - 1
            used = level < rows.n_levels
            if lo:
                dd.store(hi, lo, row, dd.add(
                    dd.load(hi, lo, row), dd.scaled(dd.load(slopes_hi, slopes_lo, level), used)
                ))
            else:
                hi[row] += slopes_hi[level] * used


cdef inline void evaluate_lines(Whitened* rows) noexcept nogil:
    cdef Block* block = &rows.block
    cdef Py_ssize_t n_single = rows.first_exact % STREAMED
    cdef Py_ssize_t n_fetches = 0
    cdef Py_ssize_t k
    for k in range(rows.n_lines):
        if not n_single <= k < rows.first_exact or (k - n_single) % STREAMED == STREAMED - 1:
            n_fetches += rows.lines[k].n_terms
    look_past(&block.ahead, count_steps(block, n_fetches))
    for k in range(rows.first_exact, rows.n_lines):
        evaluate_compensated(block, &rows.lines[k], output(rows, k), rows.scratch, &block.ahead)
        add_levels(rows, k, rows.scratch)
    for k in range(rows.first_exact if rows.first_exact < rows.n_lines else 0):
        shift(block, rows.lines.columns[k], rows.origin[rows.lines.columns[k]])
    for k in range(n_single):
        evaluate(block, &rows.lines[k], output(rows, k), &block.ahead)
    for k in range(rows.first_exact // STREAMED):
        evaluate_three(rows, n_single + k * STREAMED)
    for k in range(rows.first_exact):
        add_levels(rows, k, NULL)


cdef inline void find_slots(Whitened* rows, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t factor, row, column, code
    for factor in range(rows.n_factors):
        column = rows.indicators[factor]
        for row in range(rows.block.count):
            code = code_at(&rows.table.columns[column], start + row) if is_selected(&rows.block, row) else 0
            slots_of(rows, factor)[row] = rows.slot_of[column + max(code, 0)]


cdef inline void add_level_form(
    const Whitened* rows, const double* form, Py_ssize_t stride, double* out
) noexcept nogil:
    """Add a symmetric quadratic form in [1, levels, spare]."""
    cdef Py_ssize_t factor, other, row, slot
    cdef double total
    for row in range(rows.block.count):
        total = form[0]
        for factor in range(rows.n_factors):
            slot = slots_of(rows, factor)[row]
            total += 2.0 * form[slot] + form[slot * (stride + 1)]
            for other in range(factor):
                total += 2.0 * form[slot * stride + slots_of(rows, other)[row]]
        out[row] = max(out[row] + total, 0.0)


cdef inline void measure_distances(Whitened* rows) noexcept nogil:
    cdef vec[UNROLL] sums
    cdef vec value
    cdef Py_ssize_t j
    cdef int k
    cdef Py_ssize_t row = 0
    while row < rows.block.length:
        for k in range(UNROLL):
            sums[k] = vzero()
        for j in range(rows.n_numbers):
            for k in range(UNROLL):
                value = vload(coordinate(rows, j) + row + k * LANES)
                sums[k] = vmuladd(value, value, sums[k])
        for k in range(UNROLL):
            vstore(rows.distance + row + k * LANES, sums[k])
        row += UNROLL * LANES
    if rows.n_factors:
        add_level_form(rows, rows.level_form, rows.n_levels + 2, rows.distance)


cdef inline void set_unused(const Block* block, double* values, double value) noexcept nogil:
    """Set a column's holes and padding."""
    if block.n_holes:
        set_holes(block, values, value)
    fill(values, block.count, block.length, value)


cdef inline void add_totals(Whitened* rows) noexcept nogil:
    cdef const double* weights = highs(&rows.block, rows.block.width)
    cdef double* ones = coordinate(rows, rows.n_numbers)
    cdef vec weight = vzero()
    cdef vec squares = vzero()
    cdef vec distances = vzero()
    cdef vec share, residual
    cdef Py_ssize_t k
    for k in range(rows.block.length // LANES):
        share = vload(weights + k * LANES) * vsplat(rows.weight_scale)
        residual = vload(rows.residual + k * LANES)
        vstore(rows.share + k * LANES, share)
        vstore(ones + k * LANES, vsplat(1.0))
        weight = weight + share
        squares = vmuladd(share * residual, residual, squares)
        distances = vmuladd(share, vload(rows.distance + k * LANES), distances)
    set_unused(&rows.block, ones, 0.0)
    rows.totals[0] += rows.block.count - rows.block.n_holes
    rows.totals[1] += vsum(weight)
    rows.totals[2] += vsum(squares)
    rows.totals[3] += vsum(distances)


cdef inline bint whiten(Whitened* rows, Py_ssize_t start, Py_ssize_t stop, bint allow_missing) noexcept nogil:
    """Take the block of rows at `start`. False if one is an error."""
    cdef Block* block = &rows.block
    cdef Py_ssize_t k
    pack(block, start, stop, NULL if rows.first_exact < rows.n_lines else rows.origin)
    if screen(block, allow_missing) >= 0:
        return False
    find_slots(rows, start)
    evaluate_lines(rows)
    measure_distances(rows)
    if block.n_holes or block.count < block.length:
        for k in range(rows.n_lines):
            set_unused(block, output(rows, k), 0.0)
        set_unused(block, rows.distance, 0.0)
        set_unused(block, highs(block, block.width), 0.0)
        block.has_ones = False
    add_totals(rows)
    return True


cdef inline void read_number(
    const Whitened* rows, Py_ssize_t term, Py_ssize_t start, double* out
) noexcept nogil:
    """The block's own values of a number, or after the last of those, of the response."""
    gather(&rows.table, rows.lines.columns[term], start, rows.block.count, NULL, out, rows.scratch)


cdef inline void write_column(
    const Block* block, const double* values, double scale, double offset, double* out
) noexcept nogil:
    """Give the caller a column in their own units, with NaN for the holes."""
    cdef Py_ssize_t k
    for k in range(block.count):
        out[k] = values[k] * scale + offset
    if block.n_holes:
        for k in range(block.count):
            out[k] = out[k] if block.usable[k] else NAN


cdef inline object totals_of(const Whitened* rows):
    import numpy

    return numpy.array([rows.totals[k] for k in range(4)])
