# The sums that involve factors, added up by level code, so that more levels cost a row nothing.
#
# Contract: given the moments of the dense columns of rows `start` to `stop`, the result is those of all the
# columns, as exact as if the indicators had been written out.

from streamols._core.moments.moments cimport Moments
from streamols._core.rows.layout cimport Layout


cdef Moments sum_levels(Moments dense, const Layout* layout, Py_ssize_t start, Py_ssize_t stop)
