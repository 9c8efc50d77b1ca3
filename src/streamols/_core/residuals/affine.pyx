"""Evaluating affine maps on blocks. The contract is in affine.pxd."""

cimport cython

from streamols._core.arena cimport (
    new_arena, new_index_matrix, new_indices, open_indices, open_matrix, open_vector,
)
from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HI, LO
from streamols._core.kernels.line cimport (
    LINES_AT_ONCE, Line, count_steps, evaluate, evaluate_compensated, evaluate_together,
)
from streamols._core.residuals.derived cimport derive, new_deriver
from streamols._core.rows.block cimport block_rows, is_wide, new_block, pack, shift
from streamols._core.rows.layout cimport Column, code_at
from streamols._core.rows.lookahead cimport look_past


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class AffineMaps:
    pass


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Evaluator:
    pass


cdef int place_numbers(Evaluator self, const Layout* layout, const Py_ssize_t[::1] places) except -1:
    """Take the layout, with a dense copy of each indicator that counts as a number."""
    cdef Layout* own = &self.layout
    cdef Py_ssize_t n_copies = 0
    cdef Py_ssize_t k
    own[0] = layout[0]
    self.columns = new_indices(self.arena, places.shape[0] + 1)
    for k in range(places.shape[0]):
        if not 0 <= places[k] < layout.width:
            raise IndexError(f"no column {places[k]} among {layout.width}")
        self.columns[k] = places[k]
        if places[k] >= layout.n_dense:
            self.columns[k] = layout.n_dense + n_copies
            n_copies += 1
    if not n_copies:
        return 0
    own.columns = <Column*>self.arena.zeros(layout.weights_index + 1 + n_copies, sizeof(Column))
    own.factor_starts = <Py_ssize_t*>self.arena.zeros(layout.n_factors + 1, sizeof(Py_ssize_t))
    for k in range(layout.weights_index + 1):
        own.columns[k + (n_copies if k >= layout.n_dense else 0)] = layout.columns[k]
    for k in range(places.shape[0]):
        own.columns[self.columns[k]] = layout.columns[places[k]]
    for k in range(layout.n_factors + 1):
        own.factor_starts[k] = layout.factor_starts[k] + n_copies
    own.width += n_copies
    own.n_dense += n_copies
    own.weights_index += n_copies
    return 0


cdef int place_levels(Evaluator self, const Py_ssize_t[::1] places, Py_ssize_t n_copies) except -1:
    cdef const Layout* layout = &self.layout
    cdef Py_ssize_t spare = places.shape[0] + 1
    cdef Py_ssize_t k, factor
    self.slot_of = new_indices(self.arena, layout.width)
    self.factors = new_indices(self.arena, layout.n_factors)
    self.slots = new_index_matrix(self.arena, layout.n_factors, self.block.stride)
    for k in range(layout.width):
        self.slot_of[k] = spare
    for k in range(places.shape[0]):
        if not layout.n_dense <= places[k] + n_copies < layout.width:
            raise IndexError(f"column {places[k]} is no indicator")
        self.slot_of[places[k] + n_copies] = k + 1
    for factor in range(layout.n_factors):
        for k in range(layout.factor_starts[factor], layout.factor_starts[factor + 1]):
            if self.slot_of[k] != spare:
                self.factors[self.n_factors] = factor
                self.n_factors += 1
                break
    return 0


cdef Evaluator new_evaluator(
    AffineMaps maps, Py_ssize_t n_maps, Py_ssize_t n_plain, Py_ssize_t n_outputs, const Layout* layout,
    const Py_ssize_t[::1] places, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t capacity,
):
    cdef Evaluator self = Evaluator.__new__(Evaluator)
    cdef Py_ssize_t k
    self.maps = maps
    self.n_maps = n_maps
    self.n_plain = n_plain
    cdef Arena arena = new_arena()
    self.arena = arena
    if maps.derivation is not None:
        self.deriver = new_deriver(maps.derivation, layout, arena)
        layout = &self.deriver.source
    place_numbers(self, layout, places[maps.n_levels:])
    cdef Py_ssize_t width = self.layout.n_dense
    self.block = new_block(&self.layout, width, start, stop, capacity or block_rows(width))
    if maps.n_levels:
        place_levels(self, places[:maps.n_levels], width - layout.n_dense)
    open_vector(self.origin, arena, width + 1)
    for k in range(places.shape[0] - maps.n_levels):
        self.origin[self.columns[k]] = maps.origin[k]
    open_matrix(self.outputs, arena, n_outputs, self.block.stride)
    open_vector(self.low_parts, arena, self.block.stride)
    open_indices(self.targets, arena, n_maps)
    for k in range(n_maps):
        self.targets[k] = k
    return self


cdef void pack_rows(Evaluator self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const double* origin = &self.origin[0]
    if self.deriver is None:
        pack(self.block, start, stop, origin if self.n_plain == self.n_maps else NULL)
    else:
        derive(self.deriver, self.block, start, stop)


cdef inline Line line_of(Evaluator self, Py_ssize_t k) noexcept nogil:
    cdef dd.Pair constant = dd.item(self.maps.at_zero, k)
    if k < self.n_plain:
        constant = dd.item(self.maps.at_origin, k)
    return Line(
        constant, self.maps.n_terms[k], &self.columns[0], &self.maps.slopes[HI, k, 0],
        &self.maps.slopes[LO, k, 0],
    )


cdef void find_slots(Evaluator self, Py_ssize_t factor) noexcept nogil:
    cdef Py_ssize_t first = self.layout.factor_starts[self.factors[factor]]
    cdef Py_ssize_t n_levels = self.layout.factor_starts[self.factors[factor] + 1] - first
    cdef Py_ssize_t spare = self.maps.n_levels + 1
    cdef Py_ssize_t start = self.block.start
    cdef Column indicator = self.layout.columns[first]
    cdef Py_ssize_t[::1] slots = self.slots[factor]
    cdef Py_ssize_t row, code
    for row in range(self.block.count):
        code = code_at(&indicator, start + row)
        slots[row] = self.slot_of[first + code] if 0 <= code < n_levels else spare


cdef void add_levels(Evaluator self, Block block, Py_ssize_t k, Py_ssize_t factor) noexcept nogil:
    """Add a factor's part of a map. Only a compensated one may have levels with a multiplier."""
    cdef Py_ssize_t first = self.layout.factor_starts[self.factors[factor]]
    cdef Py_ssize_t multiplier = self.layout.columns[first].multiplier
    cdef double[:, ::1] slopes = self.maps.level_slopes[:, k]
    cdef double[::1] output = self.outputs[self.targets[k]]
    cdef dd.Pair term
    cdef Py_ssize_t row
    if k < self.n_plain:
        for row in range(block.count):
            output[row] += slopes[HI, self.slots[factor, row]]
        return
    for row in range(block.count):
        term = dd.item(slopes, self.slots[factor, row])
        if multiplier >= 0:
            term = dd.loose_product(term, dd.pair(
                block.hi[multiplier, row], block.lo[multiplier, row] if is_wide(block, multiplier) else 0.0
            ))
        dd.store(&output[row], &self.low_parts[row], dd.add(dd.pair(output[row], self.low_parts[row]), term))


cdef void evaluate_maps(Evaluator self) noexcept nogil:
    cdef Py_ssize_t n_single = self.n_plain % LINES_AT_ONCE
    cdef Py_ssize_t n_terms = 0
    cdef Line[LINES_AT_ONCE] lines
    cdef double* outputs[LINES_AT_ONCE]
    cdef Py_ssize_t j, k, factor
    for k in range(self.n_maps):
        if not n_single <= k < self.n_plain or (k - n_single) % LINES_AT_ONCE == LINES_AT_ONCE - 1:
            n_terms += self.maps.n_terms[k]
    look_past(&self.block.ahead, count_steps(self.block, n_terms))
    for factor in range(self.n_factors):
        find_slots(self, factor)
    for k in range(self.n_plain, self.n_maps):
        lines[0] = line_of(self, k)
        evaluate_compensated(self.block, lines, &self.outputs[self.targets[k], 0], &self.low_parts[0])
        for factor in range(self.n_factors):
            add_levels(self, self.block, k, factor)
    if self.n_plain and (self.n_plain < self.n_maps or self.deriver is not None):  # packed without the origin
        for k in range(self.maps.n_terms[self.n_plain - 1]):
            shift(self.block, self.columns[k], self.maps.origin[k])
    for k in range(n_single):
        lines[0] = line_of(self, k)
        evaluate(self.block, lines, &self.outputs[self.targets[k], 0])
    for k from n_single <= k < self.n_plain by LINES_AT_ONCE:
        for j in range(LINES_AT_ONCE):
            lines[j] = line_of(self, k + j)
            outputs[j] = &self.outputs[self.targets[k + j], 0]
        evaluate_together(self.block, lines, outputs)
    for factor in range(self.n_factors):
        for k in range(self.n_plain):
            add_levels(self, self.block, k, factor)
