"""A fit as the second passes see it: maps from a row to its whitened predictors and its residual."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, hypot, isfinite, sqrt

from streamols._core.arena cimport (
    Arena, copy_matrix, copy_vector, new_arena, new_indices, new_pair_matrix, new_pair_vector, new_vector,
)
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HI, power_of_two
from streamols._core.moments.moments cimport ABOUT_ZERO, DISCOUNTS, former_length
from streamols._core.moments.sums cimport Sums, mean_of

import numpy as np

from streamols._core.solve.solver import solve


cdef enum:
    CANCELLATION = 2000  # terms may be this many times the size of their sum before it is compensated
    SMALL_FIT = 1000  # rows; their residuals are always compensated, so that round numbers stay round


cdef extern from *:
    const double WHOLE_NUMBER_ROUNDING "0x1p-85"  # whole numbers are exact, so this is the arithmetic's
    # Within these shares, a second pass's sums are those of the fit.
    const double SAME_SUMS "1e-9"
    const double SAME_TERMS "1e-14"
    const double MARGIN "100.0"
    # A robust variance is only rounding below these shares of its terms, and of the ordinary variance.
    const double SANDWICH_ROUNDING "1e-13"
    const double RESIDUAL_ROUNDING "1e-20"


cdef void set_slopes(Basis self) noexcept:
    cdef Fit fit = self.reordered
    cdef Py_ssize_t fitted = fit.n_predictors
    cdef Py_ssize_t residual = fitted + 1
    cdef dd.Pair root_weight = dd.square_root(fit.moments.values.weight)
    cdef dd.Pair slope
    cdef Py_ssize_t term, k
    for term in range(fit.n_predictors):
        if fit.factor.aliased[term]:
            continue
        for k in range(term, fit.n_predictors):
            if not fit.factor.aliased[k]:
                slope = dd.multiply(dd.entry(fit.factor.inverse, term, k), root_weight)
                dd.set_entry(self.slopes, k, term, dd.scaled(slope, 1.0 / fit.scales[term]))
        slope = dd.scaled(dd.entry(fit.coefficients, 0, term), 1.0 / self.unit)
        dd.set_entry(self.slopes, fitted, term, slope)
        dd.set_entry(self.slopes, residual, term, dd.negated(slope))
    self.slopes[HI, residual, fit.n_predictors] = 1.0 / self.unit


cdef void set_constants(Basis self, const double[::1] origin) noexcept:
    """With an intercept, every map but the fitted value is zero at the means."""
    cdef Fit fit = self.reordered
    cdef Sums sums = fit.moments.values
    cdef dd.Pair level = mean_of(sums, self.response) if self.intercept else dd.of(0.0)
    cdef dd.Pair at_zero, at_origin, slope, mean
    cdef Py_ssize_t term, k
    level = dd.scaled(dd.subtract(level, dd.of(self.centre)), 1.0 / self.unit)
    for k in range(fit.n_predictors + 2):
        at_zero = at_origin = level if k == fit.n_predictors else dd.of(0.0)
        if self.intercept:
            for term in range(fit.n_predictors + 1):
                slope = dd.negated(dd.entry(self.slopes, k, term))
                mean = mean_of(sums, fit.columns[term])
                at_zero = dd.add_product(at_zero, slope, mean)
                at_origin = dd.add_product(at_origin, slope, dd.subtract(mean, dd.of(origin[term])))
        dd.set_item(self.at_zero, k, at_zero)
        dd.set_item(self.at_origin, k, at_origin)


cdef int open_maps(Basis self) except -1:
    cdef Arena arena = new_arena()
    cdef AffineMaps maps = AffineMaps.__new__(AffineMaps)
    cdef Fit fit = self.reordered
    cdef Py_ssize_t n_levels = self.n_levels
    cdef double[::1] origin = new_vector(arena, fit.n_predictors + 1)
    cdef Py_ssize_t k, level
    self.maps = maps
    self.slopes = new_pair_matrix(arena, fit.n_predictors + 2, fit.n_predictors + 1)
    self.at_zero = new_pair_vector(arena, fit.n_predictors + 2)
    self.at_origin = new_pair_vector(arena, fit.n_predictors + 2)
    if self.intercept:
        for k in range(n_levels, fit.n_predictors + 1):
            origin[k] = mean_of(fit.moments.values, fit.columns[k]).hi
    set_slopes(self)
    set_constants(self, origin)
    maps.arena = arena
    maps.n_levels = n_levels
    maps.derivation = self.derivation
    maps.slopes = self.slopes[:, n_levels:, n_levels:]
    maps.origin = origin[n_levels:]
    maps.at_zero = self.at_zero[:, n_levels:]
    maps.at_origin = self.at_origin[:, n_levels:]
    maps.n_terms = new_indices(arena, self.n_numbers + 2)
    maps.level_slopes = new_pair_matrix(arena, self.n_numbers + 2, n_levels + 2)
    for k in range(self.n_numbers + 2):
        maps.n_terms[k] = k + (k < self.n_numbers)
        for level in range(n_levels):
            dd.set_entry(maps.level_slopes, k, level + 1, dd.entry(self.slopes, n_levels + k, level))
    return 0


cdef dd.Pair fitted_at_means(Fit fit) noexcept:
    """For a fit without an intercept."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t j
    for j in range(fit.n_predictors):
        total = dd.add_product(
            total, dd.entry(fit.coefficients, 0, j), mean_of(fit.moments.values, fit.columns[j])
        )
    return total


cdef double whitening_growth(Fit fit) except -1:
    """How many times larger than a whitened predictor the terms that add up to it can be."""
    cdef Arena arena = new_arena()
    cdef double[::1] sizes = new_vector(arena, fit.n_predictors)
    cdef double growth = 0.0
    cdef Py_ssize_t term, k
    for term in range(fit.n_predictors):
        for k in range(term, fit.n_predictors):
            if not fit.factor.aliased[k]:
                sizes[k] += abs(fit.factor.inverse[HI, term, k]) * fit.norms[term]
                growth = max(growth, sizes[k])
    return growth


cdef int set_scales(Basis self) except -1:
    cdef Fit fit = self.reordered
    cdef double root_weight = sqrt(self.weight)
    cdef double total = fit.response_norms(0)[2] / root_weight
    cdef dd.Pair mean = mean_of(fit.moments.values, self.response)
    cdef dd.Pair centre = mean if self.intercept else fitted_at_means(fit)
    cdef double size = hypot(total, mean.hi)
    size = max(size, former_length(fit.moments, ABOUT_ZERO, self.response) / root_weight)
    self.centre = centre.hi
    self.unit = power_of_two(total or size) or 1.0
    self.term_size = fit.term_sizes[0] / root_weight
    self.rounding = size * (DBL_EPSILON if fit.moments.roundoff[self.response] else WHOLE_NUMBER_ROUNDING)
    self.typical_residual = self.fit.unexplained[0] / root_weight
    self.residual_std = self.fit.unexplained[0] / sqrt(self.n_free) if self.n_free else NAN
    self.is_perfect = self.typical_residual <= self.rounding or not self.n_free
    self.spread = NAN if self.is_perfect else self.residual_std * sqrt(self.weight_scale) / self.unit
    self.resolution = max(self.rounding / self.typical_residual, DBL_EPSILON)
    if not self.is_perfect:
        self.mean_residual = dd.subtract(mean, centre).hi / self.unit
    self.ill_conditioned = whitening_growth(fit) > CANCELLATION
    self.cancels = self.term_size > CANCELLATION * self.typical_residual
    self.cancels |= self.n_rows <= SMALL_FIT or not self.intercept
    return 0


cdef axes_of(Basis self):
    """The orthogonal axes as combinations of v."""
    cdef Py_ssize_t first = self.intercept
    cdef Py_ssize_t n_levels = self.n_levels
    cdef Py_ssize_t one = self.n_numbers
    if self.known_axes is None:
        axes = np.eye(self.n_terms, one + n_levels + 2, -first - n_levels)
        axes[:first, one] = 1.0
        if n_levels:
            levels = axes[first:first + n_levels]
            levels[:, one] = copy_vector(self.at_zero[HI, :n_levels])
            levels[:, one + 1:one + 1 + n_levels] = copy_matrix(self.slopes[HI, :n_levels, :n_levels])
        self.known_axes = axes
    return self.known_axes


cdef rotation(Fit fit, Fit reordered, list order):
    """The whitened predictors of `fit` in those of `reordered`: Uᵀ·L, as a sum of outer products."""
    cdef Arena arena = new_arena()
    cdef double[:, :, ::1] product = new_pair_matrix(arena, fit.n_predictors, reordered.factor.stride)
    cdef Py_ssize_t term, position, k
    for term, position in enumerate(order):
        for k in range(position, fit.n_predictors):
            if not fit.factor.aliased[k]:
                vdd.add_multiple(
                    product[:, k], dd.entry(fit.factor.inverse, position, k), reordered.factor.lower[:, term],
                    term + 1,
                )
    return copy_matrix(product[HI, :, :reordered.n_predictors])


cdef terms_of(Basis self):
    """The fit's own whitened terms, aliased ones too, as combinations of v."""
    cdef Py_ssize_t first = self.intercept
    axes = axes_of(self)
    if self.reordered is self.fit:
        return axes
    if self.known_terms is None:
        turned = rotation(self.fit, self.reordered, self.order) @ axes[first:]
        self.known_terms = np.concatenate((axes[:first], turned))
    return self.known_terms


cdef whole_if_possible(double count):
    return int(count) if count % 1.0 == 0.0 else count


@cython.final
cdef class Basis:
    def __cinit__(self, Fit fit not None, indicators=frozenset(), bint frequency=False, derivation=None):
        if fit.n_responses != 1 or not fit.factorised:
            raise ValueError("a basis needs the factorised fit of one response")
        self.fit = self.reordered = fit
        self.indicators = frozenset(indicators)
        self.frequency = frequency
        self.derivation = derivation
        self.has_leverage = derivation is None or self.derivation.has_leverage
        self.intercept = fit.has_intercept
        self.response = fit.columns[fit.n_predictors]
        given = fit.predictors
        kept = [j for j in range(fit.n_predictors) if not fit.factor.aliased[j]]
        levels = [j for j in kept if given[j] in self.indicators]
        self.order = levels + [j for j in kept if given[j] not in self.indicators]
        self.predictors = tuple([given[j] for j in self.order])
        self.columns = (*self.predictors, self.response)
        if self.predictors != given:
            self.reordered = solve(fit.moments, self.predictors, (self.response,), self.intercept)
        self.n_levels = len(levels)
        self.n_numbers = len(kept) - self.n_levels
        self.n_terms = len(kept) + self.intercept
        self.n_rows = fit.moments.n_rows
        self.weight = fit.moments.values.weight.hi
        self.n_observations = self.weight if frequency else self.n_rows
        if fit.moments.half_life and not frequency:
            self.n_observations = fit.moments.discount_sums[<int>DISCOUNTS].hi
        self.n_parameters = self.n_terms + (0 if derivation is None else self.derivation.n_absorbed)
        self.n_free = max(self.n_observations - self.n_parameters, 0.0)
        self.weight_scale = self.n_observations / self.weight
        set_scales(self)
        open_maps(self)
        if self.n_levels:
            axes = axes_of(self)[<int>self.intercept:][:self.n_levels, self.n_numbers:]
            self.level_form = axes.T @ axes

    @property
    def nobs(self):
        return whole_if_possible(self.n_observations)

    @property
    def df_resid(self):
        return whole_if_possible(self.n_free)

    @property
    def centred(self):
        if self.intercept:
            return self
        if self.with_intercept is None:
            fit = solve(self.fit.moments, self.predictors, (self.response,))
            self.with_intercept = Basis(fit, self.indicators, self.frequency, self.derivation)
        return self.with_intercept

    def on_axes(self, sums):
        axes = axes_of(self)
        return axes @ sums[:axes.shape[1]]

    @property
    def whitened_terms(self):
        return terms_of(self)

    def on_terms(self, squares):
        terms = terms_of(self)
        size = min(terms.shape[1], len(squares))  # the spare slot is in no term
        return terms[:, :size] @ squares[:size, :size] @ terms[:, :size].T

    def form_of(self, covariance, double scale):
        terms = terms_of(self)
        ordinary = 0.0 if self.is_perfect else self.spread ** 2
        rounding = SANDWICH_ROUNDING * abs(covariance) + RESIDUAL_ROUNDING * ordinary * np.eye(len(terms))
        forms = np.array([terms.T @ covariance @ terms, abs(terms).T @ rounding @ abs(terms)])
        return forms * (scale / self.unit / sqrt(self.weight)) ** 2

    @property
    def loadings(self):
        cdef Py_ssize_t first = self.intercept
        cdef Py_ssize_t n_kept = self.reordered.n_predictors
        if self.known_loadings is None:
            axes = axes_of(self)
            bread = np.eye(self.n_terms)
            bread[first:, first:] = copy_matrix(self.slopes[HI, :n_kept, :n_kept]).T
            if first:
                bread[0, 1:] = copy_vector(self.at_zero[HI, :n_kept])
            with np.errstate(invalid="ignore"):
                bread /= abs(bread).max(axis=1, keepdims=True, initial=0.0)  # the squares could overflow
            bread /= np.linalg.norm(bread, axis=1, keepdims=True)
            loadings = np.full((axes.shape[1], first + self.fit.n_predictors), np.nan)
            loadings[:, [0] * first + [first + j for j in self.order]] = (bread @ axes).T
            self.known_loadings = loadings
        return self.known_loadings

    def require_fitted_rows(self, totals):
        cdef double n_rows, weight, squares, distances
        n_rows, weight, squares, distances = totals.tolist()
        cdef double n = self.n_observations
        cdef double tolerance = max(SAME_SUMS, MARGIN * 10.0 ** -<double>self.fit.digits(0))
        cdef double allowed = tolerance * self.typical_residual + SAME_TERMS * self.term_size + self.rounding
        cdef double residual = sqrt(squares / n) * self.unit
        cdef Py_ssize_t rank = self.reordered.rank
        if n_rows != self.n_rows:
            problem = f"it has {int(n_rows):,} usable rows, but the fit had {self.n_rows:,}"
            if n_rows < self.n_rows:
                problem += (
                    ". If it is a query, rows may have been deleted or changed since. "
                    "A generator is used up after one pass: make it anew"
                )
        elif not abs(weight / n - 1.0) <= SAME_SUMS:
            problem = (
                f"its weights add up to {weight / self.weight_scale:.10g}, but those of the fit to "
                f"{self.weight:.10g}. Pass the same weights"
            )
        elif not (isfinite(residual) and abs(residual - self.typical_residual) <= allowed):
            problem = (
                f"its residuals have a root mean square of {residual:.10g}, "
                f"but those of the fit {self.typical_residual:.10g}"
            )
        elif not abs(distances / n - rank) <= MARGIN * tolerance * max(rank, 1):
            problem = "its predictors have other values"
        else:
            return
        raise ValueError(f"the data is not what the model was fitted on: {problem}")
