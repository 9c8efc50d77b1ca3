"""Symmetric elimination in lanes. The contract is in lane_solver.pxd.

The last column is the response. Once column j is taken out of a later row, that row's entry j holds minus its
coefficient on column j. So each pivot's row shows the combination that the rank rule asks about, and the
response's row ends as minus the slopes.
"""

cimport cython
from libc.math cimport NAN

from streamols._core.arena cimport new_arena
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, specialised, vabs, vif_less, vleast, vmax, vmin, vmuladd, vreciprocal_or_zero, vsplat,
    vsqrt, vsum, vzero,
)
from streamols._core.batched.lanes cimport lane_means, new_lane_matrix, pair_if_less, pair_of, uncentre_lanes
from streamols._core.batched.record cimport (
    DISCOUNTS, N_ROWS, ORIGIN, SCALE, SQUARED_DISCOUNTS, WEIGHT, mean_at, product_at, triangle,
)
from streamols._core.kernels.rank cimport (
    vabove_noise, vadd_noise, vcolumn_noise, vfloor_for, vleast_pivot, vvariation,
)

from streamols._core.batched.estimates import Estimates


cdef enum:
    ROUGH, EXACT, N_PRECISIONS


cdef enum:  # the figures of a fit
    RSQUARED, RESIDUAL_STD, FORECAST
    COUNT  # of observations, whatever their age
    NOBS
    INFLATION  # what scales discounted weights to add up to NOBS
    N_FIGURES


cdef enum:
    MIN_ROUGH_WIDTH = 8  # with fewer columns, float64 would save little
    MOST_DOUBT = 100_000  # times a few roundings of float64, it still leaves ten digits


cdef extern from * nogil:
    Term[::1] view_terms "VIEW_1"(void* data, Py_ssize_t size, Py_ssize_t n)
    const double CERTAIN_DOUBT "1e50"
    # From the promise of ten digits: a coefficient's tolerance stops shrinking here, and so does R²'s.
    const double MOST_DF "1e4"
    const double LEAST_RSQUARED "1e-8"
    # A point obeys a relation among columns if it misses by at most this share of the terms that cancel.
    const double SLACK "1e-6"
    const double ROUNDING "0x1p-50"


@cython.final
cdef class Fits:
    def __cinit__(
        self, Py_ssize_t count, const double[::1] roundoff, bint intercept, double tolerance, bint frequency,
        double min_rows, bint of_windows=False, bint is_discounted=False,
    ):
        self.roundoff = roundoff
        self.width = roundoff.shape[0]
        self.n_terms = self.width - 1 + intercept
        self.intercept, self.tolerance, self.frequency = intercept, tolerance, frequency
        self.min_rows, self.of_windows, self.is_discounted = min_rows, of_windows, is_discounted
        self.cycles = self.width * (self.width + 10.0) ** 2 / 3.0  # about what one fit costs
        self.estimates = Estimates.empty(count, self.n_terms, of_windows)
        self.params, self.std_errors, self.rsquared, self.nobs = self.estimates[:4]
        if of_windows:
            self.residual_std, self.forecast = self.estimates[4:]


@cython.final
cdef class LaneSolver:
    def __cinit__(self, Fits fits not None):
        self.arena = new_arena()
        self.fits = fits
        self.terms = view_terms(self.arena.zeros(fits.width, sizeof(Term)), sizeof(Term), fits.width)
        self.matrix = new_lane_matrix(self.arena, N_PRECISIONS, 2 * triangle(fits.width))
        self.pivots = new_lane_matrix(self.arena, N_PRECISIONS, 2 * fits.width)
        self.params = new_lane_matrix(self.arena, N_PRECISIONS, fits.n_terms)
        self.std_errors = new_lane_matrix(self.arena, N_PRECISIONS, fits.n_terms)
        self.figures = new_lane_matrix(self.arena, N_PRECISIONS, N_FIGURES)
        self.probe = new_lane_matrix(self.arena, 1, 1)


cdef int require_range(LaneSolver solver) except -1:
    if not vsum(solver.probe[0, 0]) == 0.0:
        raise ValueError("the values are too large: the length of a column exceeds float64")
    return 0


cdef inline vdd.Pair entry(vec[:, ::1] values, Py_ssize_t k, bint exact) noexcept nogil:
    if exact:
        return vdd.pair(values[EXACT, 2 * k], values[EXACT, 2 * k + 1])
    return vdd.of(values[ROUGH, k])


cdef inline specialised set_entry(
    vec[:, ::1] values, Py_ssize_t k, vdd.Pair value, bint exact
) noexcept nogil:
    if exact:
        values[EXACT, 2 * k] = value.hi
        values[EXACT, 2 * k + 1] = value.lo
    else:
        values[ROUGH, k] = value.hi


cdef inline vdd.Pair add_product(vdd.Pair total, vdd.Pair a, vdd.Pair b, bint exact) noexcept nogil:
    return vdd.add_product(total, a, b) if exact else vdd.of(vmuladd(a.hi, b.hi, total.hi))


cdef void measure_columns(LaneSolver solver, Lanes lanes, Py_ssize_t state) noexcept nogil:
    cdef vec root_weight = vsqrt(lanes.states[state, WEIGHT])
    cdef vec origin, scale, squares, level, length
    cdef vdd.Pair mean
    cdef Term* term
    cdef Py_ssize_t j
    for j in range(lanes.width):
        term = &solver.terms[j]
        origin = lanes.states[state, mean_at(j, ORIGIN)]
        scale = lanes.states[state, mean_at(j, SCALE)]
        squares = lanes.states[state, product_at(lanes.width, j, j)]
        solver.probe[0, 0] = vmuladd(origin, vzero(), vmuladd(scale, vzero(), solver.probe[0, 0]))
        term.per_scale = vreciprocal_or_zero(scale)
        level = vabs(origin) * term.per_scale * root_weight
        term.norm = vvariation(vsqrt(vmax(squares, vzero())), level)
        mean = lane_means(lanes, state, j)
        if solver.fits.of_windows and j < lanes.width - 1:
            term.step = vdd.pair(solver.point[HI, j], solver.point[LO, j])
            if solver.fits.intercept:
                term.step = vdd.subtract(term.step, mean)
        term.mean = vdd.scaled(mean, term.per_scale)
        term.mean = pair_if_less(vzero(), term.norm, term.mean, vdd.of(vzero()))
        length = vsqrt(vmuladd(level, level, squares)) if solver.fits.intercept else term.norm
        term.noise = vif_less(
            vzero(), term.norm, vcolumn_noise(term.norm, length, solver.fits.roundoff[j]), vzero()
        )
        term.variance = vzero()


cdef inline specialised load_matrix(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, bint exact
) noexcept nogil:
    """With zeros for a column that does not vary."""
    cdef vdd.Pair product
    cdef vec varies
    cdef Py_ssize_t i, j
    for i in range(lanes.width):
        for j in range(i + 1):
            product = pair_of(lanes, state, product_at(lanes.width, i, j))
            varies = vmin(solver.terms[i].norm, solver.terms[j].norm)
            set_entry(
                solver.matrix, triangle(i) + j, pair_if_less(vzero(), varies, product, vdd.of(vzero())), exact
            )


cdef inline specialised add_pivots(
    LaneSolver solver, Py_ssize_t row, vdd.Pair multiplier, Py_ssize_t start, Py_ssize_t stop, bint exact
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(start, stop):
        set_entry(solver.matrix, row + k, add_product(
            entry(solver.matrix, row + k, exact), multiplier, entry(solver.pivots, k, exact), exact
        ), exact)


cdef inline specialised add_means(
    LaneSolver solver, Py_ssize_t i, vdd.Pair* total, bint exact
) noexcept nogil:
    """Add row i's combination of the earlier columns' means."""
    cdef Py_ssize_t k
    for k in range(i):
        total[0] = add_product(
            total[0], entry(solver.matrix, triangle(i) + k, exact), solver.terms[k].mean, exact
        )


cdef inline specialised eliminate_column(LaneSolver solver, Py_ssize_t j, bint exact) noexcept nogil:
    """Take column j out of the later ones, unless it is aliased."""
    cdef Py_ssize_t row = triangle(j)
    cdef vec noise = solver.terms[j].noise
    cdef vdd.Pair pivot = entry(solver.matrix, row + j, exact)
    cdef vdd.Pair inverse, multiplier, coefficient
    cdef vec least
    cdef Py_ssize_t i, k
    for k in range(j):
        noise = vadd_noise(noise, entry(solver.matrix, row + k, exact).hi, solver.terms[k].noise)
    least = vleast_pivot(noise, vfloor_for(solver.terms[j].norm, solver.fits.tolerance))
    solver.terms[j].least = least
    inverse = pair_if_less(least, pivot.hi, vdd.divide(vdd.of(vsplat(1.0)), pivot), vdd.of(vzero()))
    solver.terms[j].variance = inverse.hi
    for k in range(j):
        coefficient = entry(solver.matrix, row + k, exact)
        set_entry(solver.pivots, k, coefficient, exact)
        solver.terms[k].variance = vmuladd(
            coefficient.hi * inverse.hi, coefficient.hi, solver.terms[k].variance
        )
    for i in range(j + 1, solver.fits.width):
        row += i
        multiplier = entry(solver.matrix, row + j, exact)
        set_entry(solver.pivots, i, multiplier, exact)
        multiplier = vdd.negated(multiplier)
        multiplier = vdd.multiply(multiplier, inverse) if exact else vdd.scaled(multiplier, inverse.hi)
        add_pivots(solver, row, multiplier, 0, j, exact)
        set_entry(solver.matrix, row + j, multiplier, exact)
        add_pivots(solver, row, multiplier, j + 1, i + 1, exact)


cdef inline void count_observations(LaneSolver solver, Lanes lanes, Py_ssize_t state) noexcept nogil:
    """Discounts d count as frequencies once they are scaled to add up to (Σd)² / Σd²."""
    cdef vec count = lanes.states[state, N_ROWS]
    cdef vec inflation = vsplat(1.0)
    cdef vec nobs
    if solver.fits.is_discounted:
        inflation = lanes.states[state, DISCOUNTS] / lanes.states[state, SQUARED_DISCOUNTS]
        nobs = vif_less(vzero(), count, inflation * lanes.states[state, DISCOUNTS], vzero())
    else:
        nobs = count = lanes.states[state, WEIGHT] if solver.fits.frequency else count
    solver.figures[EXACT, COUNT] = count
    solver.figures[EXACT, NOBS] = nobs
    solver.figures[EXACT, INFLATION] = inflation


cdef inline specialised require_estimable(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, vec* forecast, bint exact
) noexcept nogil:
    """A forecast is NaN unless its point obeys each relation that made a column aliased."""
    cdef vec per_weight = solver.figures[EXACT, NOBS] / lanes.states[state, WEIGHT]
    cdef vec miss, size, part, allowed
    cdef Py_ssize_t j, k
    for j in range(lanes.width - 1):
        miss = solver.terms[j].step.hi * solver.terms[j].per_scale
        size = vabs(miss)
        for k in range(j):
            part = entry(solver.matrix, triangle(j) + k, exact).hi
            part = part * solver.terms[k].step.hi * solver.terms[k].per_scale
            miss, size = miss + part, size + vabs(part)
        allowed = vmuladd(size, vsplat(SLACK), vsqrt(solver.terms[j].least * per_weight))
        # A column that did not vary has to keep its value.
        miss = vif_less(vzero(), solver.terms[j].norm, miss, solver.terms[j].step.hi)
        allowed = vif_less(
            vzero(), solver.terms[j].norm, allowed, vabs(solver.point[HI, j]) * vsplat(ROUNDING)
        )
        miss = vif_less(vzero(), solver.terms[j].variance, vzero(), vabs(miss))
        forecast[0] = vif_less(allowed, miss, vsplat(NAN), forecast[0])


cdef inline specialised predict(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, vec* forecast, bint exact
) noexcept nogil:
    """From the means, since the intercept may be far larger than any forecast."""
    cdef Py_ssize_t last = lanes.width - 1
    cdef vdd.Pair fall = vdd.of(vzero())
    cdef vec least_variance = vsplat(1.0)
    cdef Py_ssize_t j
    for j in range(last):
        fall = add_product(
            fall, entry(solver.matrix, triangle(last) + j, exact),
            vdd.scaled(solver.terms[j].step, solver.terms[j].per_scale), exact,
        )
        least_variance = vmin(least_variance, solver.terms[j].variance)
    fall = vdd.scaled(fall, lanes.states[state, mean_at(last, SCALE)])
    forecast[0] = vdd.subtract(lane_means(lanes, state, last), fall).hi if solver.fits.intercept else -fall.hi
    if not vleast(least_variance) > 0.0:
        require_estimable(solver, lanes, state, forecast, exact)


cdef inline void measure_doubt(
    LaneSolver solver, vec size, vec explained, vec left, vec df, vec* out
) noexcept nogil:
    """By how much the fit magnifies relative errors in the cross products, against its tolerances.

    Errors of ε‖a‖‖b‖ move the residual sum by ε · size², a variance factor by a share ε · spread², and a
    coefficient by ε · size · spread times its standard error over the residual's.
    """
    cdef vec norm = solver.terms[solver.fits.width - 1].norm
    cdef vec spread = vsplat(1.0)
    cdef vec doubt, variance
    cdef Py_ssize_t j
    for j in range(solver.fits.width - 1):
        variance = solver.terms[j].variance
        # Whether a column that varies is aliased is for double-double to say.
        spread = spread + solver.terms[j].norm * vif_less(
            vzero(), variance, vsqrt(variance), vsplat(CERTAIN_DOUBT)
        )
    doubt = spread * spread + size * size / left + size * spread * vsqrt(vmin(df, vsplat(MOST_DF)) / left)
    explained = vmax(explained, vsplat(LEAST_RSQUARED) * norm * norm)
    out[0] = doubt + vsplat(2.0) * size * (size - norm) / explained


cdef inline specialised solve_lanes(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, bint exact, vec* doubt
) noexcept nogil:
    """Fill the answers of one precision, and for the rough one its doubt."""
    cdef Py_ssize_t precision = EXACT if exact else ROUGH
    cdef Py_ssize_t first = solver.fits.intercept
    cdef Py_ssize_t last = lanes.width - 1
    cdef Py_ssize_t response = triangle(last)
    cdef vec scale = lanes.states[state, mean_at(last, SCALE)]
    cdef vec root_weight = vsqrt(lanes.states[state, WEIGHT])
    cdef vec df = solver.figures[EXACT, NOBS] - vsplat(first)
    cdef vec size = solver.terms[last].norm
    cdef vec explained = vzero()
    cdef vec leverage = vsplat(1.0)  # of the point zero, times the weight
    cdef vdd.Pair at_means
    cdef vec total, inverse, part, left, variance, unit
    cdef Py_ssize_t j
    load_matrix(solver, lanes, state, exact)
    total = entry(solver.matrix, response + last, exact).hi
    for j in range(last):
        part = entry(solver.matrix, response + j, exact).hi
        eliminate_column(solver, j, exact)
        inverse = solver.terms[j].variance
        explained = vmuladd(part * inverse, part, explained)
        df = df - vif_less(vzero(), inverse, vsplat(1.0), vzero())
        if first:
            at_means = solver.terms[j].mean
            add_means(solver, j, &at_means, exact)
            part = at_means.hi * root_weight
            leverage = vmuladd(part * inverse, part, leverage)
    for j in range(last):
        size = vmuladd(vabs(entry(solver.matrix, response + j, exact).hi), solver.terms[j].norm, size)
    left = vabove_noise(entry(solver.matrix, response + last, exact).hi, size)
    variance = vif_less(vzero(), df, left / df, vsplat(NAN))
    for j in range(last):
        unit = vif_less(vzero(), solver.terms[j].variance, scale * solver.terms[j].per_scale, vsplat(NAN))
        solver.params[precision, first + j] = (vzero() - entry(solver.matrix, response + j, exact).hi) * unit
        solver.std_errors[precision, first + j] = vsqrt(solver.terms[j].variance * variance) * unit
    if first:
        at_means = vdd.of(vzero())
        add_means(solver, last, &at_means, exact)
        solver.params[precision, 0] = vdd.add(lane_means(lanes, state, last), vdd.scaled(at_means, scale)).hi
        solver.std_errors[precision, 0] = vsqrt(leverage * variance) * (scale / root_weight)
    part = vif_less(vzero(), left, vmin(explained / total, vsplat(1.0)), vsplat(1.0))
    solver.figures[precision, RSQUARED] = vif_less(vzero(), total, part, vsplat(NAN))
    if solver.fits.of_windows:
        solver.figures[precision, RESIDUAL_STD] = vsqrt(variance * solver.figures[EXACT, INFLATION]) * scale
        predict(solver, lanes, state, &solver.figures[precision, FORECAST], exact)
    if not exact:
        measure_doubt(solver, size, explained, left, df, doubt)


cdef inline specialised keep_rough(vec[:, ::1] answers, Py_ssize_t count, vec doubt) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        answers[EXACT, k] = vif_less(doubt, vsplat(MOST_DOUBT), answers[ROUGH, k], answers[EXACT, k])


cdef void answer(LaneSolver solver, Lanes lanes, Py_ssize_t state) noexcept nogil:
    """A wide model is tried in float64 first. The answers end up among the exact ones."""
    cdef bint tries_rough = lanes.width >= MIN_ROUGH_WIDTH
    cdef vec limit = vsplat(MOST_DOUBT)
    cdef vec doubt = limit
    if not solver.fits.intercept:
        uncentre_lanes(lanes, state)
    measure_columns(solver, lanes, state)
    if tries_rough:
        solve_lanes(solver, lanes, state, False, &doubt)
        doubt = vif_less(solver.figures[EXACT, COUNT], vsplat(solver.fits.min_rows), vzero(), doubt)
    if not tries_rough or vsum(vif_less(doubt, limit, vzero(), limit)):
        solve_lanes(solver, lanes, state, True, &doubt)
    if tries_rough:
        keep_rough(solver.params, solver.fits.n_terms, doubt)
        keep_rough(solver.std_errors, solver.fits.n_terms, doubt)
        keep_rough(solver.figures, COUNT, doubt)


cdef inline double in_lane(const vec* values, int lane) noexcept nogil:
    return (<const double*>values)[lane]


cdef void fit_lanes_to(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, const Py_ssize_t* rows, const Py_ssize_t* due,
    double* forecasts,
) noexcept nogil:
    cdef bint[LANES] fitted
    cdef bint has_fit = False
    cdef Py_ssize_t j, row
    cdef int lane
    count_observations(solver, lanes, state)
    for lane in range(LANES):
        fitted[lane] = due[lane] and in_lane(&solver.figures[EXACT, COUNT], lane) >= solver.fits.min_rows
        has_fit |= fitted[lane]
    if has_fit:
        answer(solver, lanes, state)
    for lane in range(LANES):
        row = rows[lane]
        if row < 0:
            continue
        solver.fits.nobs[row] = in_lane(&solver.figures[EXACT, NOBS], lane)
        if fitted[lane]:
            for j in range(solver.fits.n_terms):
                solver.fits.params[row, j] = in_lane(&solver.params[EXACT, j], lane)
                solver.fits.std_errors[row, j] = in_lane(&solver.std_errors[EXACT, j], lane)
        else:
            for j in range(solver.fits.n_terms):
                solver.fits.params[row, j] = solver.fits.std_errors[row, j] = NAN
        solver.fits.rsquared[row] = in_lane(&solver.figures[EXACT, RSQUARED], lane) if fitted[lane] else NAN
        if solver.fits.of_windows:
            solver.fits.residual_std[row] = (
                in_lane(&solver.figures[EXACT, RESIDUAL_STD], lane) if fitted[lane] else NAN
            )
            forecasts[lane] = in_lane(&solver.figures[EXACT, FORECAST], lane) if fitted[lane] else NAN


cdef void fit_lanes(
    LaneSolver solver, Lanes lanes, Py_ssize_t state, Py_ssize_t first, Py_ssize_t step, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t[LANES] rows, due
    cdef int lane
    for lane in range(LANES):
        due[lane] = first + lane * step < stop
        rows[lane] = first + lane * step if due[lane] else -1
    fit_lanes_to(solver, lanes, state, rows, due, NULL)
