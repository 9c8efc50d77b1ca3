# The normal equations of the factors, with the lead's levels solved for: the Schur complement S.
#
# Its unknowns are the nodes, which are the levels of all other factors, one factor after another. S is never
# formed. A level of the lead adds Σ w·d·dᵀ − n·nᵀ/W to it, where d marks a cell's nodes, n = Σ w·d and W = Σ
# w. Levels that have the same cells add the same, so one of them, a pattern, stands for all.

cimport cython
from libc.stdint cimport int32_t

from streamols._core.levels.cells cimport Cells


@cython.final
cdef class Schur:
    cdef Cells cells
    cdef readonly Py_ssize_t n_nodes
    cdef const Py_ssize_t[::1] firsts  # the first node of each column of the cells
    cdef const int32_t[::1] patterns  # levels of the lead
    cdef const double[::1] repeats  # of each pattern
    cdef object n_threads
    cdef list pattern_bounds, level_bounds
