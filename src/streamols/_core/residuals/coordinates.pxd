# Sums and forms over the vectors v of a whitened block.

from libc.stdint cimport intptr_t

from streamols._core.arena cimport copy_matrix
from streamols._core.arithmetic.simd cimport LANES, specialised, vec, vload, vmuladd, vsplat, vstore, vzero
from streamols._core.kernels.tiles cimport HELD, Operands, Products, add_gram, fast_strip
from streamols._core.residuals.whitened cimport Whitened, add_level_form
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead


cdef inline void add_squares(
    const double[:, ::1] columns, Py_ssize_t n_columns, Py_ssize_t length, double[:, ::1] out
) noexcept nogil:
    """Add the lower triangle of the columns' Gram matrix. Both are padded to a multiple of HELD columns."""
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    cdef Operands operands = Operands(&columns[0, 0], NULL, NULL, columns.shape[1], length)
    add_gram(&operands, n_columns, False, Products(&out[0, 0], NULL, out.shape[1]), &idle)


cdef inline void add_sums(Whitened rows, const double[:, ::1] multiples, double[:, ::1] out) noexcept nogil:
    """Add Σ c·v to a row of `out`, for each row c of `multiples`. Those are as long as the block's."""
    cdef intptr_t nowhere
    cdef Lookahead idle = idle_lookahead(&nowhere)
    cdef Operands streamed = Operands(&multiples[0, 0], NULL, NULL, rows.block.stride, rows.block.length)
    cdef Py_ssize_t j, k, factor, row
    for j from 0 <= j <= rows.n_numbers by HELD:
        fast_strip(&rows.z[j, 0], &streamed, 0, out.shape[0], &out[0, j], rows.size, &idle)
    for factor in range(rows.n_factors):
        for row in range(rows.block.count):
            for k in range(out.shape[0]):
                out[k, rows.n_numbers + rows.slots[factor, row]] += multiples[k, row]


cdef inline void add_outer(Whitened rows, const double[::1] roots, double[:, ::1] out) noexcept nogil:
    """Add the lower triangle of Σ root²·v·vᵀ. Uses the scratch columns."""
    cdef Py_ssize_t one = rows.n_numbers
    cdef Py_ssize_t j, k, factor, row, level, other
    for j in range(one + 1):
        for row from 0 <= row < rows.block.length by LANES:
            vstore(&rows.scratch[j, row], vload(&rows.z[j, row]) * vload(&roots[row]))
    add_squares(rows.scratch, one + 1, rows.block.length, out)
    for factor in range(rows.n_factors):
        for row in range(rows.block.count):
            level = one + rows.slots[factor, row]
            for j in range(one + 1):
                out[level, j] += roots[row] * rows.scratch[j, row]
            for k in range(factor + 1):
                other = one + rows.slots[k, row]
                out[max(level, other), min(level, other)] += roots[row] * roots[row]


cdef inline object mirrored(double[:, ::1] square):
    """The symmetric matrix of a lower triangle, as an array."""
    cdef Py_ssize_t i, j
    for i in range(square.shape[0]):
        for j in range(i):
            square[j, i] = square[i, j]
    return copy_matrix(square)


cdef inline specialised add_row(
    Whitened rows, Py_ssize_t row, double multiple, double[:, ::1] out, Py_ssize_t i
) noexcept nogil:
    """Add a multiple of one row's v to row i of `out`."""
    cdef Py_ssize_t j, factor
    for j in range(rows.n_numbers + 1):
        out[i, j] += multiple * rows.z[j, row]
    for factor in range(rows.n_factors):
        out[i, rows.n_numbers + rows.slots[factor, row]] += multiple


cdef inline Py_ssize_t place_in_v(Whitened rows, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
    """Of a row's entries that need not be zero: z, the 1, and a level for each factor."""
    return k if k <= rows.n_numbers else rows.n_numbers + rows.slots[k - rows.n_numbers - 1, row]


cdef inline double value_in_v(Whitened rows, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
    return rows.z[k, row] if k <= rows.n_numbers else 1.0


cdef inline specialised map_row(
    Whitened rows, Py_ssize_t row, double multiple, const double[:, ::1] matrix, double[:, ::1] out
) noexcept nogil:
    """Add a multiple of one row's vᵀ·matrix to that row of `out`, which counts from the data's first."""
    cdef Py_ssize_t i = rows.block.start + row
    cdef double value
    cdef Py_ssize_t j, k, place
    for k in range(rows.n_numbers + 1 + rows.n_factors):
        value = multiple * value_in_v(rows, row, k)
        place = place_in_v(rows, row, k)
        for j in range(matrix.shape[1]):
            out[i, j] += value * matrix[place, j]


cdef inline double form_of_sizes(Whitened rows, Py_ssize_t row, const double[:, ::1] form) noexcept nogil:
    """|v|ᵀ·form·|v| for one row."""
    cdef Py_ssize_t n_entries = rows.n_numbers + 1 + rows.n_factors
    cdef double total = 0.0
    cdef Py_ssize_t i, j
    for i in range(n_entries):
        for j in range(n_entries):
            total += abs(value_in_v(rows, row, i) * value_in_v(rows, row, j)) * form[
                place_in_v(rows, row, i), place_in_v(rows, row, j)
            ]
    return total


cdef inline void apply_form(Whitened rows, const double[:, ::1] form, double[::1] out) noexcept nogil:
    """vᵀ·form·v for each row, with a symmetric form that is never negative."""
    cdef Py_ssize_t one = rows.n_numbers
    cdef vec total, inner
    cdef Py_ssize_t i, j, factor, row
    for row from 0 <= row < rows.block.length by LANES:
        total = vzero()
        for i in range(one):
            inner = vsplat(0.5 * form[i, i]) * vload(&rows.z[i, row])
            for j in range(i + 1, one + 1):
                inner = vmuladd(vsplat(form[i, j]), vload(&rows.z[j, row]), inner)
            total = vmuladd(inner, vload(&rows.z[i, row]), total)
        vstore(&out[row], total + total)
    for factor in range(rows.n_factors):
        for row in range(rows.block.count):
            for j in range(one):
                out[row] += 2.0 * form[one + rows.slots[factor, row], j] * rows.z[j, row]
    add_level_form(rows, form[one:, one:], out)
