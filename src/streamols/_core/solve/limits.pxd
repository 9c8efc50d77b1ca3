# Where a solver stops trusting its numbers.

cdef extern from *:
    # Variation below this share of a column's level is the rounding of double-double itself.
    const double FLAT "0x1p-90"
    # The share of a column's variation that the rank rule puts down to the arithmetic.
    const double RANK_NOISE "1e-12"
    # A residual below this share of the terms that cancel in it cannot be told from zero.
    const double PERFECT "0x1p-50"
