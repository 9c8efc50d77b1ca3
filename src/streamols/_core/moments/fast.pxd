# The fast route from rows to sums: float64 FMA on the columns that a plan makes.
#
# Contract: the moments are those of the plan's columns and then of any indicators,
# with the rounding that plan.pxd budgets for.

cimport cython

from streamols._core.arithmetic cimport dd
from streamols._core.moments.joint cimport JointSums
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.plan cimport Plan
from streamols._core.rows.block cimport Block
from streamols._core.rows.layout cimport Layout
from streamols._core.rows.strips cimport Strips


cdef enum:
    STRIPS_FROM = 19  # the width from which outer products beat inner ones


cdef extern from *:
    # The plan multiplies two sums of squares, which must neither overflow nor underflow.
    const double MOST_SQUARES "1e130"
    const double MOST_ORIGIN "1e65"


@cython.final
cdef class RunningGram:
    cdef Moments moments  # its products are plain Gram matrices until `finish`
    cdef Plan plan
    cdef Block block  # its arena holds the views below too
    cdef bint allow_missing, has_strips
    cdef bint turns  # each block into strips, for the products or for the factors
    cdef Strips strips
    cdef JointSums levels  # None without factors
    cdef double[:, ::1] recent, recent_steps  # the last few blocks' Gram matrices
    cdef double[::1] previous  # the last packed row
    cdef dd.Pair weight
    cdef Py_ssize_t n_blocks


cdef RunningGram new_running_gram(
    const Layout* layout, Plan plan, bint allow_missing, bint serial, Py_ssize_t start, Py_ssize_t stop
)
# Add the block of rows at `start`. False if one is an error; `finish` finds other such rows.
cdef bint add_block(RunningGram gram, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
# Centre the sums. False if they are of no use.
cdef bint finish(RunningGram gram) noexcept nogil
