"""The one state: the mergeable moments of some columns."""

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.moments.state cimport Edge, open_state
from streamols._core.moments.sums cimport Sums, cell, entry, mean_of, norm_of

import numpy as np


cdef void take_sums(Sums* out, const Sums* sums, const Py_ssize_t[::1] columns) noexcept nogil:
    cdef Py_ssize_t i, j, source
    out.weight = sums.weight
    for i in range(out.width):
        source = columns[i]
        if source < 0:
            continue
        out.origin[i] = sums.origin[source]
        out.offset_hi[i] = sums.offset_hi[source]
        out.offset_lo[i] = sums.offset_lo[source]
        out.scale[i] = sums.scale[source]
        for j in range(i + 1):
            if columns[j] >= 0:
                dd.store(out.hi, out.lo, cell(out, i, j), entry(sums, source, columns[j]))


cdef void take_edge(Edge out, Edge edge, const Py_ssize_t[::1] columns, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(columns.shape[0]):
        if columns[j] >= 0:
            dd.store(out.hi, out.lo, j, dd.load(edge.hi, edge.lo, columns[j]))
    dd.store(out.hi, out.lo, columns.shape[0], dd.load(edge.hi, edge.lo, width))


cdef dict export_sums(const Sums* sums, str prefix):
    cdef Py_ssize_t width = sums.width
    cdef double[:, ::1] columns = np.empty((4, width))
    cdef double[:, ::1] products = np.empty((2, width * (width + 1) // 2))
    cdef Py_ssize_t i, j
    for i in range(width):
        for j in range(4):
            columns[j, i] = sums.origin[j * sums.stride + i]
        for j in range(i + 1):
            products[0, i * (i + 1) // 2 + j] = entry(sums, i, j).hi
            products[1, i * (i + 1) // 2 + j] = entry(sums, i, j).lo
    return {
        prefix + "weight": np.array([sums.weight.hi, sums.weight.lo]),
        prefix + "means": np.asarray(columns[:3]),
        prefix + "scales": np.asarray(columns[3]),
        prefix + "products": np.asarray(products),
    }


def checked(arrays, name, shape):
    array = np.ascontiguousarray(arrays[name], dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite array of shape {shape}")
    return array


cdef int import_sums(Sums* sums, arrays, str prefix) except -1:
    cdef Py_ssize_t width = sums.width
    cdef const double[:, ::1] means = checked(arrays, prefix + "means", (3, width))
    cdef const double[::1] scales = checked(arrays, prefix + "scales", (width,))
    cdef const double[:, ::1] products = checked(arrays, prefix + "products", (2, width * (width + 1) // 2))
    cdef Py_ssize_t i, j, at
    sums.weight.hi, sums.weight.lo = checked(arrays, prefix + "weight", (2,))
    for i in range(width):
        sums.scale[i] = scales[i]
        for j in range(3):
            sums.origin[j * sums.stride + i] = means[j, i]
        for j in range(i + 1):
            at = i * (i + 1) // 2 + j
            dd.store(sums.hi, sums.lo, cell(sums, i, j), dd.pair(products[0, at], products[1, at]))
    return 0


def check_state(arrays, Py_ssize_t width):
    """Refuse what no rows could give, before any memory is set aside for it."""
    for prefix in ["", "step_"] if "edges" in arrays else [""]:
        checked(arrays, prefix + "products", (2, width * (width + 1) // 2))
        if not np.isin(np.frexp(checked(arrays, prefix + "scales", (width,)))[0], (0.0, 0.5)).all():
            raise ValueError(f"{prefix}scales must be powers of two, or zero")
    counts = arrays["counts"]
    if counts.shape != (3,) or counts.dtype.kind != "i" or counts.min() < 0:
        raise ValueError("counts must be three whole numbers, none negative")
    for name, length in ("row_counts", 2), ("missing", width + 1):
        if name in arrays:
            counts = arrays[name]
            if counts.shape != (length,) or counts.dtype.kind != "i" or counts.min() < 0:
                raise ValueError(f"{name} must be {length} whole numbers, none negative")
    if checked(arrays, "weight", (2,))[0] < 0:
        raise ValueError("the weight must not be negative")


def from_arrays(arrays):
    """The inverse of `Moments.to_arrays`."""
    cdef Py_ssize_t width = len(arrays["scales"])
    check_state(arrays, width)
    cdef Moments moments = Moments(width, "edges" in arrays)
    cdef const double[::1] roundoff = checked(arrays, "roundoff", (width,))
    cdef const double[:, ::1] edges
    cdef Py_ssize_t i, j
    moments.state.n_rows, moments.state.n_dropped, moments.rounded = arrays["counts"].tolist()
    moments.n_read = moments.state.n_rows + moments.state.n_dropped
    if "row_counts" in arrays:
        moments.n_read, moments.n_excluded = arrays["row_counts"].tolist()
    if "missing" in arrays:
        for j, count in enumerate(arrays["missing"].tolist()):
            moments.missing[j] = count
    moments.state.log_weight = checked(arrays, "log_weight", (1,))[0]
    for j in range(width):
        moments.roundoff[j] = roundoff[j]
    import_sums(&moments.state.values, arrays, "")
    if moments.state.serial:
        import_sums(&moments.state.steps, arrays, "step_")
        edges = checked(arrays, "edges", (4, width + 1))
        for i in range(4):
            for j in range(width + 1):
                moments.state.first.hi[i * moments.state.values.stride + j] = edges[i, j]
    return moments


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Moments:
    def __cinit__(self, Py_ssize_t width, bint serial=False):
        self.arena = Arena.__new__(Arena)
        open_state(&self.state, self.arena, width, serial)
        self.roundoff = self.arena.zeros(2 * width + 1)
        self.missing = <int64_t*>(self.roundoff + width)

    @property
    def width(self):
        return self.state.values.width

    @property
    def serial(self):
        return self.state.serial

    @property
    def n_rows(self):
        return self.state.n_rows

    @property
    def n_dropped(self):
        return self.state.n_dropped

    @property
    def weight(self):
        return self.state.values.weight.hi

    @property
    def log_weight(self):
        return self.state.log_weight

    def missing_counts(self):
        return np.array([self.missing[j] for j in range(self.state.values.width + 1)], dtype=np.int64)

    def means(self):
        return np.array([mean_of(&self.state.values, j).hi for j in range(self.state.values.width)])

    def norms(self):
        return np.array([norm_of(&self.state.values, j) for j in range(self.state.values.width)])

    def raw_sums(self):
        cdef const Sums* sums = &self.state.values
        cdef double[::1] totals = np.empty(sums.width)
        cdef double[:, ::1] products = np.empty((sums.width, sums.width))
        cdef dd.Pair total, centred, product
        cdef Py_ssize_t i, j
        for i in range(sums.width):
            total = dd.multiply(sums.weight, mean_of(sums, i))
            totals[i] = total.hi
            for j in range(i + 1):
                centred = dd.scaled(dd.scaled(entry(sums, i, j), sums.scale[i]), sums.scale[j])
                product = dd.add_product(centred, total, mean_of(sums, j))
                if not isfinite(product.hi):  # double-double turns an overflow into NaN
                    product.hi = centred.hi + total.hi * sums.origin[j]
                products[i, j] = products[j, i] = product.hi
        return np.asarray(totals), np.asarray(products)

    def take(self, columns):
        cdef const Py_ssize_t[::1] sources = np.ascontiguousarray(columns, dtype=np.intp)
        cdef Py_ssize_t width = self.state.values.width
        cdef Moments out = Moments(sources.shape[0], self.state.serial)
        cdef Py_ssize_t j
        for j in range(sources.shape[0]):
            if sources[j] >= width:
                raise IndexError(f"no column {sources[j]} among {width}")
            if sources[j] >= 0:
                out.roundoff[j] = self.roundoff[sources[j]]
                out.missing[j] = self.missing[sources[j]]
        out.missing[sources.shape[0]] = self.missing[width]
        out.n_read = self.n_read
        out.n_excluded = self.n_excluded
        out.rounded = self.rounded
        out.state.n_rows = self.state.n_rows
        out.state.n_dropped = self.state.n_dropped
        out.state.log_weight = self.state.log_weight
        take_sums(&out.state.values, &self.state.values, sources)
        if self.state.serial:
            take_sums(&out.state.steps, &self.state.steps, sources)
            take_edge(out.state.first, self.state.first, sources, width)
            take_edge(out.state.last, self.state.last, sources, width)
        return out

    def to_arrays(self):
        cdef Py_ssize_t width = self.state.values.width
        arrays = export_sums(&self.state.values, "")
        arrays["counts"] = np.array([self.state.n_rows, self.state.n_dropped, self.rounded], dtype=np.int64)
        arrays["row_counts"] = np.array([self.n_read, self.n_excluded], dtype=np.int64)
        arrays["missing"] = self.missing_counts()
        arrays["log_weight"] = np.array([self.state.log_weight])
        arrays["roundoff"] = np.array([self.roundoff[j] for j in range(width)])
        if self.state.serial:
            arrays |= export_sums(&self.state.steps, "step_")
            arrays["edges"] = np.array([
                [self.state.first.hi[i * self.state.values.stride + j] for j in range(width + 1)]
                for i in range(4)
            ])
        return arrays

    def __reduce__(self):
        return from_arrays, (self.to_arrays(),)
