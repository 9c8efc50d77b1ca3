# Sums and forms over the vectors v of a whitened block. Rows of the sums lie `rows.size` apart.

from libc.stdint cimport int32_t, intptr_t

from streamols._core.arithmetic.simd cimport LANES, vec, vload, vmuladd, vsplat, vstore, vzero
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead
from streamols._core.residuals.whitened cimport Whitened, add_level_form, coordinate, slots_of
from streamols._core.kernels.tiles cimport HELD, Columns, Products, add_gram, fast_strip


cdef inline Columns columns_from(const Whitened* rows, const double* first) noexcept nogil:
    return Columns(first, NULL, NULL, rows.block.stride, rows.block.length)


cdef inline void add_squares(const Columns* columns, Py_ssize_t n_columns, Products out) noexcept nogil:
    """`add_gram`, with nothing to prefetch."""
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    add_gram(columns, n_columns, False, out, &idle)


cdef inline void add_sums(const Whitened* rows, Py_ssize_t n_columns, double* out) noexcept nogil:
    """Add Σ c·v to a row of `out`, for each of the first few scratch columns c."""
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    cdef Columns columns = columns_from(rows, rows.z)
    cdef Py_ssize_t first = (rows.scratch - rows.z) // columns.stride
    cdef const int32_t* slots
    cdef Py_ssize_t k, factor, row
    for k in range(first // HELD):
        fast_strip(&columns, k * HELD, first, first + n_columns, out + k * HELD, rows.size, &idle)
    for factor in range(rows.n_factors):
        slots = slots_of(rows, factor)
        for row in range(rows.block.count):
            for k in range(n_columns):
                out[k * rows.size + rows.n_numbers + slots[row]] += rows.scratch[k * columns.stride + row]


cdef inline void add_outer(Whitened* rows, const double* roots, double* out) noexcept nogil:
    """Add the lower triangle of Σ root²·v·vᵀ. Uses the scratch columns."""
    cdef Columns columns = columns_from(rows, rows.scratch)
    cdef double* levels = out + rows.n_numbers * (rows.size + 1)
    cdef double* level
    cdef Py_ssize_t j, k, factor, row, slot, other
    for j in range(rows.n_numbers + 1):
        for k in range(columns.length // LANES):
            vstore(
                rows.scratch + j * columns.stride + k * LANES,
                vload(coordinate(rows, j) + k * LANES) * vload(roots + k * LANES),
            )
    add_squares(&columns, rows.n_numbers + 1, Products(out, NULL, rows.size))
    for factor in range(rows.n_factors):
        for row in range(rows.block.count):
            slot = slots_of(rows, factor)[row]
            level = out + (rows.n_numbers + slot) * rows.size
            for j in range(rows.n_numbers + 1):
                level[j] += roots[row] * rows.scratch[j * columns.stride + row]
            for k in range(factor + 1):
                other = slots_of(rows, k)[row]
                levels[max(slot, other) * rows.size + min(slot, other)] += roots[row] * roots[row]


cdef inline object mirrored(square):
    """Copy the lower triangle of a matrix into the upper."""
    cdef double[:, ::1] entries = square
    cdef Py_ssize_t i, j
    for i in range(entries.shape[0]):
        for j in range(i):
            entries[j, i] = entries[i, j]
    return square


cdef inline void add_row(const Whitened* rows, Py_ssize_t row, double multiple, double* out) noexcept nogil:
    """Add a multiple of one row's v."""
    cdef Py_ssize_t j
    for j in range(rows.n_numbers + 1):
        out[j] += multiple * coordinate(rows, j)[row]
    for j in range(rows.n_factors):
        out[rows.n_numbers + slots_of(rows, j)[row]] += multiple


cdef inline void map_row(
    const Whitened* rows, Py_ssize_t row, double multiple, const double* matrix, Py_ssize_t width, double* out
) noexcept nogil:
    """Add a multiple of one row's vᵀ·matrix, whose rows lie `width` apart."""
    cdef const double* loadings
    cdef double value
    cdef Py_ssize_t j, k
    for j in range(rows.n_numbers + 1 + rows.n_factors):
        if j <= rows.n_numbers:
            value = multiple * coordinate(rows, j)[row]
            loadings = matrix + j * width
        else:
            value = multiple
            loadings = matrix + (rows.n_numbers + slots_of(rows, j - rows.n_numbers - 1)[row]) * width
        for k in range(width):
            out[k] += value * loadings[k]


cdef inline void apply_form(const Whitened* rows, const double* form, double* out) noexcept nogil:
    """vᵀ·form·v for each row, with a symmetric form that is never negative."""
    cdef Py_ssize_t size = rows.n_numbers + rows.n_levels + 2
    cdef const double* entries
    cdef vec total, inner
    cdef Py_ssize_t i, j, k, row
    for k in range(rows.block.length // LANES):
        total = vzero()
        for i in range(rows.n_numbers):
            entries = form + i * size
            inner = vsplat(0.5 * entries[i]) * vload(coordinate(rows, i) + k * LANES)
            for j in range(i + 1, rows.n_numbers + 1):
                inner = vmuladd(vsplat(entries[j]), vload(coordinate(rows, j) + k * LANES), inner)
            total = vmuladd(inner, vload(coordinate(rows, i) + k * LANES), total)
        vstore(out + k * LANES, total + total)
    for k in range(rows.n_factors):
        for row in range(rows.block.count):
            entries = form + (rows.n_numbers + slots_of(rows, k)[row]) * size
            for j in range(rows.n_numbers):
                out[row] += 2.0 * entries[j] * coordinate(rows, j)[row]
    add_level_form(rows, form + rows.n_numbers * (size + 1), size, out)
