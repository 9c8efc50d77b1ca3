# A least-squares fit in each lane, in double-double, under the rank rule of solver.pyx.
#
# The last column is the response. Symmetric elimination works in place: once column j is taken out of a
# later row, that row's entry j holds minus its coefficient on column j. So each pivot's row shows the
# combination that the rank rule asks about, and the response's row ends as minus the slopes.

from libc.math cimport NAN

from streamols._core.arena cimport Arena
from streamols._core.lib cimport vdd
from streamols._core.lib.lanes cimport (
    Gap, Head, Mean, mean_value, means_of, new_gaps, numbers_of, pair_if_less, products_of, triangle,
    uncentre_lanes,
)
from streamols._core.lib.limits cimport FLAT, PERFECT, RANK_NOISE
from streamols._core.lib.simd cimport (
    LANES, vabs, vec, vif_less, vlane, vmax, vmin, vmuladd, vreciprocal_or_zero, vsplat, vsqrt, vzero,
)


ctypedef struct Term:  # all in the column's scale
    vdd.Pair mean
    vdd.Pair pivot_entry
    vec per_scale, norm, noise
    vec kept  # 1, or NaN if aliased
    vec variance  # its diagonal entry of the inverse


ctypedef struct Solver:
    Py_ssize_t width, n_terms, first_fit
    bint intercept, frequency
    double tolerance, min_rows
    const double* roundoff
    Term* terms
    Gap* gaps
    vec* answers  # the coefficients, their errors, R² and the number of observations
    vec probe  # NaN once a state has overflowed
    double* params
    double* std_errors
    double* rsquared
    double* nobs


cdef inline int open_solver(Solver* solver, Arena arena, problem, estimates) except -1:
    """The arguments are a `Problem` and `Estimates`, which must outlive the solver."""
    solver.width = len(problem.roundoff)
    solver.intercept = problem.intercept
    solver.n_terms = solver.width - 1 + solver.intercept
    solver.frequency = problem.frequency
    solver.tolerance = problem.tolerance
    solver.min_rows = problem.min_rows
    solver.first_fit = problem.first_fit
    solver.roundoff = numbers_of(problem.roundoff)
    solver.terms = <Term*>arena.zeros(solver.width * sizeof(Term) // sizeof(double))
    solver.gaps = new_gaps(arena, solver.width)
    solver.answers = <vec*>arena.zeros((2 * solver.n_terms + 2) * LANES)
    solver.probe = vzero()
    solver.params = numbers_of(estimates.params)
    solver.std_errors = numbers_of(estimates.std_errors)
    solver.rsquared = numbers_of(estimates.rsquared)
    solver.nobs = numbers_of(estimates.nobs)
    return 0


cdef inline int close_solver(const Solver* solver) except -1:
    cdef int lane
    for lane in range(LANES):
        if vlane(solver.probe, lane) != 0.0:
            raise ValueError("the values are too large: the length of a column exceeds float64")
    return 0


cdef inline void measure_columns(Solver* solver, Head* state, vec root_weight) noexcept nogil:
    """Fill in the terms, and clear the cross products of columns that do not vary."""
    cdef vdd.Pair* row = products_of(state, solver.width)
    cdef const Mean* mean
    cdef Term* term
    cdef vec norm, level, least
    cdef Py_ssize_t i, j
    for i in range(solver.width):
        mean = &means_of(state)[i]
        term = &solver.terms[i]
        solver.probe = vmuladd(mean.origin, vzero(), vmuladd(mean.scale, vzero(), solver.probe))
        term.per_scale = vreciprocal_or_zero(mean.scale)
        norm = vsqrt(vmax(row[i].hi, vzero()))
        level = vabs(mean.origin) * term.per_scale * root_weight
        least = level * vsplat(FLAT)
        term.norm = vif_less(least, norm, norm, vzero())
        term.mean = pair_if_less(least, norm, vdd.scaled(mean_value(mean), term.per_scale), vdd.of(vzero()))
        level = vsqrt(vmuladd(level, level, row[i].hi)) if solver.intercept else norm
        term.noise = vif_less(
            least, norm, vmuladd(level, vsplat(solver.roundoff[i]), norm * vsplat(RANK_NOISE)), vzero()
        )
        term.variance = vzero()
        for j in range(i + 1):
            row[j] = pair_if_less(vzero(), vmin(term.norm, solver.terms[j].norm), row[j], vdd.of(vzero()))
        row += i + 1


cdef inline vdd.Pair dot_means(
    const Term* terms, const vdd.Pair* row, Py_ssize_t count, vdd.Pair total
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        total = vdd.add_product(total, row[k], terms[k].mean)
    return total


cdef inline vec eliminate_column(Solver* solver, vdd.Pair* products, Py_ssize_t j) noexcept nogil:
    """Take column j out of the later ones. Returns 1 / pivot, or 0 where the column is aliased."""
    cdef Term* terms = solver.terms
    cdef vdd.Pair* row = products + triangle(j)
    cdef vec noise = terms[j].noise
    cdef vec floor
    cdef vdd.Pair inverse, multiplier
    cdef Py_ssize_t i, k
    for k in range(j):
        noise = vmuladd(vabs(row[k].hi), terms[k].noise, noise)
    floor = vmax(noise * noise, vsplat(solver.tolerance) * terms[j].norm * terms[j].norm)
    inverse = pair_if_less(floor, row[j].hi, vdd.divide(vdd.of(vsplat(1.0)), row[j]), vdd.of(vzero()))
    terms[j].kept = vif_less(floor, row[j].hi, vsplat(1.0), vsplat(NAN))
    terms[j].variance = inverse.hi
    for k in range(j):
        terms[k].pivot_entry = row[k]
        terms[k].variance = vmuladd(row[k].hi * inverse.hi, row[k].hi, terms[k].variance)
    for i in range(j + 1, solver.width):
        row += i
        terms[i].pivot_entry = row[j]
        multiplier = vdd.negated(vdd.multiply(row[j], inverse))
        for k in range(j):
            row[k] = vdd.add_product(row[k], multiplier, terms[k].pivot_entry)
        row[j] = multiplier
        for k in range(j + 1, i + 1):
            row[k] = vdd.add_product(row[k], multiplier, terms[k].pivot_entry)
    return inverse.hi


cdef inline vec count_observations(const Solver* solver, const Head* state) noexcept nogil:
    if solver.frequency:
        return state.weight.hi
    return state.n_rows


cdef inline void solve_lanes(Solver* solver, Head* state) noexcept nogil:
    """Fill in the answers. This spoils the state."""
    cdef Py_ssize_t last = solver.width - 1
    cdef Term* terms = solver.terms
    cdef vdd.Pair* products = products_of(state, solver.width)
    cdef const vdd.Pair* response = products + triangle(last)
    cdef vec* params = solver.answers + solver.intercept
    cdef vec* errors = params + solver.n_terms
    cdef vec root_weight = vsqrt(state.weight.hi)
    cdef vec df = count_observations(solver, state) - vsplat(solver.intercept)
    cdef vec explained = vzero()
    cdef vec leverage = vsplat(1.0)  # of the point zero, times the weight
    cdef vec inverse, distance, total, size, left, variance, scale, unit
    cdef Py_ssize_t j
    if not solver.intercept:
        uncentre_lanes(state, solver.gaps, solver.width)
    measure_columns(solver, state, root_weight)
    total = response[last].hi
    for j in range(last):
        inverse = eliminate_column(solver, products, j)
        explained = vmuladd(terms[last].pivot_entry.hi * inverse, terms[last].pivot_entry.hi, explained)
        df = df - vif_less(vzero(), inverse, vsplat(1.0), vzero())
        if solver.intercept:
            distance = dot_means(terms, products + triangle(j), j, terms[j].mean).hi * root_weight
            leverage = vmuladd(distance * inverse, distance, leverage)
    size = terms[last].norm
    for j in range(last):
        size = vmuladd(vabs(response[j].hi), terms[j].norm, size)
    size = size * vsplat(PERFECT)
    left = vif_less(size * size, response[last].hi, response[last].hi, vzero())
    variance = vif_less(vzero(), df, left / df, vsplat(NAN))
    scale = means_of(state)[last].scale
    for j in range(last):
        unit = scale * terms[j].per_scale * terms[j].kept
        params[j] = (vzero() - response[j].hi) * unit
        errors[j] = vsqrt(terms[j].variance * variance) * unit
    if solver.intercept:
        solver.answers[0] = vdd.add(
            mean_value(&means_of(state)[last]),
            vdd.scaled(dot_means(terms, response, last, vdd.of(vzero())), scale),
        ).hi
        solver.answers[solver.n_terms] = vsqrt(leverage * variance) * (scale / root_weight)
    explained = vif_less(vzero(), left, vmin(explained / total, vsplat(1.0)), vsplat(1.0))
    solver.answers[2 * solver.n_terms] = vif_less(vzero(), total, explained, vsplat(NAN))


cdef inline void fit_lanes(
    Solver* solver, Head* state, Py_ssize_t first, Py_ssize_t step, Py_ssize_t stop
) noexcept nogil:
    """Write the fits to rows `first`, `first + step` and so on of the estimates, as far as `stop`."""
    cdef Py_ssize_t n_terms = solver.n_terms
    cdef const double* answers
    cdef Py_ssize_t j, row
    cdef int lane
    solver.answers[2 * n_terms + 1] = count_observations(solver, state)
    if first + (LANES - 1) * step >= solver.first_fit:
        solve_lanes(solver, state)
    for lane in range(LANES):
        row = first + lane * step
        if row >= stop:
            break
        answers = <const double*>solver.answers + lane
        solver.nobs[row] = answers[(2 * n_terms + 1) * LANES]
        if row >= solver.first_fit and solver.nobs[row] >= solver.min_rows:
            solver.rsquared[row] = answers[2 * n_terms * LANES]
            for j in range(n_terms):
                solver.params[row * n_terms + j] = answers[j * LANES]
                solver.std_errors[row * n_terms + j] = answers[(n_terms + j) * LANES]
        else:
            solver.rsquared[row] = NAN
            for j in range(n_terms):
                solver.params[row * n_terms + j] = solver.std_errors[row * n_terms + j] = NAN
