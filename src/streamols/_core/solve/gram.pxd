# The cross products of some columns, scaled and ready to factorise, and the rules for what counts as zero.

from libc.math cimport hypot, sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport LANES, power_of_two
from streamols._core.kernels.cholesky cimport Cholesky, open_cholesky
from streamols._core.solve.fit cimport Fit
from streamols._core.solve.limits cimport FLAT, PERFECT, RANK_NOISE
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, entry, mean_of, norm_of, open_sums, uncentre


cdef inline double variation(const Sums* sums, const Sums* centred, Py_ssize_t column) noexcept:
    """A column's length in `sums`, or 0 if that is only the rounding of double-double itself."""
    cdef double norm = norm_of(sums, column)
    return norm if norm > FLAT * abs(centred.origin[column]) * sqrt(centred.weight.hi) else 0.0


cdef inline double above_noise(double squares, double term_size) noexcept:
    """A sum of squares, or 0 if it cannot be told from that among the terms that cancel in it."""
    return squares if squares > (PERFECT * term_size) ** 2 else 0.0


cdef inline const Sums* cross_products(Moments moments, bint centred, Sums* spare, Arena arena) except NULL:
    """About the means, or else about zero and kept in `spare`."""
    if centred:
        return &moments.state.values
    open_sums(spare, arena, moments.state.values.width)
    uncentre(spare, &moments.state.values)
    return spare


cdef inline Fit open_fit(Moments moments, predictors, responses, bint intercept):
    cdef Fit fit = Fit.__new__(Fit)
    cdef Py_ssize_t n_predictors = len(predictors)
    cdef Py_ssize_t n_responses = len(responses)
    cdef Py_ssize_t width = n_predictors + n_responses
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t column
    fit.arena = Arena.__new__(Arena)
    fit.moments = moments
    fit.n_predictors = n_predictors
    fit.n_responses = n_responses
    fit.has_intercept = intercept
    open_cholesky(&fit.factor, fit.arena, n_predictors, width + 1, True, True)
    fit.slopes_hi = fit.arena.zeros(2 * n_responses * fit.factor.stride + 4 * width + 5 * n_responses)
    fit.slopes_lo = fit.slopes_hi + n_responses * fit.factor.stride
    fit.scales = fit.slopes_lo + n_responses * fit.factor.stride
    fit.norms = fit.scales + width
    fit.columns = <Py_ssize_t*>(fit.scales + 3 * width)
    fit.explained = fit.scales + 4 * width
    fit.unexplained = fit.explained + n_responses
    fit.term_sizes = fit.explained + 2 * n_responses
    fit.intercepts = <dd.Pair*>(fit.explained + 3 * n_responses)
    for column in (*predictors, *responses):
        if not 0 <= column < moments.state.values.width:
            raise IndexError(f"no column {column} among {moments.state.values.width}")
        fit.columns[j] = column
        j += 1
    return fit


cdef inline void load_gram(Fit fit, const Sums* sums, double tolerance, double ridge) noexcept:
    """Fill the factor with the cross products and the means, and set the rank rule."""
    cdef Cholesky* factor = &fit.factor
    cdef const Sums* centred = &fit.moments.state.values
    cdef Py_ssize_t n_predictors = fit.n_predictors
    cdef Py_ssize_t width = n_predictors + fit.n_responses
    cdef double* shrink = fit.norms + width
    cdef dd.Pair root_weight = dd.square_root(centred.weight)
    cdef dd.Pair value
    cdef double length, norm, penalty
    cdef Py_ssize_t i, j, column
    for i in range(width):
        column = fit.columns[i]
        length = hypot(centred.origin[column] * root_weight.hi, norm_of(centred, column))
        norm = variation(sums, centred, column)
        penalty = sqrt(ridge) if i < n_predictors else 0.0
        fit.scales[i] = power_of_two(max(norm, penalty)) or 1.0
        fit.norms[i] = norm / fit.scales[i]
        shrink[i] = sums.scale[column] / fit.scales[i] if norm else 0.0
        for j in range(min(i + 1, n_predictors)):
            value = dd.scaled(entry(sums, column, fit.columns[j]), shrink[i] * shrink[j])
            if i == j:
                value = dd.add(value, dd.of(ridge / fit.scales[i] / fit.scales[i]))
            dd.store(factor.hi, factor.lo, i * factor.stride + j, value)
        if i < n_predictors:
            factor.floors[i] = tolerance * fit.norms[i] ** 2
            factor.noise[i] = RANK_NOISE * fit.norms[i]
            if not ridge:  # a penalty settles what the rounding of the input leaves open
                factor.noise[i] += fit.moments.roundoff[column] * length / fit.scales[i]
            if fit.has_intercept and norm:
                value = dd.multiply(dd.scaled(mean_of(centred, column), 1.0 / fit.scales[i]), root_weight)
                dd.store(factor.hi, factor.lo, width * factor.stride + i, value)


cdef inline void add_multiple(
    double* hi, double* lo, dd.Pair multiple, const double* row_hi, const double* row_lo, Py_ssize_t length
) noexcept nogil:
    """Add a multiple of one row to another. Both are padded with zeros to whole vectors."""
    cdef vdd.Pair times = vdd.splat(multiple)
    cdef Py_ssize_t k = 0
    while k < length:
        vdd.store(hi, lo, k, vdd.add_product(vdd.load(hi, lo, k), times, vdd.load(row_hi, row_lo, k)))
        k += LANES


cdef inline void scale_row(double* hi, double* lo, dd.Pair multiple, Py_ssize_t length) noexcept nogil:
    cdef vdd.Pair times = vdd.splat(multiple)
    cdef Py_ssize_t k = 0
    while k < length:
        vdd.store(hi, lo, k, vdd.multiply(vdd.load(hi, lo, k), times))
        k += LANES
