# Affine maps of a row, and their evaluation on blocks: predictions, residuals and whitened predictors alike.
#
# A map has a slope on each number and on each level. Numbers are multiplied in; a factor costs one look-up
# a row. Slots number the levels from 1, and a row whose level has no slope takes the spare slot after them.
#
# Contract: each output has the error of its line, as line.pxd gives it. Unusable rows get no meaning.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.residuals.derived cimport Derivation, Deriver
from streamols._core.rows.block cimport Block
from streamols._core.rows.layout cimport Layout


@cython.final
cdef class AffineMaps:
    cdef Arena arena
    cdef Py_ssize_t n_levels
    cdef Py_ssize_t[::1] n_terms  # the leading numbers that each map reads; later maps read no fewer
    cdef double[:, :, ::1] slopes  # map × number
    cdef double[:, :, ::1] level_slopes  # map × slot
    cdef double[::1] origin  # of the numbers, near the data
    cdef double[:, ::1] at_zero, at_origin  # each map's value there
    cdef Derivation derivation  # None if the maps read the rows as they are


@cython.final
cdef class Evaluator:
    cdef AffineMaps maps
    cdef Py_ssize_t n_maps
    cdef Py_ssize_t n_plain  # the first maps, which float64 serves about the origin; the rest are compensated
    cdef Arena arena
    cdef Layout layout  # the caller's, with the indicators that count as numbers among the dense columns
    cdef Block block
    cdef Deriver deriver
    cdef Py_ssize_t[::1] columns  # of each number
    cdef double[::1] origin  # by column
    cdef Py_ssize_t n_factors  # that have a level with a slope
    cdef Py_ssize_t[::1] factors  # their numbers in the layout
    cdef Py_ssize_t[::1] slot_of  # by column
    cdef Py_ssize_t[:, ::1] slots  # factor × row
    cdef double[:, ::1] outputs  # a row for each map, and any that the caller has asked to keep free
    cdef Py_ssize_t[::1] targets  # each map's row there
    cdef double[::1] low_parts


# `places` has the layout's column for each level, and then for each number that the first `n_maps` read.
# A block's capacity is the usual one if `capacity` is 0.
cdef Evaluator new_evaluator(
    AffineMaps maps, Py_ssize_t n_maps, Py_ssize_t n_plain, Py_ssize_t n_outputs, const Layout* layout,
    const Py_ssize_t[::1] places, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t capacity,
)
cdef void pack_rows(Evaluator evaluator, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
# Fill the slots and the outputs. This spoils the block's finite cells.
cdef void evaluate_maps(Evaluator evaluator) noexcept nogil
