# The normal equations of the factors, with the lead's levels solved for: the Schur complement S.
#
# Its unknowns are the nodes, which are the levels of all other factors, one factor after another. S is never
# formed. A level of the lead adds Σ w·d·dᵀ − n·nᵀ/W to it, where d marks a cell's nodes, n = Σ w·d and W = Σ
# w.

cimport cython

from streamols._core.levels.cells cimport Cells


@cython.final
cdef class Schur:
    cdef Cells cells
    cdef Cells patterns  # that give the same S, to float64; their code for the node after the last is no node
    cdef readonly Py_ssize_t n_nodes
    cdef const Py_ssize_t[::1] firsts  # the first node of each column of the cells, and then `n_nodes`
    cdef object n_threads
    cdef list pattern_bounds, level_bounds
    cdef dict scratch  # a segment's records, by its bounds: fresh memory for each product would cost as much
