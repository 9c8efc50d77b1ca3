"""From rows to discounted moments, a piece at a time: each is a weighted chunk whose weights cannot
underflow."""

cimport cython
from libc.math cimport exp2
from libc.string cimport memset

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport LANES, PADDING, round_up, vec, vload, vmuladd, vsum, vzero
from streamols._core.moments.ageing cimport HORIZON, add_discounts, aged, idled, reweighted
from streamols._core.moments.moments cimport (
    DISCOUNTED_LOG_WEIGHTS, DISCOUNTS, N_DISCOUNT_SUMS, SQUARED_DISCOUNTS, WEIGHTED_SQUARED_DISCOUNTS,
    Moments, new_moments,
)
from streamols._core.rows.gather cimport gather
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.stretch cimport stretch_of

import numpy as np

from streamols._core.moments.accumulate import summarise
from streamols._core.rows.rows import BadCell


cdef enum:
    MAX_PIECE_HALF_LIVES = 64
    # A pilot takes evenly spaced rows, of which enough must count: a piece that is long enough to have one
    # spans this many half-lives over the width, but at least the second.
    PILOT_HALF_LIVES = 200
    MIN_PIECE_HALF_LIVES = 2
    ROWS_WITHOUT_PILOT = 3000
    PIECE_ROWS = 1 << 19  # bounds the room for its weights
    STEP = 64  # a discount is that of a whole number of steps times that of the rows left


cdef Py_ssize_t end_of_use(Rows rows) except -1:
    """The row after the last one in use, or 0."""
    cdef Py_ssize_t stop = rows.layout.n_rows
    cdef Py_ssize_t span = 1
    cdef const unsigned char[::1] usable
    cdef Py_ssize_t start
    while stop:
        start = max(stop - span, 0)
        usable = rows.usable(start, stop).view(np.uint8)
        while stop > start:
            if usable[stop - start - 1]:
                return stop
            stop -= 1
        span = min(8 * span, <Py_ssize_t>PIECE_ROWS)
    return 0


cdef Py_ssize_t reach_back(Rows rows, Py_ssize_t stop, double n_wanted, Py_ssize_t most) noexcept:
    """The start of a run of at most `most` rows that has so many selected ones, and at least one."""
    cdef Py_ssize_t least = max(stop - most, 0)
    cdef Py_ssize_t n_left = <Py_ssize_t>min(max(n_wanted, 1.0), <double>stop)
    if not rows.layout.selected:
        return max(stop - n_left, least)
    while n_left and stop > least:
        stop -= 1
        n_left -= rows.layout.selected[stop] != 0
    return stop


cdef double piece_rows(double half_life, Py_ssize_t width) noexcept:
    cdef double with_pilot = half_life * max(PILOT_HALF_LIVES // width, <Py_ssize_t>MIN_PIECE_HALF_LIVES)
    return min(MAX_PIECE_HALF_LIVES * half_life, max(with_pilot, <double>ROWS_WITHOUT_PILOT))


cdef object new_floats(Py_ssize_t n_rows):
    """Then zeros, at least one, to the end of a vector."""
    values = np.empty(round_up(n_rows + 1, PADDING))
    values[n_rows:] = 0.0
    return values


cdef object list_discounts(Py_ssize_t n_rows, double half_life):
    """The newest last."""
    discounts = new_floats(n_rows)
    cdef double[::1] values = discounts
    cdef double[STEP] fine
    cdef double coarse
    cdef Py_ssize_t age, k, count
    for k in range(min(n_rows, <Py_ssize_t>STEP)):
        fine[STEP - 1 - k] = exp2(-k / half_life)
    for age from 0 <= age < n_rows by STEP:
        coarse, count = exp2(-age / half_life), min(n_rows - age, <Py_ssize_t>STEP)
        for k in range(count):
            values[n_rows - age - count + k] = coarse * fine[STEP - count + k]
    return discounts


cdef object spread_out(Rows piece, const double[::1] discounts):
    """From one for each selected row to one for each row."""
    spread = new_floats(piece.layout.n_rows)
    cdef double[::1] values = spread
    cdef const char* selected = piece.layout.selected
    cdef Py_ssize_t n_taken = 0
    cdef Py_ssize_t row
    for row in range(piece.layout.n_rows):
        values[row] = discounts[n_taken] * (selected[row] != 0)
        n_taken += selected[row] != 0
    return spread


cdef object read_weights(Rows piece):
    weights = new_floats(piece.layout.n_rows)
    cdef double[::1] hi = weights
    cdef double[::1] lo = np.empty(hi.shape[0])
    gather(&piece.layout, piece.layout.weights_index, 0, piece.layout.n_rows, NULL, &hi[0], &lo[0])
    return weights


cdef void sum_discounts(
    dd.Pair* sums, const double[::1] discounts, const double[::1] weights, const double[::1] log_weights
) noexcept:
    """`weights` are already discounted. Without the user's own, `log_weights` is None."""
    cdef vec[N_DISCOUNT_SUMS] totals
    cdef vec discount
    cdef Py_ssize_t row, k
    for k in range(N_DISCOUNT_SUMS):
        totals[k] = vzero()
    for row from 0 <= row < discounts.shape[0] by LANES:
        discount = vload(&discounts[row])
        totals[<int>DISCOUNTS] = totals[<int>DISCOUNTS] + discount
        totals[<int>SQUARED_DISCOUNTS] = vmuladd(discount, discount, totals[<int>SQUARED_DISCOUNTS])
        k = WEIGHTED_SQUARED_DISCOUNTS
        totals[k] = vmuladd(discount, vload(&weights[row]), totals[k])
        if log_weights is not None:
            k = DISCOUNTED_LOG_WEIGHTS
            totals[k] = vmuladd(discount, vload(&log_weights[row]), totals[k])
    for k in range(N_DISCOUNT_SUMS):
        sums[k] = dd.of(vsum(totals[k]))


@cython.final
cdef class Discounting:
    """Adds pieces in their order."""

    cdef Moments total
    cdef bint allow_missing, exact
    cdef object n_threads
    cdef Py_ssize_t n_listed
    cdef object listed  # the discounts of so many rows, which the next piece may need too

    cdef int count(self, Rows piece, Moments earlier) except -1:
        """Add rows whose discounts do not matter: none is in use, or all will be forgotten."""
        cdef dd.Pair[N_DISCOUNT_SUMS] nothing
        memset(nothing, 0, sizeof(nothing))
        self.total = summarise(piece, self.allow_missing, False, self.n_threads, earlier, self.exact)
        add_discounts(self.total, earlier, nothing)
        return 0

    cdef int add_piece(self, Rows piece) except -1:
        cdef Py_ssize_t n_rows = piece.layout.n_rows
        cdef Moments earlier = aged(self.total, piece.n_selected)
        cdef dd.Pair[N_DISCOUNT_SUMS] sums
        if self.listed is None or self.n_listed != piece.n_selected:
            self.listed = list_discounts(piece.n_selected, earlier.half_life)
            self.n_listed = piece.n_selected
        discounts = self.listed
        if piece.layout.selected:
            discounts = spread_out(piece, discounts)
        weights, log_weights = discounts, None
        if piece.layout.weighted:
            weights = read_weights(piece)
            with np.errstate(all="ignore"):
                log_weights = np.log(weights)
                log_weights[n_rows:] = 0.0
                if np.fmin.reduce(weights) < 0:  # a discount could round it to zero
                    piece.raise_fault(self.allow_missing)
                weights *= discounts
        piece.layout.weighted = True
        piece.describe(piece.layout.weights_index, weights[:n_rows])
        self.total = summarise(piece, self.allow_missing, False, self.n_threads, earlier, self.exact)
        if self.total.n_rows - earlier.n_rows < (piece.n_selected if log_weights is None else n_rows):
            unusable = np.flatnonzero(~piece.usable(0, n_rows))
            discounts = discounts.copy()
            discounts[unusable] = 0.0
            if log_weights is not None:
                weights[unusable] = log_weights[unusable] = 0.0
        sum_discounts(sums, discounts, weights, log_weights)
        add_discounts(self.total, earlier, sums)
        return 0

    cdef int add_rows(self, Rows rows) except -1:
        cdef double half_life = self.total.half_life
        cdef Py_ssize_t end = end_of_use(rows)
        cdef Py_ssize_t horizon = reach_back(rows, end, HORIZON * half_life + 1.0, end)
        cdef list bounds = [end]
        cdef Rows idle
        if horizon:  # older rows are only checked and counted
            self.count(stretch_of(rows, 0, horizon), self.total)
            self.total = reweighted(self.total, dd.of(0.0))
        while bounds[0] > horizon:
            most = min(PIECE_ROWS, bounds[0] - horizon)
            bounds.insert(0, reach_back(rows, bounds[0], piece_rows(half_life, rows.layout.n_dense), most))
        for start, stop in zip(bounds, bounds[1:]):
            self.add_piece(stretch_of(rows, start, stop))
        if end < rows.layout.n_rows:
            idle = stretch_of(rows, end, rows.layout.n_rows)
            self.count(idle, idled(self.total, idle.n_selected))
        return 0


def summarise_discounted(
    Rows rows not None, double half_life, bint allow_missing=False, n_threads=None, Moments earlier=None,
    bint exact=False,
):
    cdef Discounting job = Discounting.__new__(Discounting)
    if earlier is None:
        earlier = new_moments(rows.layout.width, False)
        earlier.half_life = half_life
    if not earlier.half_life == half_life > 0.0:
        raise ValueError("the half-life must be positive, and that of the earlier rows")
    job.total, job.allow_missing, job.exact, job.n_threads = earlier, allow_missing, exact, n_threads
    try:
        job.add_rows(rows)
    except BadCell:
        rows.raise_fault(allow_missing)  # with the row's number among all
        raise
    return job.total


def effective(Moments moments not None, bint frequency):
    cdef const dd.Pair* sums = &moments.discount_sums[0]
    cdef dd.Pair total = moments.values.weight if frequency else sums[<int>DISCOUNTS]
    cdef dd.Pair squares = sums[<int>(WEIGHTED_SQUARED_DISCOUNTS if frequency else SQUARED_DISCOUNTS)]
    cdef Moments out = reweighted(moments, dd.divide(total, squares))
    out.log_weight = out.discount_sums[<int>DISCOUNTED_LOG_WEIGHTS].hi
    return out, out.values.weight.hi if frequency else out.discount_sums[<int>DISCOUNTS].hi
