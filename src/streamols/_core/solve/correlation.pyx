"""Correlation between columns, and between consecutive residuals."""

from libc.math cimport NAN, sqrt

from streamols._core.arena cimport Arena, copy_vector, new_arena, new_indices, new_pair_vector, new_vector
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport power_of_two
from streamols._core.kernels.rank cimport above_noise
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums, mean_of, product_of
from streamols._core.solve.fit cimport Fit, response_row
from streamols._core.solve.gram cimport cross_products, varying_norm


def correlate(Moments moments not None, const Py_ssize_t[::1] a, const Py_ssize_t[::1] b, bint centred):
    cdef Arena arena = new_arena()
    cdef Sums sums = cross_products(moments, centred)
    cdef double[::1] correlations = new_vector(arena, a.shape[0])
    cdef double[::1] rests = new_vector(arena, a.shape[0])
    cdef dd.Pair squares, r
    cdef Py_ssize_t k
    if a.shape[0] != b.shape[0]:
        raise ValueError("columns come in pairs")
    for k in range(a.shape[0]):
        if not (0 <= a[k] < sums.width and 0 <= b[k] < sums.width):
            raise IndexError(f"no columns {a[k]} and {b[k]} among {sums.width}")
        correlations[k] = rests[k] = NAN
        if varying_norm(sums, moments.values, a[k]) and varying_norm(sums, moments.values, b[k]):
            squares = dd.multiply(product_of(sums, a[k], a[k]), product_of(sums, b[k], b[k]))
            r = dd.divide(product_of(sums, a[k], b[k]), dd.square_root(squares))
            correlations[k] = max(-1.0, min(r.hi, 1.0))
            rests[k] = sqrt(above_noise(dd.add_product(dd.of(1.0), dd.negated(r), r).hi, 2.0))
    return copy_vector(correlations), copy_vector(rests)


cdef dd.Pair mean_step(Fit fit, Py_ssize_t column) noexcept:
    """The mean of a column's steps, measured from the point through which the fit passes."""
    cdef Sums steps = fit.moments.steps
    cdef Sums values = fit.moments.values
    if not fit.has_intercept:
        return mean_of(steps, column)
    return dd.add(
        dd.exact_sum(steps.origin[column], -values.origin[column]),
        dd.subtract(dd.item(steps.offset, column), dd.item(values.offset, column)),
    )


def durbin_watson(Fit fit not None, Py_ssize_t target):
    """With v = [-b 1], the squared steps of the weighted residuals sum to vᵀCv + W·(vᵀmean - a)²."""
    cdef Sums steps = fit.moments.steps
    cdef Py_ssize_t response = response_row(fit, target)
    cdef Py_ssize_t count = fit.n_predictors + 1
    cdef double unit = power_of_two(fit.unexplained[target])  # keeps the squares in range
    cdef Arena arena = new_arena()
    cdef double[:, ::1] scaled_v = new_pair_vector(arena, count)
    cdef Py_ssize_t[::1] columns = new_indices(arena, count)
    cdef dd.Pair level = dd.of(0.0)
    cdef dd.Pair total = dd.of(0.0)
    cdef dd.Pair v, row
    cdef Py_ssize_t i, j
    if not fit.moments.serial:
        return None
    if not unit or fit.moments.n_rows < 2:
        return NAN
    for i in range(count):
        columns[i] = fit.columns[i if i < fit.n_predictors else response]
        v = dd.negated(dd.entry(fit.coefficients, target, i)) if i < fit.n_predictors else dd.of(1.0)
        level = dd.add_product(level, v, mean_step(fit, columns[i]))
        v = dd.scaled(v, steps.scale[columns[i]] / unit)
        dd.set_item(scaled_v, i, v)
        row = dd.scaled(dd.multiply(v, product_of(steps, columns[i], columns[i])), 0.5)
        for j in range(i):
            row = dd.add_product(row, dd.item(scaled_v, j), product_of(steps, columns[i], columns[j]))
        total = dd.add_product(total, v, dd.scaled(row, 2.0))
    return (
        (max(total.hi, 0.0) + (sqrt(steps.weight.hi) * level.hi / unit) ** 2)
        / (fit.unexplained[target] / unit) ** 2
    )
