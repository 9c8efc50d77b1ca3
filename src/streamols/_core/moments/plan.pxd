# How the fast tile may see a chunk, and the error budget that says whether its sums will do.
#
# The fast tile's rounding is about u·√(F[i]·F[j]), where F is the diagonal of what it summed. If
# diag(F) ⪯ BUDGET · G for the centred sums G, every quadratic form of G is good to about u·BUDGET.
# Both sides add when states merge, so a chunk that passes can never spoil a later fit or a submodel.
#
# A column that breaks the budget is nearly a combination of earlier ones. The plan then has it replaced,
# row by row, by what that combination leaves of it, and `restore` undoes this in double-double.

from libc.math cimport isfinite, sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport power_of_two
from streamols._core.rows.block cimport Block, highs, open_block, pack, remove_holes, screen
from streamols._core.rows.table cimport Table
from streamols._core.kernels.line cimport Line
from streamols._core.kernels.cholesky cimport Cholesky, factorise, inverse_row, open_cholesky
from streamols._core.moments.state cimport Edge, State
from streamols._core.moments.sums cimport Sums, cell, entry, mean_of, offset_of, rescale


cdef enum:
    BUDGET = 1024


ctypedef struct Plan:
    Py_ssize_t width
    double* origin
    double* ones  # the units: the fast tile does not scale
    Line* residuals  # for each column; with no terms it is left as it is, else the last term is itself
    double* offsets  # the mean of each residual about the origin
    Py_ssize_t n_terms  # in all residuals
    bint compensated


cdef inline bint open_plan(Plan* plan, Arena arena, const Table* sample, bint allow_missing) except -1:
    """Start with no residuals, about the mean of a few rows. False if one of them is an error."""
    cdef Py_ssize_t width = sample.width
    cdef Py_ssize_t room = width + 16
    cdef Block block
    cdef const double* values
    cdef double total
    cdef Py_ssize_t j, row
    plan.width = width
    plan.origin = arena.zeros(room * (3 + sizeof(Line) // sizeof(double)))
    plan.ones = plan.origin + room
    plan.offsets = plan.origin + 2 * room
    plan.residuals = <Line*>(plan.origin + 3 * room)
    plan.n_terms = 0
    plan.compensated = False
    open_block(&block, arena, sample, width, 0, sample.n_rows)
    pack(&block, 0, sample.n_rows, NULL)
    if screen(&block, allow_missing) >= 0:
        return False
    remove_holes(&block)
    for j in range(width + 1):
        plan.ones[j] = 1.0
    for j in range(width if block.count else 0):
        values = highs(&block, j)
        total = 0.0
        for row in range(block.count):
            total += values[row] - values[0]
        plan.origin[j] = values[0] + total / block.count  # exact for a constant
    return True


cdef inline void measure(const Plan* plan, const Sums* sums, double* rounded, double* sizes) noexcept nogil:
    """Set F, and the sum of squares that each column's terms have before they cancel."""
    cdef const Line* line
    cdef double slope, terms, far_terms
    cdef Py_ssize_t j, k, term
    for j in range(plan.width):
        rounded[j] = sizes[j] = max(entry(sums, j, j).hi, 0.0) + sums.weight.hi * sums.origin[j] ** 2
        line = &plan.residuals[j]
        terms = far_terms = 0.0
        for term in range(line.n_terms):
            k = line.columns[term]
            slope = line.slopes_hi[term]
            terms += slope * slope * sizes[k]
            far_terms += slope * slope * sums.weight.hi * plan.origin[k] ** 2
        if line.n_terms:
            sizes[j] = terms
            # Rounding in a residual disturbs the data, not the sums, so it counts by its square root.
            rounded[j] += (1.3e-32 * (terms + far_terms) if plan.compensated else terms) / BUDGET


cdef inline void load_gram(Cholesky* factor, const Sums* sums) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(sums.width):
        for j in range(i + 1):
            factor.hi[i * factor.stride + j] = sums.hi[i * sums.stride + j]


cdef inline char* find_offenders(const Plan* plan, Sums* sums, Arena arena, double budget) except? NULL:
    """Flag the columns that break the budget. NULL if there are none."""
    cdef double* rounded = arena.zeros(2 * plan.width)
    cdef double* sizes = rounded + plan.width
    cdef Cholesky test
    cdef Py_ssize_t j
    rescale(sums, plan.ones)
    measure(plan, sums, rounded, sizes)
    open_cholesky(&test, arena, plan.width, plan.width, False, False)
    load_gram(&test, sums)
    for j in range(plan.width):
        test.floors[j] = rounded[j] / budget
        test.hi[j * test.stride + j] -= test.floors[j]
        if sizes[j] == 0.0:  # nothing but zeros was summed
            test.hi[j * test.stride + j] = 1.0
        elif plan.residuals[j].n_terms:  # an error below double-double's own does no harm
            test.hi[j * test.stride + j] += 1e-19 * sizes[j]
    factorise(&test)
    for j in range(plan.width):
        if test.skipped[j]:
            return test.skipped
    return NULL


cdef inline dd.Pair others(const Line* line, const double* hi, const double* lo) noexcept nogil:
    """The line's terms without its last, for one row of values."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t term
    for term in range(line.n_terms - 1):
        total = dd.add_product(total, dd.of(line.slopes_hi[term]), dd.load(hi, lo, line.columns[term]))
    return total


cdef inline void restore_row(const Plan* plan, double* hi, double* lo) noexcept nogil:
    """From packed values to differences from the origin."""
    cdef dd.Pair value
    cdef Py_ssize_t j
    for j in range(plan.width):
        if plan.residuals[j].n_terms:
            value = dd.add(dd.load(hi, lo, j), dd.of(plan.offsets[j]))
            dd.store(hi, lo, j, dd.subtract(value, others(&plan.residuals[j], hi, lo)))


cdef inline void restore_column(Sums* sums, Py_ssize_t j, const Line* line) noexcept nogil:
    """Take the line's other terms out of column j."""
    cdef dd.Pair square = entry(sums, j, j)
    cdef dd.Pair slope
    cdef Py_ssize_t i, term, k
    for term in range(line.n_terms - 1):
        square = dd.add_product(square, dd.of(-line.slopes_hi[term]), entry(sums, j, line.columns[term]))
    for term in range(line.n_terms - 1):
        k = line.columns[term]
        slope = dd.of(-line.slopes_hi[term])
        for i in range(sums.width):
            if i != j:
                dd.store(sums.hi, sums.lo, cell(sums, i, j), dd.add_product(
                    entry(sums, i, j), slope, entry(sums, i, k)
                ))
    for term in range(line.n_terms - 1):
        square = dd.add_product(square, dd.of(-line.slopes_hi[term]), entry(sums, j, line.columns[term]))
    dd.store(sums.hi, sums.lo, cell(sums, j, j), square)


cdef inline void restore_sums(const Plan* plan, Sums* sums) noexcept nogil:
    cdef double* scale = sums.work + sums.stride
    cdef dd.Pair mean
    cdef Py_ssize_t j
    rescale(sums, plan.ones)
    for j in range(plan.width):
        dd.store(sums.offset_hi, sums.offset_lo, j, mean_of(sums, j))
        if plan.residuals[j].n_terms:
            restore_column(sums, j, &plan.residuals[j])
    restore_row(plan, sums.offset_hi, sums.offset_lo)
    for j in range(sums.stride):
        scale[j] = power_of_two(sqrt(abs(entry(sums, j, j).hi))) if j < plan.width else 0.0
    for j in range(plan.width):
        mean = dd.exact_sum(plan.origin[j], sums.offset_hi[j])
        sums.origin[j] = mean.hi
        dd.store(sums.offset_hi, sums.offset_lo, j, dd.exact_sum(mean.lo, sums.offset_lo[j]))
    rescale(sums, scale)


cdef inline void restore_edge(const Plan* plan, Edge edge) noexcept nogil:
    cdef Py_ssize_t j
    restore_row(plan, edge.hi, edge.lo)
    for j in range(plan.width):
        dd.store(edge.hi, edge.lo, j, dd.add(dd.load(edge.hi, edge.lo, j), dd.of(plan.origin[j])))


cdef inline void restore(const Plan* plan, State* state) noexcept nogil:
    """Turn the state of the packed columns into that of the caller's."""
    restore_sums(plan, &state.values)
    if state.serial:
        restore_sums(plan, &state.steps)
        restore_edge(plan, state.first)
        restore_edge(plan, state.last)


cdef inline void write_residual(
    Line* line, Arena arena, const Plan* plan, const Cholesky* fit, Py_ssize_t j, const double* rounded
) except *:
    """Express column j less its fit on the packed columns in the caller's columns."""
    cdef double* slopes = arena.zeros(2 * (j + 1))
    cdef double slope
    cdef const Line* inner
    cdef Py_ssize_t k, term
    for k in range(j + 1):
        slope = fit.hi[inverse_row(fit, k) + j]
        inner = &plan.residuals[k]
        if k < j and slope * slope * rounded[k] * j <= 16.0 * max(fit.pivots[j], 1e-16 * rounded[j]):
            continue  # all such terms together explain too little to be worth their cost
        for term in range(inner.n_terms):
            slopes[inner.columns[term]] += slope * inner.slopes_hi[term]
        if not inner.n_terms:
            slopes[k] += slope
    line.n_terms = 0
    line.slopes_hi = slopes
    line.columns = <Py_ssize_t*>(slopes + j + 1)
    for k in range(j + 1):
        if slopes[k] != 0.0:
            line.columns[line.n_terms] = k
            slopes[line.n_terms] = slopes[k]
            line.n_terms += 1


cdef inline void recentre(Plan* plan, const Sums* restored) noexcept nogil:
    """Move the origin to the mean, and give each residual the constant that centres it."""
    cdef Line* line
    cdef dd.Pair at_origin
    cdef Py_ssize_t j, term
    plan.n_terms = 0
    for j in range(plan.width):
        plan.origin[j] = restored.origin[j]
        line = &plan.residuals[j]
        plan.n_terms += line.n_terms
        at_origin = others(line, restored.offset_hi, restored.offset_lo)
        plan.offsets[j] = dd.add(at_origin, offset_of(restored, j)).hi
        at_origin = dd.of(plan.offsets[j])
        for term in range(line.n_terms if plan.compensated else 0):
            at_origin = dd.add_product(
                at_origin, dd.of(line.slopes_hi[term]), dd.of(plan.origin[line.columns[term]])
            )
        line.constant = dd.negated(at_origin)


cdef inline void revise(Plan* plan, State* state, const char* offenders, Arena arena) except *:
    """Learn from the state of the packed columns, which is spent. `offenders` may be NULL."""
    cdef Py_ssize_t width = plan.width
    cdef double* rounded = arena.zeros(2 * width)
    cdef double* sizes = rounded + width
    cdef Line* lines = <Line*>arena.zeros(width * (sizeof(Line) // sizeof(double)))
    cdef bint compensated = plan.compensated
    cdef double terms
    cdef Cholesky fit
    cdef Py_ssize_t j, k
    for j in range(width):
        lines[j] = plan.residuals[j]
    if offenders:
        measure(plan, &state.values, rounded, sizes)
        open_cholesky(&fit, arena, width, width, False, True)
        load_gram(&fit, &state.values)
        for j in range(width):
            fit.floors[j] = 1e308 if offenders[j] else 1e-13 * sizes[j]
        factorise(&fit)
        for j in range(width):
            if offenders[j]:
                write_residual(&lines[j], arena, plan, &fit, j, rounded)
                terms = 0.0
                for k in range(lines[j].n_terms):
                    terms += lines[j].slopes_hi[k] ** 2 * sizes[lines[j].columns[k]]
                compensated |= 16.0 * terms > fit.pivots[j] * BUDGET * BUDGET
    restore_sums(plan, &state.values)
    plan.residuals = lines
    plan.compensated = compensated
    recentre(plan, &state.values)


cdef inline bint is_worthwhile(const Plan* plan, Py_ssize_t n_rows) noexcept nogil:
    """Is the plan quicker than the exact tile? Costs are in products of the fast tile, for one row."""
    cdef double width = plan.width
    cdef double per_term = (5.0 if plan.compensated else 1.5) + 160.0 * width / n_rows
    return isfinite(plan.offsets[plan.width - 1]) and plan.n_terms * per_term < width * (0.8 * width + 12.0)
