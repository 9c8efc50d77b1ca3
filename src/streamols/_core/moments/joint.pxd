# The fast route's sums that involve factors, taken from each block while it is in cache.
#
# Small factors share a joint code, so a row is added to one record for several of them. Each pair of joint
# codes has a table of weights. The sums of single levels are the margins of both.
#
# Contract: a level's sum of a column errs by a few u of the product of the two columns' lengths, as in the
# fast tile. A factor's levels therefore do not add up exactly: see `derive_heaviest` in levels.pxd.

cimport cython
from libc.stdint cimport int32_t

from streamols._core.moments.sums cimport Sums
from streamols._core.rows.block cimport Block
from streamols._core.rows.strips cimport Strips


@cython.final
cdef class JointSums:
    cdef Block block  # its arena holds the views below too
    cdef const Strips* strips
    cdef bint reads_strips  # else the fast tile takes the indicators of the one joint code
    cdef Py_ssize_t n_joints
    cdef Py_ssize_t n_copies  # of each record, which rows take in turn so as not to wait for each other

    # For each factor: its joint code, and what a step of its level adds to that.
    cdef Py_ssize_t[::1] joint_of, steps
    # For each joint code: how many values it has, its first record, and each row's record.
    cdef Py_ssize_t[::1] sizes, firsts
    cdef int32_t[:, ::1] cells

    cdef double[:, ::1] recent  # record × column
    cdef Py_ssize_t[::1] room  # how many more rows each of those may add
    cdef double[:, :, ::1] records  # record × part × column
    cdef double[::1] tables  # one after another; with weights, each entry is followed by its rounding error
    cdef double[:, ::1] margin  # scratch space

    # Only for the tile:
    cdef double[:, ::1] indicators  # those that it holds, and then the joint code
    cdef double[:, ::1] tiled  # column × record
    cdef Py_ssize_t n_blocks


# For the factors of the block's layout, which must have no multipliers, and `n_rows` rows in all.
# `is_turned` says that the caller keeps the rows only in the strips.
cdef JointSums new_joint_sums(Block block, const Strips* strips, bint is_turned, Py_ssize_t n_rows)
# How often `add_rows` calls `fetch`.
cdef Py_ssize_t count_joint_fetches(JointSums sums) noexcept nogil
# The block holds the codes and the root weights. Its unusable rows must be zero, in the strips too.
cdef void add_rows(JointSums sums) noexcept nogil
# `gram` starts with the plain products of the block's columns. Make them those of all, as `centre` expects.
cdef void write_levels(JointSums sums, Sums gram) noexcept nogil
