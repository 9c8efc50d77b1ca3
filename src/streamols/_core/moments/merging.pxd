# How the moments of two runs of rows join.

from libc.math cimport isfinite

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI
from streamols._core.moments.moments cimport ALLOWED, SPENT, Moments
from streamols._core.moments.sums cimport add_outer_product, clear_sums, merge_means, merge_sums
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport Layout


cdef extern from *:
    const double EQUAL_ROOTS "1e-25"  # a relative difference that is only the rounding of double-double


cdef inline void clear_moments(Moments moments) noexcept nogil:
    moments.n_rows = moments.n_dropped = 0
    moments.log_weight = 0.0
    clear_sums(moments.values)
    if moments.serial:
        clear_sums(moments.steps)


cdef inline void add_step(
    Moments out, const double[:, ::1] before, const double[:, ::1] after
) noexcept nogil:
    """Add the difference s₁·[x₁ 1] - s₀·[x₀ 1] of two rows with root weights s."""
    cdef dd.Pair root = dd.item(before, out.width)
    cdef dd.Pair rise = dd.subtract(dd.item(after, out.width), root)
    cdef dd.Pair end
    cdef Py_ssize_t j
    for j in range(out.steps.stride):
        dd.set_item(out.steps.gap, j, dd.of(0.0))
    for j in range(out.width):
        dd.set_item(out.steps.gap, j, dd.subtract(dd.item(after, j), dd.item(before, j)))
    if abs(rise.hi) <= EQUAL_ROOTS * root.hi:  # the difference has no constant part
        add_outer_product(out.steps, out.steps, dd.multiply(root, root))
        return
    # Otherwise it is a point at x₁ + s₀ (x₁ - x₀) / (s₁ - s₀), with root weight s₁ - s₀.
    out.seam.weight = dd.multiply(rise, rise)
    for j in range(out.width):
        end = dd.item(after, j)
        out.seam.origin[j] = end.hi
        dd.set_item(out.seam.offset, j, dd.add_product(
            dd.of(end.lo), dd.item(out.steps.gap, j), dd.divide(root, rise)
        ))
    add_outer_product(out.steps, out.steps, merge_means(out.steps, out.steps, out.seam))


cdef inline void merge_runs(Moments out, Moments earlier, Moments later) noexcept nogil:
    """All but what `inherit` adds. `out` may be `earlier`, or if they are not serial, `later`."""
    cdef Py_ssize_t j
    merge_sums(out.values, earlier.values, later.values)
    if out.serial:
        merge_sums(out.steps, earlier.steps, later.steps)
        if earlier.n_rows and later.n_rows:
            add_step(out, earlier.last, later.first)
        for j in range(out.width + 1):
            dd.set_item(
                out.first, j, dd.item(earlier.first, j) if earlier.n_rows else dd.item(later.first, j)
            )
            dd.set_item(out.last, j, dd.item(later.last, j) if later.n_rows else dd.item(earlier.last, j))
    out.n_rows = earlier.n_rows + later.n_rows
    out.n_dropped = earlier.n_dropped + later.n_dropped
    out.log_weight = earlier.log_weight + later.log_weight


cdef inline void inherit(Moments moments, Moments part) noexcept nogil:
    """Add what is known of how a part's rows were read, which single blocks do not note."""
    cdef Py_ssize_t j
    moments.rounded |= part.rounded
    moments.n_read += part.n_read
    moments.n_excluded += part.n_excluded
    for j in range(moments.width + 1):
        moments.missing[j] += part.missing[j]
    for j in range(moments.width):
        moments.roundoff[j] = max(moments.roundoff[j], part.roundoff[j])
    if part.next_check:
        moments.next_check = max(moments.next_check, part.next_check)
        for j in range(moments.width):
            moments.allowance[<int>SPENT, j] += part.allowance[<int>SPENT, j]
            moments.allowance[<int>ALLOWED, j] += part.allowance[<int>ALLOWED, j]


cdef inline bint add_row(Moments out, Moments earlier, const Layout* layout) noexcept nogil:
    """Set fresh moments to plain ones and one unweighted row. False if a cell is not finite."""
    cdef Py_ssize_t j
    out.values.weight = dd.of(1.0)  # a single row is its own mean, and has no cross products
    for j in range(out.width):
        gather(layout, j, 0, 1, NULL, &out.values.origin[j], &out.values.offset[HI, j])
        if not isfinite(out.values.origin[j]):
            return False
    add_outer_product(out.values, earlier.values, merge_means(out.values, earlier.values, out.values))
    out.n_rows = earlier.n_rows + 1
    out.n_dropped = earlier.n_dropped
    out.log_weight = earlier.log_weight
    return True
