"""The moments that rows would have if a column were replaced by an affine function of their columns."""

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, power_of_two
from streamols._core.moments.moments cimport Moments, note_former_lengths
from streamols._core.moments.sums cimport Sums, mean_of, product_of, set_product


cdef dd.Pair product_with(
    Sums sums, const Py_ssize_t[::1] columns, const double[:, ::1] slopes, double scale, Py_ssize_t other
) noexcept:
    """Of the new column, in its scale, with another; or if that is -1, with what `gap` has the products
    of."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t k
    for k in range(columns.shape[0]):
        total = dd.add_product(
            total, dd.scaled(dd.item(slopes, k), sums.scale[columns[k]] / scale),
            product_of(sums, columns[k], other) if other >= 0 else dd.item(sums.gap, columns[k]),
        )
    return total


cdef void replace_column(
    Sums sums, Py_ssize_t target, const Py_ssize_t[::1] columns, const double[:, ::1] slopes, dd.Pair mean
) noexcept:
    cdef double scale = 0.0
    cdef dd.Pair square
    cdef Py_ssize_t k
    for k in range(columns.shape[0]):
        mean = dd.add_product(mean, dd.item(slopes, k), mean_of(sums, columns[k]))
        scale = max(scale, power_of_two(slopes[HI, k]) * sums.scale[columns[k]])
    for k in range(sums.width):
        dd.set_item(sums.gap, k, product_with(sums, columns, slopes, scale or 1.0, k))
    square = product_with(sums, columns, slopes, scale or 1.0, -1)
    for k in range(sums.width):
        set_product(sums, target, k, square if k == target else dd.item(sums.gap, k))
    sums.scale[target], sums.origin[target] = scale, mean.hi
    dd.set_item(sums.offset, target, dd.of(mean.lo))


def replaced(Moments moments not None, replacements):
    cdef Moments out = moments.take(range(moments.width))
    for target, columns, slopes, constant in replacements:
        if not all([0 <= column < moments.width for column in (target, *columns)]):
            raise IndexError(f"a column is not among the {moments.width}")
        replace_column(out.values, target, columns, slopes, dd.pair(constant[0], constant[1]))
    note_former_lengths(out, moments)
    return out
