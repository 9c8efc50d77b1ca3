# Rows as a fit saw them: less the effects of absorbed factors, and with instrumented columns replaced.
#
# Such rows have a code of each absorbed factor, and all their columns count as dense.
#
# Contract: after `derive`, every column has low parts. A row is NaN if one of its levels is not in the fit.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.kernels.line cimport Line
from streamols._core.rows.block cimport Block
from streamols._core.rows.layout cimport Layout


@cython.final
cdef class Derivation:
    cdef readonly Py_ssize_t n_absorbed  # the parameters that the factors add to an intercept
    cdef readonly bint has_leverage
    cdef const double[:, :, ::1] effects  # quad × level × record
    cdef const double[::1] weights  # of the levels
    cdef const Py_ssize_t[::1] firsts, sizes  # of each factor, among those levels
    cdef Arena arena
    cdef list replacements  # which keep the lines' arrays alive
    cdef Py_ssize_t n_lines
    cdef Line* lines
    cdef Py_ssize_t[::1] targets


@cython.final
cdef class Deriver:
    cdef Derivation derivation
    cdef Layout source, widened  # as the block is packed, and as it then stands
    cdef Py_ssize_t[:, ::1] levels  # factor × row
    cdef double[:, ::1] totals  # row × record
    cdef double[:, :, ::1] columns  # the same, as part × column × row


cdef Deriver new_deriver(Derivation derivation, const Layout* layout, Arena arena)
# Pack the block, without an origin, and derive its rows.
cdef void derive(Deriver deriver, Block block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
