from streamols._core.arithmetic cimport dd
from streamols._core.moments.sums cimport Sums
from streamols._core.solve.fit cimport Fit


cdef int conclude(Fit fit, Sums sums, Py_ssize_t target, dd.Pair explained) except -1
