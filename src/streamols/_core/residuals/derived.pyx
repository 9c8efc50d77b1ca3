"""Deriving blocks of rows. The contract is in derived.pxd."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t

from streamols._core.arena cimport new_arena, new_index_matrix, new_indices, new_matrix, new_pair_matrix
from streamols._core.arithmetic cimport dd, qdd, vdd
from streamols._core.arithmetic.qdd cimport QUAD, RECORD
from streamols._core.arithmetic.simd cimport HI, LANES, LO, fetch_beyond, prefetch, specialised, vload, vzero
from streamols._core.kernels.line cimport evaluate_compensated
from streamols._core.rows.block cimport ROW_MULTIPLE, block_rows, is_wide, pack
from streamols._core.rows.layout cimport Column

import numpy as np


cdef enum:
    AHEAD = 48  # rows, for prefetching their effects


@cython.final
cdef class Derivation:
    def __cinit__(self, absorption, Py_ssize_t n_absorbed, replacements):
        cdef const Py_ssize_t[::1] columns
        cdef const double[:, ::1] slopes
        cdef Py_ssize_t k
        places = absorption.places if absorption else ()
        self.n_absorbed, self.replacements = n_absorbed, list(replacements)
        self.has_leverage = len(places) == 1 and not replacements
        self.firsts = np.array([place.start for place in places], np.intp)
        self.sizes = np.array([place.stop - place.start for place in places], np.intp)
        if absorption:
            self.effects, self.weights = absorption.effects, absorption.weights
        self.arena, self.n_lines = new_arena(), len(replacements)
        self.lines = <Line*>self.arena.zeros(self.n_lines, sizeof(Line))
        self.targets = new_indices(self.arena, self.n_lines)
        for k, (target, columns, slopes, constant) in enumerate(replacements):
            self.targets[k] = target
            self.lines[k] = Line(dd.pair(constant[0], constant[1]), columns.shape[0], NULL, NULL, NULL)
            if columns.shape[0]:
                self.lines[k].columns = &columns[0]
                self.lines[k].slopes_hi, self.lines[k].slopes_lo = &slopes[HI, 0], &slopes[LO, 0]


@cython.final
@cython.no_gc
cdef class Deriver:
    pass


cdef Deriver new_deriver(Derivation derivation, const Layout* layout, Arena arena):
    cdef Deriver self = Deriver.__new__(Deriver)
    cdef Py_ssize_t n_rows = block_rows(layout.width) + ROW_MULTIPLE + AHEAD
    cdef Py_ssize_t j
    if layout.n_keys != derivation.firsts.shape[0]:
        raise ValueError("the rows need a code of each absorbed factor")
    self.derivation = derivation
    self.source = layout[0]
    self.source.n_dense = layout.width
    self.widened = self.source
    self.widened.columns = <Column*>arena.zeros(layout.weights_index + 1, sizeof(Column))
    for j in range(layout.weights_index + 1):
        self.widened.columns[j] = layout.columns[j]
        self.widened.columns[j].wide = True
    self.levels = new_index_matrix(arena, layout.n_keys, n_rows)
    self.totals = new_matrix(arena, n_rows, RECORD)
    self.columns = new_pair_matrix(arena, QUAD, n_rows)
    return self


cdef bint find_levels(Deriver self, Block block, Py_ssize_t factor) noexcept nogil:
    """Are they all in the fit? One that is not is taken for the first, until it is marked."""
    cdef const int32_t* codes = self.source.keys[factor] + block.start
    cdef Py_ssize_t first = self.derivation.firsts[factor]
    cdef Py_ssize_t size = self.derivation.sizes[factor]
    cdef Py_ssize_t[::1] levels = self.levels[factor]
    cdef bint are_known = True
    cdef Py_ssize_t row
    for row in range(0, block.count, 16):
        fetch_beyond(codes + row)
    for row in range(block.count):
        are_known &= <size_t>codes[row] < <size_t>size
    for row in range(min(block.count + AHEAD, self.source.n_rows - block.start)):
        levels[row] = first + (codes[row] if <size_t>codes[row] < <size_t>size else 0)
    return are_known


cdef inline specialised add_up(
    const double[:, ::1] effects, const Py_ssize_t[:, ::1] levels, Py_ssize_t n_factors, Py_ssize_t count,
    double[:, ::1] totals,
) noexcept nogil:
    cdef qdd.Pair total
    cdef Py_ssize_t factor, row
    for row in range(count):
        for factor in range(n_factors):
            prefetch(&effects[levels[factor, row + AHEAD], 0], 0, 3)
        total = qdd.record(effects, levels[0, row])
        for factor in range(1, n_factors):
            total = qdd.add_loosely(total, qdd.record(effects, levels[factor, row]))
        qdd.set_record(totals, row, total)


cdef void add_up_effects(Deriver self, Block block, Py_ssize_t quad) noexcept nogil:
    cdef const double[:, ::1] effects = self.derivation.effects[quad]
    cdef Py_ssize_t[:, ::1] levels = self.levels
    cdef double[:, ::1] totals = self.totals
    cdef Py_ssize_t stride = self.columns.shape[2]
    cdef Py_ssize_t row
    if levels.shape[0] == 1:
        add_up(effects, levels, 1, block.count, totals)
    elif levels.shape[0] == 2:
        add_up(effects, levels, 2, block.count, totals)
    elif levels.shape[0] == 3:
        add_up(effects, levels, 3, block.count, totals)
    else:
        add_up(effects, levels, levels.shape[0], block.count, totals)
    for row in range(block.count, block.length + QUAD):
        qdd.set_record(totals, row, qdd.of(qdd.constant(0.0)))
    for row in range(0, block.length, 4):
        qdd.transpose(&totals[row, 0], RECORD, &self.columns[HI, 0, row], stride)
        qdd.transpose(&totals[row, QUAD], RECORD, &self.columns[LO, 0, row], stride)


cdef void subtract_effects(Deriver self, Block block, Py_ssize_t column) noexcept nogil:
    cdef bint wide = is_wide(block, column)
    cdef vdd.Pair value
    cdef Py_ssize_t row
    for row from 0 <= row < block.length by LANES:
        value = vdd.pair(vload(&block.hi[column, row]), vload(&block.lo[column, row]) if wide else vzero())
        value = vdd.subtract(value, vdd.entry(self.columns, column % QUAD, row))
        vdd.store(&block.hi[column, row], &block.lo[column, row], value)


cdef void derive(Deriver self, Block block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t n_factors = self.levels.shape[0]
    cdef Py_ssize_t factor, column, row, k, target
    block.layout = &self.source
    pack(block, start, stop, NULL)
    for factor in range(n_factors):
        if not find_levels(self, block, factor):
            for row in range(block.count):
                if <size_t>self.source.keys[factor][start + row] >= <size_t>self.derivation.sizes[factor]:
                    block.hi[0, row] = NAN
    for column in range(block.width):
        if n_factors and column % QUAD == 0:
            add_up_effects(self, block, column // QUAD)
        subtract_effects(self, block, column)
    block.layout = &self.widened
    block.ahead.pace = 0  # the look-ahead is paced for the maps that follow
    for k in range(self.derivation.n_lines):
        target = self.derivation.targets[k]
        evaluate_compensated(block, &self.derivation.lines[k], &block.hi[target, 0], &block.lo[target, 0])
