# The weight, means and centred cross products of some rows, in double-double, and how they merge.
#
# A mean is `origin + offset`, three doubles deep. A cross product is the stored entry times the two
# columns' scales, which are powers of two, so no square overflows. Only the lower triangle counts.

from libc.float cimport DBL_MIN
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    LANES, PADDING, round_up, vec, vif_less, vload, vmax, vmin, vpower_of_two, vreciprocal_or_zero, vsplat,
    vsqrt, vstore, vzero,
)


ctypedef struct Sums:
    Py_ssize_t width, stride
    dd.Pair weight
    double* origin
    double* offset_hi
    double* offset_lo
    double* scale  # 0 for a column that has not varied
    double* hi  # one row more than `width`: `centre` finds the plain sums there
    double* lo
    double* work  # six rows of scratch space


cdef inline void open_sums(Sums* sums, Arena arena, Py_ssize_t width) except *:
    cdef Py_ssize_t stride = round_up(width + 1, PADDING)
    sums.width = width
    sums.stride = stride
    sums.weight = dd.of(0.0)
    sums.origin = arena.zeros((2 * width + 12) * stride)
    sums.offset_hi = sums.origin + stride
    sums.offset_lo = sums.origin + 2 * stride
    sums.scale = sums.origin + 3 * stride
    sums.work = sums.origin + 4 * stride
    sums.hi = sums.origin + 10 * stride
    sums.lo = sums.hi + (width + 1) * stride


cdef inline void clear_triangle(double* matrix, Py_ssize_t n_rows, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    if stride <= 4 * PADDING:
        memset(matrix, 0, n_rows * stride * sizeof(double))
        return
    for i in range(n_rows):
        memset(matrix + i * stride, 0, round_up(i + 1, PADDING) * sizeof(double))


cdef inline void clear_sums(Sums* sums) noexcept nogil:
    sums.weight = dd.of(0.0)
    memset(sums.origin, 0, 4 * sums.stride * sizeof(double))
    clear_triangle(sums.hi, sums.width + 1, sums.stride)
    clear_triangle(sums.lo, sums.width + 1, sums.stride)


cdef inline Py_ssize_t cell(const Sums* sums, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return max(i, j) * sums.stride + min(i, j)


cdef inline dd.Pair entry(const Sums* sums, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return dd.load(sums.hi, sums.lo, cell(sums, i, j))


cdef inline dd.Pair offset_of(const Sums* sums, Py_ssize_t j) noexcept nogil:
    return dd.load(sums.offset_hi, sums.offset_lo, j)


cdef inline dd.Pair mean_of(const Sums* sums, Py_ssize_t j) noexcept nogil:
    return dd.add(dd.of(sums.origin[j]), offset_of(sums, j))


cdef inline double norm_of(const Sums* sums, Py_ssize_t j) noexcept nogil:
    return sqrt(max(entry(sums, j, j).hi, 0.0)) * sums.scale[j]


cdef inline void set_means(Sums* sums, Py_ssize_t j, vec origin, vdd.Pair offset) noexcept nogil:
    """Store origin + offset without loss, with the origin moved to the nearest double."""
    cdef vdd.Pair moved = vdd.exact_sum(origin, offset.hi)
    vstore(sums.origin + j, moved.hi)
    vdd.store(sums.offset_hi, sums.offset_lo, j, vdd.exact_sum(moved.lo, offset.lo))


cdef inline void centre(Sums* sums, const double* origin, const double* units) noexcept nogil:
    """Turn the Gram matrix of a packed block, held in `hi` and `lo`, into centred sums.

    Column j was packed as √w · (x - origin[j]) / units[j] / units[width].
    """
    cdef Py_ssize_t width = sums.width
    cdef Py_ssize_t stride = sums.stride
    cdef double* total_hi = sums.hi + width * stride
    cdef double* total_lo = sums.lo + width * stride
    cdef double* mean_hi = sums.work
    cdef double* mean_lo = sums.work + stride
    cdef double* shrink = sums.work + 2 * stride
    cdef dd.Pair weight = dd.exact_sum(total_hi[width], total_lo[width])
    cdef vdd.Pair per_weight = vdd.splat(dd.divide(dd.of(1.0), weight) if weight.hi > 0.0 else dd.of(0.0))
    cdef vdd.Pair total, mean, value
    cdef vec least = vsplat(DBL_MIN)
    cdef vec norm, scale
    cdef Py_ssize_t i, j, k
    sums.weight = dd.scaled(dd.scaled(weight, units[width]), units[width])
    total_hi[width] = total_lo[width] = 0.0
    for j in range(width):
        sums.scale[j] = sums.hi[j * stride + j] + sums.lo[j * stride + j]
    for k in range((width + LANES - 1) // LANES):
        j = k * LANES
        total = vdd.exact_sum(vload(total_hi + j), vload(total_lo + j))
        mean = vdd.multiply(total, per_weight)
        norm = vpower_of_two(vsqrt(vload(sums.scale + j)))
        vdd.store(total_hi, total_lo, j, total)
        vdd.store(mean_hi, mean_lo, j, vdd.negated(mean))
        scale = norm * vload(units + j) * vsplat(units[width])
        # A subnormal scale has no reciprocal, so there the entries shrink instead.
        vstore(shrink + j, vreciprocal_or_zero(norm) * (vmin(scale, least) * vsplat(1.0 / DBL_MIN)))
        vstore(sums.scale + j, vif_less(vzero(), scale, vmax(scale, least), vzero()))
        set_means(sums, j, vload(origin + j), vdd.scaled(mean, vload(units + j)))
    for i in range(width):
        total = vdd.splat(dd.load(total_hi, total_lo, i))
        for k in range(i // LANES + 1):
            j = k * LANES
            value = vdd.load(sums.hi, sums.lo, i * stride + j)
            value = vdd.add_product(value, total, vdd.load(mean_hi, mean_lo, j))
            value = vdd.scaled(vdd.scaled(value, vsplat(shrink[i])), vload(shrink + j))
            vdd.store(sums.hi, sums.lo, i * stride + j, value)


cdef inline void add_products(Sums* out, const Sums* a, const Sums* b, dd.Pair factor) noexcept nogil:
    """Set out's cross products to a's + b's + factor · δδᵀ, with δ in out's first two work rows.

    `b` may be NULL, and `out` may be `a`.
    """
    cdef Py_ssize_t stride = out.stride
    cdef double* delta_hi = out.work
    cdef double* delta_lo = out.work + stride
    cdef double* pull_hi = out.work + 2 * stride
    cdef double* pull_lo = out.work + 3 * stride
    cdef double* a_shrink = out.work + 4 * stride
    cdef double* b_shrink = out.work + 5 * stride
    cdef vec root_factor = vsplat(sqrt(factor.hi))
    cdef vec b_scale, scale, per_scale
    cdef vdd.Pair delta, pull, value
    cdef Py_ssize_t i, j, k, at
    for k in range((out.width + LANES - 1) // LANES):
        j = k * LANES
        delta = vdd.load(delta_hi, delta_lo, j)
        b_scale = vload(b.scale + j) if b else vsplat(0.0)
        scale = vmax(vmax(vload(a.scale + j), b_scale), vpower_of_two(delta.hi * root_factor))
        per_scale = vreciprocal_or_zero(scale)
        vstore(a_shrink + j, vload(a.scale + j) * per_scale)
        vstore(b_shrink + j, b_scale * per_scale)
        vstore(out.scale + j, scale)
        delta = vdd.scaled(delta, per_scale if factor.hi > 0.0 else vsplat(0.0))
        vdd.store(delta_hi, delta_lo, j, delta)
        vdd.store(pull_hi, pull_lo, j, vdd.multiply(delta, vdd.splat(factor)))
    for i in range(out.width):
        pull = vdd.splat(dd.load(pull_hi, pull_lo, i))
        for k in range(i // LANES + 1):
            j = k * LANES
            at = i * stride + j
            value = vdd.loose_product(pull, vdd.load(delta_hi, delta_lo, j))
            if b:
                value = vdd.add(
                    value, vdd.scaled(vdd.load(b.hi, b.lo, at), vsplat(b_shrink[i]) * vload(b_shrink + j))
                )
            value = vdd.add(
                value, vdd.scaled(vdd.load(a.hi, a.lo, at), vsplat(a_shrink[i]) * vload(a_shrink + j))
            )
            vdd.store(out.hi, out.lo, at, value)


cdef inline dd.Pair merge_means(Sums* out, const Sums* a, const Sums* b) noexcept nogil:
    """Set out's weight and means. Leaves the gap between the means as δ, and returns its factor."""
    if b.weight.hi > a.weight.hi:  # moving the heavier mean a short way loses least
        a, b = b, a
    cdef dd.Pair weight = dd.add(a.weight, b.weight)
    cdef dd.Pair share = dd.divide(b.weight, weight) if weight.hi > 0.0 else dd.of(0.0)
    cdef dd.Pair factor = dd.multiply(a.weight, share)
    cdef vdd.Pair offset, gap
    cdef Py_ssize_t j, k
    for k in range((out.width + LANES - 1) // LANES):
        j = k * LANES
        offset = vdd.load(a.offset_hi, a.offset_lo, j)
        gap = vdd.add(
            vdd.exact_sum(vload(b.origin + j), -vload(a.origin + j)),
            vdd.subtract(vdd.load(b.offset_hi, b.offset_lo, j), offset),
        )
        vdd.store(out.work, out.work + out.stride, j, gap)
        set_means(out, j, vload(a.origin + j), vdd.add_product(offset, gap, vdd.splat(share)))
    out.weight = weight
    return factor


cdef inline void merge_sums(Sums* out, const Sums* a, const Sums* b) noexcept nogil:
    """The update of Chan, Golub and LeVeque. `out` may be `a`."""
    add_products(out, a, b, merge_means(out, a, b))


cdef inline void uncentre(Sums* out, const Sums* sums) noexcept nogil:
    """Set fresh sums `out` to the cross products about zero."""
    cdef Py_ssize_t j
    for j in range(sums.width):
        dd.store(out.work, out.work + out.stride, j, mean_of(sums, j))
    out.weight = sums.weight
    add_products(out, sums, NULL, sums.weight)


cdef inline void rescale(Sums* sums, const double* scale) noexcept nogil:
    """Store the same cross products under other scales."""
    cdef double* ratio = sums.work
    cdef Py_ssize_t i, j, k, at
    for k in range((sums.width + LANES - 1) // LANES):
        j = k * LANES
        vstore(ratio + j, vload(sums.scale + j) * vreciprocal_or_zero(vload(scale + j)))
    memcpy(sums.scale, scale, sums.width * sizeof(double))
    for i in range(sums.width):
        for k in range(i // LANES + 1):
            at = i * sums.stride + k * LANES
            vdd.store(sums.hi, sums.lo, at, vdd.scaled(
                vdd.load(sums.hi, sums.lo, at), vsplat(ratio[i]) * vload(ratio + k * LANES)
            ))
