# Adding a chunk that has too few rows for its width to meet the error budget on its own.

from libc.stdint cimport int64_t

from streamols._core.moments.moments cimport Moments
from streamols._core.rows.rows cimport Rows


cdef bint is_short(Rows rows, Moments earlier) noexcept
# The merged moments, but for what `inherit` adds of the earlier ones. None if the rows must go another way:
# then `next_check` may be set to when a check of the budget is worth another try.
cdef Moments add_short_chunk(Moments earlier, Rows rows, n_threads, int64_t* next_check)
