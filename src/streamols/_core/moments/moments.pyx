"""The one state: the mergeable moments of some columns, and their form as plain arrays."""

cimport cython
from libc.math cimport isfinite

from streamols._core.arena cimport (
    Arena, copy_indices, copy_matrix, copy_vector, new_arena, new_pair_vector, open_indices, open_pair_vector,
    open_vector,
)
from streamols._core.arithmetic cimport dd
from streamols._core.moments.sums cimport (
    mean_of, new_point, new_sums, new_unwritten_sums, norm_of, product_of,
)

import numpy as np


cdef void take_sums(Sums out, Sums sums, const Py_ssize_t[::1] columns) noexcept nogil:
    cdef Py_ssize_t i, j, source
    out.weight = sums.weight
    for i in range(out.width):
        source = columns[i]
        if source < 0:
            continue
        out.origin[i] = sums.origin[source]
        dd.set_item(out.offset, i, dd.item(sums.offset, source))
        out.scale[i] = sums.scale[source]
        for j in range(i + 1):
            if columns[j] >= 0:
                dd.set_entry(out.products, i, j, product_of(sums, source, columns[j]))


cdef dict export_sums(Sums sums, str prefix):
    cdef Py_ssize_t width = sums.width
    cdef double[:, ::1] triangle = np.empty((2, width * (width + 1) // 2))
    cdef Py_ssize_t i, j
    for i in range(width):
        for j in range(i + 1):
            dd.set_item(triangle, i * (i + 1) // 2 + j, dd.entry(sums.products, i, j))
    return {
        prefix + "weight": np.array([sums.weight.hi, sums.weight.lo]),
        prefix + "means": np.vstack([copy_vector(sums.origin[:width]), copy_matrix(sums.offset[:, :width])]),
        prefix + "scales": copy_vector(sums.scale[:width]),
        prefix + "products": np.asarray(triangle),
    }


cdef checked(arrays, name, shape):
    array = np.ascontiguousarray(arrays[name], dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite array of shape {shape}")
    return array


cdef list checked_counts(arrays, name, Py_ssize_t length):
    counts = arrays[name]
    if counts.shape != (length,) or counts.dtype.kind != "i" or counts.min() < 0:
        raise ValueError(f"{name} must be {length} whole numbers, none negative")
    return counts.tolist()


cdef int import_sums(Sums sums, arrays, str prefix) except -1:
    cdef Py_ssize_t width = sums.width
    means = checked(arrays, prefix + "means", (3, width))
    cdef const double[::1] origin = means[0]
    cdef const double[:, ::1] offset = means[1:]
    cdef const double[::1] scale = checked(arrays, prefix + "scales", (width,))
    cdef const double[:, ::1] triangle = checked(arrays, prefix + "products", (2, width * (width + 1) // 2))
    cdef Py_ssize_t i, j
    sums.weight.hi, sums.weight.lo = checked(arrays, prefix + "weight", (2,))
    for i in range(width):
        sums.origin[i] = origin[i]
        dd.set_item(sums.offset, i, dd.item(offset, i))
        sums.scale[i] = scale[i]
        for j in range(i + 1):
            dd.set_entry(sums.products, i, j, dd.item(triangle, i * (i + 1) // 2 + j))
    return 0


cdef int check_sums(arrays, Py_ssize_t width) except -1:
    """Refuse what no rows could give, before any memory is set aside for it."""
    for prefix in ["", "step_"] if "edges" in arrays else [""]:
        checked(arrays, prefix + "products", (2, width * (width + 1) // 2))
        if not np.isin(np.frexp(checked(arrays, prefix + "scales", (width,)))[0], (0.0, 0.5)).all():
            raise ValueError(f"{prefix}scales must be powers of two, or zero")
    if checked(arrays, "weight", (2,))[0] < 0:
        raise ValueError("the weight must not be negative")
    return 0


cdef int import_allowance(Moments moments, arrays) except -1:
    cdef const double[:, ::1] allowance = checked(arrays, "allowance", (2, moments.width))
    cdef Py_ssize_t j
    moments.next_check = checked_counts(arrays, "next_check", 1)[0]
    for j in range(moments.width):
        dd.set_item(moments.allowance, j, dd.item(allowance, j))
    return 0


cdef int import_discounts(Moments moments, arrays) except -1:
    cdef const double[:, ::1] sums = checked(arrays, "discount_sums", (N_DISCOUNT_SUMS, 2))
    cdef Py_ssize_t k
    moments.half_life = checked(arrays, "half_life", (1,))[0]
    moments.n_idle = checked_counts(arrays, "idle", 1)[0]
    for k in range(N_DISCOUNT_SUMS):
        moments.discount_sums[k] = dd.pair(sums[k, 0], sums[k, 1])
        if moments.n_rows and k != DISCOUNTED_LOG_WEIGHTS and sums[k, 0] <= 0.0:
            raise ValueError("the sums of the discounts must be positive")
    return 0


def from_arrays(arrays):
    cdef Py_ssize_t width = len(arrays["scales"])
    check_sums(arrays, width)
    cdef Moments moments = Moments(width, "edges" in arrays)
    cdef const double[::1] roundoff = checked(arrays, "roundoff", (width,))
    cdef const double[:, ::1] first, last
    cdef Py_ssize_t j
    moments.n_rows, moments.n_dropped, moments.rounded = checked_counts(arrays, "counts", 3)
    moments.n_read = moments.n_rows + moments.n_dropped
    if "row_counts" in arrays:
        moments.n_read, moments.n_excluded = checked_counts(arrays, "row_counts", 2)
    if "missing" in arrays:
        for j, count in enumerate(checked_counts(arrays, "missing", width + 1)):
            moments.missing[j] = count
    moments.log_weight = checked(arrays, "log_weight", (1,))[0]
    for j in range(width):
        moments.roundoff[j] = roundoff[j]
    import_sums(moments.values, arrays, "")
    if "allowance" in arrays:
        import_allowance(moments, arrays)
    if "half_life" in arrays:
        import_discounts(moments, arrays)
    if moments.serial:
        import_sums(moments.steps, arrays, "step_")
        first, last = np.split(checked(arrays, "edges", (4, width + 1)), 2)
        for j in range(width + 1):
            dd.set_item(moments.first, j, dd.item(first, j))
            dd.set_item(moments.last, j, dd.item(last, j))
    return moments


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Moments:
    def __cinit__(self, Py_ssize_t width, bint serial=False, bint unwritten=False):
        cdef Arena arena = new_arena()
        self.width = width
        self.serial = serial
        self.values = new_unwritten_sums(arena, width) if unwritten else new_sums(arena, width)
        open_pair_vector(self.allowance, arena, width)
        open_vector(self.roundoff, arena, width)
        open_indices(self.missing, arena, width + 1)
        if serial:
            self.steps = new_sums(arena, width)
            self.seam = new_point(arena, width)
            open_pair_vector(self.first, arena, width + 1)
            open_pair_vector(self.last, arena, width + 1)

    @property
    def weight(self):
        return self.values.weight.hi

    def missing_counts(self):
        return copy_indices(self.missing)

    def means(self):
        return np.array([mean_of(self.values, j).hi for j in range(self.width)])

    def norms(self):
        return np.array([norm_of(self.values, j) for j in range(self.width)])

    def raw_sums(self):
        cdef Sums sums = self.values
        cdef double[::1] totals = np.empty(self.width)
        cdef double[:, ::1] products = np.empty((self.width, self.width))
        cdef dd.Pair total, centred, product
        cdef Py_ssize_t i, j
        for i in range(self.width):
            total = dd.multiply(sums.weight, mean_of(sums, i))
            totals[i] = total.hi
            for j in range(i + 1):
                centred = dd.scaled(dd.scaled(product_of(sums, i, j), sums.scale[i]), sums.scale[j])
                product = dd.add_product(centred, total, mean_of(sums, j))
                if not isfinite(product.hi):  # double-double turns an overflow into NaN
                    product.hi = centred.hi + total.hi * sums.origin[j]
                products[i, j] = products[j, i] = product.hi
        return np.asarray(totals), np.asarray(products)

    def take(self, columns):
        # The weights' count of missing cells, and an edge's root weight, come after the columns.
        cdef const Py_ssize_t[::1] sources = np.array([*columns, self.width], dtype=np.intp)
        cdef Moments out = Moments(sources.shape[0] - 1, self.serial)
        cdef Py_ssize_t j
        for j in range(out.width):
            if sources[j] >= self.width:
                raise IndexError(f"no column {sources[j]} among {self.width}")
            if sources[j] >= 0:
                out.roundoff[j] = self.roundoff[sources[j]]
                dd.set_item(out.allowance, j, dd.item(self.allowance, sources[j]))
        for j in range(out.width + 1):
            if sources[j] >= 0:
                out.missing[j] = self.missing[sources[j]]
                if self.serial:
                    dd.set_item(out.first, j, dd.item(self.first, sources[j]))
                    dd.set_item(out.last, j, dd.item(self.last, sources[j]))
        out.n_rows, out.n_dropped = self.n_rows, self.n_dropped
        out.n_read, out.n_excluded = self.n_read, self.n_excluded
        out.log_weight, out.rounded = self.log_weight, self.rounded
        out.next_check, out.half_life, out.n_idle = self.next_check, self.half_life, self.n_idle
        out.discount_sums = self.discount_sums
        take_sums(out.values, self.values, sources)
        if self.former_lengths.shape[0]:
            out.former_lengths = new_pair_vector(out.values.arena, out.width)
            for j in range(out.width):
                if sources[j] >= 0:
                    dd.set_item(out.former_lengths, j, dd.item(self.former_lengths, sources[j]))
        if self.serial:
            take_sums(out.steps, self.steps, sources)
        return out

    def to_arrays(self):
        arrays = export_sums(self.values, "")
        arrays["counts"] = np.array([self.n_rows, self.n_dropped, self.rounded], dtype=np.int64)
        arrays["row_counts"] = np.array([self.n_read, self.n_excluded], dtype=np.int64)
        arrays["missing"] = copy_indices(self.missing)
        arrays["log_weight"] = np.array([self.log_weight])
        arrays["roundoff"] = copy_vector(self.roundoff)
        if self.next_check:
            arrays["allowance"] = copy_matrix(self.allowance)
            arrays["next_check"] = np.array([self.next_check], dtype=np.int64)
        if self.half_life:
            arrays["half_life"] = np.array([self.half_life])
            arrays["idle"] = np.array([self.n_idle], dtype=np.int64)
            arrays["discount_sums"] = np.array(
                [[self.discount_sums[k].hi, self.discount_sums[k].lo] for k in range(N_DISCOUNT_SUMS)]
            )
        if self.serial:
            arrays |= export_sums(self.steps, "step_")
            arrays["edges"] = np.vstack([copy_matrix(self.first), copy_matrix(self.last)])
        return arrays

    def __reduce__(self):
        return from_arrays, (self.to_arrays(),)
