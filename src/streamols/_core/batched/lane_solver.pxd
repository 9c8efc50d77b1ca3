# A least-squares fit in each lane, under the rank rule of solver.pyx.
#
# The last column is the response. Symmetric elimination works in place: once column j is taken out of a
# later row, that row's entry j holds minus its coefficient on column j. So each pivot's row shows the
# combination that the rank rule asks about, and the response's row ends as minus the slopes.

from libc.math cimport NAN

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    LANES, specialised, vabs, vec, vif_less, vlane, vmax, vmin, vmuladd, vreciprocal_or_zero, vsplat, vsqrt,
    vsum, vzero,
)
from streamols._core.batched.lanes cimport (
    Gap, Head, Mean, mean_value, means_of, new_gaps, numbers_of, pair_if_less, products_of, triangle,
    uncentre_lanes,
)
from streamols._core.solve.limits cimport FLAT, PERFECT, RANK_NOISE


cdef enum:
    MIN_ROUGH_WIDTH = 8  # with fewer columns, float64 would save little
    MOST_DOUBT = 100_000  # times a few roundings of float64, it still leaves ten digits


ctypedef struct Term:  # all in the column's scale
    vdd.Pair mean
    vec per_scale, norm, noise
    vec variance  # its diagonal entry of the inverse; 0 if it is aliased


ctypedef struct Solver:
    Py_ssize_t width, n_terms, first_fit
    bint intercept, frequency
    double tolerance, min_rows
    const double* roundoff
    Term* terms
    Gap* gaps
    vec* pivot_row
    vec* high_parts  # of the cross products, or NULL if float64 is not tried
    vec* answers  # the coefficients, their errors and R²; then room for those from float64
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
    solver.answers = <vec*>arena.zeros((4 * solver.n_terms + 3) * LANES)
    solver.pivot_row = <vec*>arena.zeros(2 * solver.width * LANES)
    solver.high_parts = NULL
    if solver.width >= MIN_ROUGH_WIDTH:
        solver.high_parts = <vec*>arena.zeros(triangle(solver.width) * LANES)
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


cdef inline void measure_columns(Solver* solver, Head* state) noexcept nogil:
    """Fill in the terms, and clear the cross products of columns that do not vary."""
    cdef vdd.Pair* row = products_of(state, solver.width)
    cdef const Mean* mean
    cdef Term* term
    cdef vec root_weight = vsqrt(state.weight.hi)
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
        for j in range(i + 1):
            row[j] = pair_if_less(vzero(), vmin(term.norm, solver.terms[j].norm), row[j], vdd.of(vzero()))
        row += i + 1


cdef inline vdd.Pair entry(const vec* row, Py_ssize_t k, bint exact) noexcept nogil:
    """A row holds pairs if it is exact, and else high parts alone."""
    return (<const vdd.Pair*>row)[k] if exact else vdd.of(row[k])


cdef inline void set_entry(vec* row, Py_ssize_t k, vdd.Pair value, bint exact) noexcept nogil:
    if exact:
        (<vdd.Pair*>row)[k] = value
    else:
        row[k] = value.hi


cdef inline vdd.Pair add_product(vdd.Pair total, vdd.Pair a, vdd.Pair b, bint exact) noexcept nogil:
    return vdd.add_product(total, a, b) if exact else vdd.of(vmuladd(a.hi, b.hi, total.hi))


cdef inline specialised add_multiple(
    vec* row, vdd.Pair multiplier, const vec* other, Py_ssize_t start, Py_ssize_t stop, bint exact
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(start, stop):
        set_entry(row, k, add_product(entry(row, k, exact), multiplier, entry(other, k, exact), exact), exact)


cdef inline specialised add_means(
    vdd.Pair* total, const Term* terms, const vec* row, Py_ssize_t count, bint exact
) noexcept nogil:
    """Add a row's combination of the first columns' means."""
    cdef Py_ssize_t k
    for k in range(count):
        total[0] = add_product(total[0], entry(row, k, exact), terms[k].mean, exact)


cdef inline specialised eliminate_column(Solver* solver, vec* row, Py_ssize_t j, bint exact) noexcept nogil:
    """Take column j, whose row is given, out of the later ones, unless it is aliased."""
    cdef Term* terms = solver.terms
    cdef vec* pivots = solver.pivot_row
    cdef vec noise = terms[j].noise
    cdef vdd.Pair pivot = entry(row, j, exact)
    cdef vdd.Pair inverse, multiplier
    cdef vec floor, part
    cdef Py_ssize_t i, k
    for k in range(j):
        noise = vmuladd(vabs(entry(row, k, exact).hi), terms[k].noise, noise)
    floor = vmax(noise * noise, vsplat(solver.tolerance) * terms[j].norm * terms[j].norm)
    inverse = pair_if_less(floor, pivot.hi, vdd.divide(vdd.of(vsplat(1.0)), pivot), vdd.of(vzero()))
    terms[j].variance = inverse.hi
    for k in range(j):
        set_entry(pivots, k, entry(row, k, exact), exact)
        part = entry(row, k, exact).hi
        terms[k].variance = vmuladd(part * inverse.hi, part, terms[k].variance)
    for i in range(j + 1, solver.width):
        row += i * (1 + exact)
        set_entry(pivots, i, entry(row, j, exact), exact)
        multiplier = vdd.negated(entry(row, j, exact))
        multiplier = vdd.multiply(multiplier, inverse) if exact else vdd.scaled(multiplier, inverse.hi)
        add_multiple(row, multiplier, pivots, 0, j, exact)
        set_entry(row, j, multiplier, exact)
        add_multiple(row, multiplier, pivots, j + 1, i + 1, exact)


cdef inline vec count_observations(const Solver* solver, const Head* state) noexcept nogil:
    if solver.frequency:
        return state.weight.hi
    return state.n_rows


cdef inline vec measure_doubt(const Solver* solver, vec size, vec explained, vec left, vec df) noexcept nogil:
    """By how much the fit magnifies relative errors in the cross products, against its tolerances.

    Errors of ε‖a‖‖b‖ move the residual sum by ε · size², a variance factor by a share ε · spread², and a
    coefficient by ε · size · spread times its standard error over the residual's.
    """
    cdef vec norm = solver.terms[solver.width - 1].norm
    cdef vec spread = vsplat(1.0)
    cdef vec doubt
    cdef const Term* term
    cdef Py_ssize_t j
    for j in range(solver.width - 1):
        term = &solver.terms[j]
        # Whether a column that varies is aliased is for double-double to say.
        spread = spread + term.norm * vif_less(vzero(), term.variance, vsqrt(term.variance), vsplat(1e50))
    doubt = spread * spread + size * size / left + size * spread * vsqrt(vmin(df, vsplat(1e4)) / left)
    return doubt + vsplat(2.0) * size * (size - norm) / vmax(explained, vsplat(1e-8) * norm * norm)


cdef inline specialised solve_lanes(
    Solver* solver, const Head* state, vec* products, vec* answers, bint exact
) noexcept nogil:
    """This spoils the products. The answer after R² is the doubt, unless they are exact."""
    cdef Py_ssize_t last = solver.width - 1
    cdef Term* terms = solver.terms
    cdef const Mean* mean = &means_of(state)[last]
    cdef const vec* response = products + triangle(last) * (1 + exact)
    cdef vec* params = answers + solver.intercept
    cdef vec* errors = params + solver.n_terms
    cdef vec root_weight = vsqrt(state.weight.hi)
    cdef vec df = count_observations(solver, state) - vsplat(solver.intercept)
    cdef vec total = entry(response, last, exact).hi
    cdef vec size = terms[last].norm
    cdef vec explained = vzero()
    cdef vec leverage = vsplat(1.0)  # of the point zero, times the weight
    cdef vdd.Pair at_means
    cdef vec inverse, part, left, variance, unit
    cdef Py_ssize_t j
    for j in range(last):
        part = entry(response, j, exact).hi
        eliminate_column(solver, products, j, exact)
        inverse = terms[j].variance
        explained = vmuladd(part * inverse, part, explained)
        df = df - vif_less(vzero(), inverse, vsplat(1.0), vzero())
        if solver.intercept:
            at_means = terms[j].mean
            add_means(&at_means, terms, products, j, exact)
            part = at_means.hi * root_weight
            leverage = vmuladd(part * inverse, part, leverage)
        products += (j + 1) * (1 + exact)
    for j in range(last):
        size = vmuladd(vabs(entry(response, j, exact).hi), terms[j].norm, size)
    left = entry(response, last, exact).hi
    left = vif_less(size * size * vsplat(PERFECT * PERFECT), left, left, vzero())
    variance = vif_less(vzero(), df, left / df, vsplat(NAN))
    for j in range(last):
        unit = vif_less(vzero(), terms[j].variance, mean.scale * terms[j].per_scale, vsplat(NAN))
        params[j] = (vzero() - entry(response, j, exact).hi) * unit
        errors[j] = vsqrt(terms[j].variance * variance) * unit
    if solver.intercept:
        at_means = vdd.of(vzero())
        add_means(&at_means, terms, response, last, exact)
        answers[0] = vdd.add(mean_value(mean), vdd.scaled(at_means, mean.scale)).hi
        answers[solver.n_terms] = vsqrt(leverage * variance) * (mean.scale / root_weight)
    part = vif_less(vzero(), left, vmin(explained / total, vsplat(1.0)), vsplat(1.0))
    answers[2 * solver.n_terms] = vif_less(vzero(), total, part, vsplat(NAN))
    if not exact:
        answers[2 * solver.n_terms + 1] = measure_doubt(solver, size, explained, left, df)


cdef inline void answer(Solver* solver, Head* state) noexcept nogil:
    """A wide model is tried in float64 first. Each lane's answers depend on that lane alone."""
    cdef vdd.Pair* products = products_of(state, solver.width)
    cdef Py_ssize_t n_answers = 2 * solver.n_terms + 1
    cdef vec* rough = solver.answers + n_answers
    cdef vec limit = vsplat(MOST_DOUBT)
    cdef vec doubt = limit
    cdef Py_ssize_t k
    if not solver.intercept:
        uncentre_lanes(state, solver.gaps, solver.width)
    measure_columns(solver, state)
    if solver.high_parts:
        for k in range(triangle(solver.width)):
            solver.high_parts[k] = products[k].hi
        solve_lanes(solver, state, solver.high_parts, rough, False)
        doubt = rough[n_answers]
        doubt = vif_less(count_observations(solver, state), vsplat(solver.min_rows), vzero(), doubt)
    if not solver.high_parts or vsum(vif_less(doubt, limit, vzero(), limit)):
        solve_lanes(solver, state, <vec*>products, solver.answers, True)
    for k in range(n_answers if solver.high_parts else 0):
        solver.answers[k] = vif_less(doubt, limit, rough[k], solver.answers[k])


cdef inline void fit_lanes(
    Solver* solver, Head* state, Py_ssize_t first, Py_ssize_t step, Py_ssize_t stop
) noexcept nogil:
    """Write the fits to rows `first`, `first + step` and so on of the estimates, as far as `stop`."""
    cdef Py_ssize_t n_terms = solver.n_terms
    cdef const double* answers
    cdef Py_ssize_t j, row
    cdef int lane
    if first + (LANES - 1) * step >= solver.first_fit:
        answer(solver, state)
    for lane in range(LANES):
        row = first + lane * step
        if row >= stop:
            break
        answers = <const double*>solver.answers + lane
        solver.nobs[row] = vlane(count_observations(solver, state), lane)
        if row >= solver.first_fit and solver.nobs[row] >= solver.min_rows:
            solver.rsquared[row] = answers[2 * n_terms * LANES]
            for j in range(n_terms):
                solver.params[row * n_terms + j] = answers[j * LANES]
                solver.std_errors[row * n_terms + j] = answers[(n_terms + j) * LANES]
        else:
            solver.rsquared[row] = NAN
            for j in range(n_terms):
                solver.params[row * n_terms + j] = solver.std_errors[row * n_terms + j] = NAN
