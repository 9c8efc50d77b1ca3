# The weight, means and centred cross products of some rows, in double-double, and how they merge.
#
# A mean is `origin + offset`, three doubles deep. A cross product is the stored entry times the two
# columns' scales, which are powers of two, so no square overflows. Only the lower triangle counts.
#
# Contract: a merge adds an error of about 2⁻¹⁰⁰ of the two columns' lengths' product to a cross product.

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport sqrt

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, PADDING, specialised, vec, vif_less, vload, vmax, vmin, vpower_of_two, vreciprocal_or_zero,
    vsplat, vsqrt, vstore, vzero,
)


@cython.final
cdef class Sums:
    cdef Arena arena
    cdef Py_ssize_t width, stride
    cdef dd.Pair weight
    cdef double[::1] origin
    cdef double[:, ::1] offset
    cdef double[::1] scale  # 0 for a column that has not varied
    cdef double[:, :, ::1] products  # with one row more than `width`: `centre` finds the plain sums there

    # Scratch space, used only while these sums are being written.
    cdef double[:, ::1] gap, pull  # δ, and its multiple, in an update by δδᵀ
    cdef double[::1] shrink, other_shrink  # from the scales of what is added to these


cdef Sums new_sums(Arena arena, Py_ssize_t width)
# Whose lower triangle of products is yet to be written, in whole vectors.
cdef Sums new_unwritten_sums(Arena arena, Py_ssize_t width)
cdef Sums new_point(Arena arena, Py_ssize_t width)  # only a weight and means


cdef inline void clear_sums(Sums sums) noexcept nogil:
    cdef Py_ssize_t i, j
    sums.weight = dd.of(0.0)
    for j from 0 <= j < sums.stride by LANES:
        vstore(&sums.origin[j], vzero())
        vstore(&sums.scale[j], vzero())
        vdd.set_item(sums.offset, j, vdd.of(vzero()))
    for i in range(sums.width + 1):
        for j from 0 <= j < (i // PADDING + 1) * PADDING by LANES:
            vdd.set_entry(sums.products, i, j, vdd.of(vzero()))


cdef inline dd.Pair product_of(Sums sums, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return dd.entry(sums.products, max(i, j), min(i, j))


cdef inline void set_product(Sums sums, Py_ssize_t i, Py_ssize_t j, dd.Pair value) noexcept nogil:
    dd.set_entry(sums.products, max(i, j), min(i, j), value)


cdef inline dd.Pair mean_of(Sums sums, Py_ssize_t j) noexcept nogil:
    return dd.add(dd.of(sums.origin[j]), dd.item(sums.offset, j))


cdef inline double norm_of(Sums sums, Py_ssize_t j) noexcept nogil:
    return sqrt(max(sums.products[HI, j, j], 0.0)) * sums.scale[j]


cdef inline specialised set_means(Sums sums, Py_ssize_t j, vec origin, vdd.Pair offset) noexcept nogil:
    """Store origin + offset without loss, with the origin moved to the nearest double."""
    cdef vdd.Pair moved = vdd.exact_sum(origin, offset.hi)
    vstore(&sums.origin[j], moved.hi)
    vdd.set_item(sums.offset, j, vdd.exact_sum(moved.lo, offset.lo))


cdef inline void centre(Sums sums, const double[::1] origin, const double[::1] units) noexcept nogil:
    """Turn the Gram matrix of a packed block, held in `products`, into centred sums.

    Column j was packed as √w · (x - origin[j]) / units[j] / units[width].
    """
    cdef Py_ssize_t ones = sums.width  # the row of products with the root weights
    cdef dd.Pair weight = dd.exact_sum(sums.products[HI, ones, ones], sums.products[LO, ones, ones])
    cdef vdd.Pair per_weight = vdd.splat(dd.divide(dd.of(1.0), weight) if weight.hi > 0.0 else dd.of(0.0))
    cdef vdd.Pair total, mean, value
    cdef vec least = vsplat(DBL_MIN)
    cdef vec norm, scale
    cdef Py_ssize_t i, j
    sums.weight = dd.scaled(dd.scaled(weight, units[ones]), units[ones])
    dd.set_entry(sums.products, ones, ones, dd.of(0.0))
    for j in range(sums.width):
        sums.scale[j] = sums.products[HI, j, j] + sums.products[LO, j, j]
    for j from 0 <= j < sums.width by LANES:
        total = vdd.entry(sums.products, ones, j)
        total = vdd.exact_sum(total.hi, total.lo)
        mean = vdd.multiply(total, per_weight)
        norm = vpower_of_two(vsqrt(vload(&sums.scale[j])))
        vdd.set_entry(sums.products, ones, j, total)
        vdd.set_item(sums.gap, j, vdd.negated(mean))
        scale = norm * vload(&units[j]) * vsplat(units[ones])
        # A subnormal scale has no reciprocal, so there the entries shrink instead.
        vstore(&sums.shrink[j], vreciprocal_or_zero(norm) * (vmin(scale, least) * vsplat(1.0 / DBL_MIN)))
        vstore(&sums.scale[j], vif_less(vzero(), scale, vmax(scale, least), vzero()))
        set_means(sums, j, vload(&origin[j]), vdd.scaled(mean, vload(&units[j])))
    for i in range(sums.width):
        total = vdd.splat(dd.entry(sums.products, ones, i))
        for j from 0 <= j <= i by LANES:
            value = vdd.add_product(vdd.entry(sums.products, i, j), total, vdd.item(sums.gap, j))
            value = vdd.scaled(vdd.scaled(value, vsplat(sums.shrink[i])), vload(&sums.shrink[j]))
            vdd.set_entry(sums.products, i, j, value)


cdef inline specialised update_products(Sums out, Sums a, Sums b, bint has_b, dd.Pair factor) noexcept nogil:
    """Set out's cross products to a's + b's + factor · δδᵀ, with δ in `out.gap`. `out` may be `a` or `b`."""
    cdef vec root_factor = vsplat(sqrt(factor.hi))
    cdef vec a_scale, b_scale, scale, per_scale, shrink
    cdef vdd.Pair gap, pull, value
    cdef Py_ssize_t i, j
    for j from 0 <= j < out.width by LANES:
        gap = vdd.item(out.gap, j)
        a_scale = vload(&a.scale[j])
        b_scale = vload(&b.scale[j]) if has_b else vzero()
        scale = vmax(vmax(a_scale, b_scale), vpower_of_two(gap.hi * root_factor))
        per_scale = vreciprocal_or_zero(scale)
        vstore(&out.shrink[j], a_scale * per_scale)
        vstore(&out.other_shrink[j], b_scale * per_scale)
        vstore(&out.scale[j], scale)
        gap = vdd.scaled(gap, per_scale if factor.hi > 0.0 else vzero())
        vdd.set_item(out.gap, j, gap)
        vdd.set_item(out.pull, j, vdd.multiply(gap, vdd.splat(factor)))
    for i in range(out.width):
        pull = vdd.splat(dd.item(out.pull, i))
        for j from 0 <= j <= i by LANES:
            value = vdd.loose_product(pull, vdd.item(out.gap, j))
            if has_b:
                shrink = vsplat(out.other_shrink[i]) * vload(&out.other_shrink[j])
                value = vdd.add(value, vdd.scaled(vdd.entry(b.products, i, j), shrink))
            shrink = vsplat(out.shrink[i]) * vload(&out.shrink[j])
            vdd.set_entry(out.products, i, j, vdd.add(value, vdd.scaled(vdd.entry(a.products, i, j), shrink)))


cdef inline void add_outer_product(Sums out, Sums sums, dd.Pair factor) noexcept nogil:
    """Set out's cross products to those of `sums` + factor · δδᵀ, with δ in `out.gap`."""
    update_products(out, sums, sums, False, factor)


cdef inline dd.Pair move_means(Sums out, Sums heavy, Sums light) noexcept nogil:
    cdef dd.Pair weight = dd.add(heavy.weight, light.weight)
    cdef dd.Pair share = dd.divide(light.weight, weight) if weight.hi > 0.0 else dd.of(0.0)
    cdef dd.Pair factor = dd.multiply(heavy.weight, share)
    cdef vdd.Pair offset, gap
    cdef Py_ssize_t j
    for j from 0 <= j < out.width by LANES:
        offset = vdd.item(heavy.offset, j)
        gap = vdd.add(
            vdd.exact_sum(vload(&light.origin[j]), -vload(&heavy.origin[j])),
            vdd.subtract(vdd.item(light.offset, j), offset),
        )
        vdd.set_item(out.gap, j, gap)
        set_means(out, j, vload(&heavy.origin[j]), vdd.add_product(offset, gap, vdd.splat(share)))
    out.weight = weight
    return factor


cdef inline dd.Pair merge_means(Sums out, Sums a, Sums b) noexcept nogil:
    """Set out's weight and means. Leaves the gap between the means in `out.gap`, and returns its factor."""
    if b.weight.hi > a.weight.hi:  # moving the heavier mean a short way loses least
        return move_means(out, b, a)
    return move_means(out, a, b)


cdef inline void merge_sums(Sums out, Sums a, Sums b) noexcept nogil:
    """The update of Chan, Golub and LeVeque. `out` may be `a` or `b`."""
    update_products(out, a, b, True, merge_means(out, a, b))


cdef inline void uncentre(Sums out, Sums sums) noexcept nogil:
    """Set fresh sums `out` to the cross products about zero."""
    cdef Py_ssize_t j
    for j in range(sums.width):
        dd.set_item(out.gap, j, mean_of(sums, j))
    out.weight = sums.weight
    add_outer_product(out, sums, sums.weight)


cdef inline void rescale(Sums sums, const double[::1] scale) noexcept nogil:
    """Store the same cross products under other scales."""
    cdef vec shrink
    cdef Py_ssize_t i, j
    for j from 0 <= j < sums.width by LANES:
        vstore(&sums.shrink[j], vload(&sums.scale[j]) * vreciprocal_or_zero(vload(&scale[j])))
    for i in range(sums.width):
        sums.scale[i] = scale[i]
        for j from 0 <= j <= i by LANES:
            shrink = vsplat(sums.shrink[i]) * vload(&sums.shrink[j])
            vdd.set_entry(sums.products, i, j, vdd.scaled(vdd.entry(sums.products, i, j), shrink))
