# How the fast tile may see a chunk, and the error budget that says whether its sums will do.
#
# The fast tile's rounding is about u·√(F[i]·F[j]), where F is the diagonal of what it summed. If
# diag(F) ⪯ BUDGET · G for the centred sums G, every quadratic form of G is good to about u·BUDGET.
# Both sides add when states merge, so a chunk that passes can never spoil a later fit or a submodel.
#
# A column that breaks the budget is nearly a combination of earlier ones. The plan then has it replaced,
# row by row, by what that combination leaves of it, and `restore` undoes this in double-double.
#
# An indicator's F is its weight. Each factor's heaviest level is left out, being derived from the others.

cimport cython

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.kernels.line cimport Line
from streamols._core.moments.moments cimport Moments
from streamols._core.moments.sums cimport Sums
from streamols._core.rows.layout cimport Layout


cdef enum:
    BUDGET = 1024


@cython.final
cdef class Plan:
    cdef Arena arena
    cdef Py_ssize_t width  # of the dense columns; indicators are left as they are
    cdef double[::1] origin
    cdef double[::1] zeros, ones  # the origin and units of all packed columns: the fast tile does not scale
    cdef bint compensated

    # Each column's residual. With no terms the column is left as it is; else the last term is itself.
    cdef Py_ssize_t[::1] n_terms
    cdef Py_ssize_t total_terms
    cdef Py_ssize_t[:, ::1] columns
    cdef double[:, ::1] slopes
    cdef double[:, ::1] constants
    cdef double[::1] offsets  # its mean about the origin

    # What `meets_budget` found.
    cdef double[::1] rounded  # F
    cdef double[::1] sizes  # the sum of squares that each column's terms have before they cancel
    cdef Py_ssize_t[::1] offends


cdef Plan new_plan(const Layout* sample, bint allow_missing)
cdef bint meets_budget(Plan plan, Sums sums, double budget) except -1
# The same with the indicators, once the dense columns have passed. Levels under `least_share` are not judged.
cdef bint levels_meet_budget(
    Plan plan, Sums sums, const Layout* layout, double budget, double least_share
) except -1
cdef int revise(Plan plan, Sums sums) except -1
cdef bint is_worthwhile(Plan plan, Py_ssize_t n_rows) noexcept
cdef int restore(Plan plan, Moments moments) except -1


cdef inline bint can_judge(Py_ssize_t n_rows, Py_ssize_t width) noexcept:
    """With hardly more rows than columns, any data misses the budget."""
    return n_rows >= width * 3 // 2


cdef inline Line residual_of(Plan plan, Py_ssize_t j) noexcept nogil:
    return Line(dd.item(plan.constants, j), plan.n_terms[j], &plan.columns[j, 0], &plan.slopes[j, 0], NULL)
