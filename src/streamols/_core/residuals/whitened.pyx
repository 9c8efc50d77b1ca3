"""Whitening blocks of rows. The contract is in whitened.pxd."""

cimport cython
from libc.math cimport NAN

from streamols._core.arena cimport Arena, new_arena, new_indices, new_matrix, new_vector
from streamols._core.arithmetic.simd cimport LANES, round_up, vec, vload, vmuladd, vsplat, vstore, vsum, vzero
from streamols._core.kernels.tiles cimport HELD
from streamols._core.residuals.affine cimport evaluate_maps, new_evaluator, pack_rows
from streamols._core.rows.block cimport UNROLL, fill, screen, set_unusable
from streamols._core.rows.gather cimport gather


@cython.final
@cython.no_gc
cdef class Whitened:
    pass


cdef Whitened new_whitened(Rows data, Basis basis, places, Py_ssize_t start, Py_ssize_t stop):
    cdef Whitened rows = Whitened.__new__(Whitened)
    cdef Arena arena = new_arena()
    cdef Py_ssize_t[::1] columns = new_indices(arena, len(places))
    cdef Py_ssize_t n_numbers = basis.n_numbers
    cdef Py_ssize_t n_maps = len(places) - basis.n_levels + 1
    cdef Py_ssize_t n_plain = n_maps
    cdef Py_ssize_t height = round_up(n_numbers + 1, HELD)  # the tiles read zeros after the 1
    cdef Py_ssize_t k
    if not n_numbers + 1 <= n_maps <= n_numbers + 2:
        raise ValueError("each predictor needs a place")
    if not 0 <= start <= stop <= data.layout.n_rows:
        raise IndexError(f"no rows {start} to {stop} among {data.layout.n_rows}")
    for k, place in enumerate(places):
        columns[k] = place
    if basis.ill_conditioned:
        n_plain = 0
    elif basis.cancels and n_maps == n_numbers + 2:
        n_plain = n_numbers
    rows.evaluator = new_evaluator(
        basis.maps, n_maps, n_plain, height + 2, &data.layout, columns, start, stop, 0
    )
    for k in range(n_numbers, n_maps):
        rows.evaluator.targets[k] = height + k - n_numbers
    arena = rows.evaluator.arena
    rows.basis = basis
    rows.block = rows.evaluator.block
    rows.n_numbers = n_numbers
    rows.n_factors = rows.evaluator.n_factors
    rows.size = round_up(n_numbers + basis.n_levels + 2, HELD)
    rows.frequency = basis.frequency
    rows.z = rows.evaluator.outputs[:height]
    rows.fitted = rows.evaluator.outputs[height]
    rows.residual = rows.evaluator.outputs[height + 1]
    if rows.n_factors:
        rows.slots = rows.evaluator.slots
    rows.distance = new_vector(arena, rows.block.stride)
    rows.share = new_vector(arena, rows.block.stride)
    rows.count = rows.share if rows.frequency else rows.z[n_numbers]
    rows.scratch = new_matrix(arena, height, rows.block.stride)
    rows.totals = new_vector(arena, N_TOTALS)
    return rows


cdef void add_level_form(Whitened rows, const double[:, ::1] form, double[::1] out) noexcept nogil:
    cdef Py_ssize_t factor, other, row, slot
    cdef double total
    for row in range(rows.block.count):
        total = form[0, 0]
        for factor in range(rows.n_factors):
            slot = rows.slots[factor, row]
            total += 2.0 * form[0, slot] + form[slot, slot]
            for other in range(factor):
                total += 2.0 * form[slot, rows.slots[other, row]]
        out[row] = max(out[row] + total, 0.0)


cdef void measure_distances(Whitened rows) noexcept nogil:
    cdef vec[UNROLL] sums
    cdef vec value
    cdef Py_ssize_t j, row
    cdef int k
    for row from 0 <= row < rows.block.length by UNROLL * LANES:
        for k in range(UNROLL):
            sums[k] = vzero()
        for j in range(rows.n_numbers):
            for k in range(UNROLL):
                value = vload(&rows.z[j, row + k * LANES])
                sums[k] = vmuladd(value, value, sums[k])
        for k in range(UNROLL):
            vstore(&rows.distance[row + k * LANES], sums[k])
    if rows.n_factors:
        add_level_form(rows, rows.basis.level_form, rows.distance)


cdef void add_totals(Whitened rows, Block block) noexcept nogil:
    cdef vec weight_scale = vsplat(rows.basis.weight_scale)
    cdef vec shares = vzero()
    cdef vec squares = vzero()
    cdef vec distances = vzero()
    cdef vec share, residual
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        share = vload(&block.hi[block.width, row]) * weight_scale
        residual = vload(&rows.residual[row])
        vstore(&rows.share[row], share)
        vstore(&rows.z[rows.n_numbers, row], vsplat(1.0))
        shares = shares + share
        squares = vmuladd(share * residual, residual, squares)
        distances = vmuladd(share, vload(&rows.distance[row]), distances)
    set_unusable(block, rows.z[rows.n_numbers], 0.0)
    rows.totals[N_USED] += block.count - block.n_unusable
    rows.totals[SHARES] += vsum(shares)
    rows.totals[RESIDUAL_SQUARES] += vsum(squares)
    rows.totals[DISTANCES] += vsum(distances)


cdef bint whiten_only(Whitened rows, Py_ssize_t start, Py_ssize_t stop, bint allow_missing) noexcept nogil:
    cdef Py_ssize_t k
    pack_rows(rows.evaluator, start, stop)
    if screen(rows.block, allow_missing) >= 0:
        return False
    evaluate_maps(rows.evaluator)
    measure_distances(rows)
    if rows.block.n_unusable or rows.block.count < rows.block.length:
        for k in range(rows.evaluator.n_maps):
            set_unusable(rows.block, rows.evaluator.outputs[rows.evaluator.targets[k]], 0.0)
        set_unusable(rows.block, rows.distance, 0.0)
        set_unusable(rows.block, rows.block.hi[rows.block.width], 0.0)
        rows.block.has_ones = False
    add_totals(rows, rows.block)
    return True


cdef void complete_derived(Whitened rows, Block block) noexcept nogil:
    """The fitted value is the data's own response less the residual. A single factor adds 1/W to the
    leverage."""
    cdef vec centre = vsplat(rows.basis.centre)
    cdef vec per_unit = vsplat(1.0 / rows.basis.unit)
    cdef vec observed
    cdef Py_ssize_t row
    if rows.evaluator.n_maps > rows.n_numbers + 1:
        read_number(rows, rows.n_numbers, rows.fitted)
        for row from 0 <= row < block.length by LANES:
            observed = (vload(&rows.fitted[row]) - centre) * per_unit
            vstore(&rows.fitted[row], observed - vload(&rows.residual[row]))
        set_unusable(block, rows.fitted, 0.0)
    if rows.basis.has_leverage:
        for row in range(block.count):
            rows.distance[row] += rows.basis.weight / rows.basis.derivation.weights[
                rows.evaluator.deriver.levels[0, row]
            ] - 1.0
    else:
        fill(rows.distance, 0, block.count, NAN)
    set_unusable(block, rows.distance, 0.0)


cdef bint whiten(Whitened rows, Py_ssize_t start, Py_ssize_t stop, bint allow_missing) noexcept nogil:
    if not whiten_only(rows, start, stop, allow_missing):
        return False
    if rows.evaluator.deriver is not None:
        complete_derived(rows, rows.block)
    return True


cdef void read_number(Whitened rows, Py_ssize_t number, double[::1] out) noexcept nogil:
    gather(
        &rows.evaluator.layout, rows.evaluator.columns[number], rows.block.start, rows.block.count, NULL,
        &out[0], &rows.scratch[0, 0],
    )
