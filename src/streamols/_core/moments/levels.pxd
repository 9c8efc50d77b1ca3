# The exact route's sums that involve factors, added up by level code, so that more levels cost a row nothing.
#
# Contract: given the moments of the dense columns of rows `start` to `stop`, the result is those of all the
# columns, as exact as if the indicators had been written out.

from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums
from streamols._core.rows.layout cimport Layout


cdef Moments sum_levels(Moments dense, const Layout* layout, Py_ssize_t start, Py_ssize_t stop)
# For rounded sums, with scales of 1: make each factor's levels add up to a constant exactly, by taking the
# heaviest one's sums from the others'. Else a rare level's would drown in the rounding of the common ones'.
cdef void derive_heaviest(Sums sums, const Layout* layout) noexcept


cdef inline Py_ssize_t heaviest_level(Sums sums, const Layout* layout, Py_ssize_t factor) noexcept:
    cdef Py_ssize_t heaviest = layout.factor_starts[factor]
    cdef Py_ssize_t j
    for j in range(heaviest, layout.factor_starts[factor + 1]):
        if sums.origin[j] > sums.origin[heaviest]:
            heaviest = j
    return heaviest
