"""From rows to moments, by the fast route or the exact one, and merging them."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from streamols._core.moments.ageing cimport add_discounts, aged_by
from streamols._core.moments.exact cimport add_block_exactly
from streamols._core.moments.fast cimport RunningGram, add_block, finish, new_running_gram
from streamols._core.moments.levels cimport derive_heaviest, sum_levels
from streamols._core.moments.merging cimport add_row, inherit, merge_runs
from streamols._core.moments.moments cimport Moments, new_moments
from streamols._core.moments.plan cimport (
    BUDGET, Plan, can_judge, is_worthwhile, levels_meet_budget, meets_budget, new_plan, restore, revise,
)
from streamols._core.moments.short cimport add_short_chunk, is_short
from streamols._core.rows.block cimport Block, block_rows, new_block, pack, screen
from streamols._core.rows.layout cimport Layout, count_levels, roundoff_of
from streamols._core.rows.rows cimport Rows

from streamols._core.threads import cut, fold


cdef enum:
    MIN_FAST_ROWS = 400
    ORIGIN_ROWS = 16
    MIN_PILOT_ROWS = 256
    PILOT_BUDGET = BUDGET * 2 // 3  # it asks for more, since the whole may be worse
    PILOT_FROM = 12  # times its own rows
    SECOND_PILOT_FROM = 48  # below that, a failure would cost less than more pilots
    ROWS_PER_LEVEL = 8  # in a pilot
    PILOT_LEVEL_ROWS = 3  # rarer levels may coincide in a pilot by chance
    MAX_FAST_LEVELS = BUDGET // 2  # the heaviest level must hold more than 1 / BUDGET of the weight
    CHECKED_PRODUCTS_PER_ROW = 256  # the budget's check costs width³ of these, which the rows must repay
    SEGMENT_ROWS_PER_FACTOR = 1 << 15  # so that a segment's rows outweigh the tables of joint codes
    MAX_PILOTS = 6
    MAX_ATTEMPTS = 3
    SEGMENT_ROWS_PER_COLUMN = 8  # so that a segment's rows outweigh its matrices
    MERGES_WITHOUT_GIL_FROM = 200  # columns
    CYCLES_PER_TURN = 50_000_000  # between looks for Ctrl-C
    CYCLES_WITH_GIL = 20_000  # less work is not worth releasing it
    CYCLES_ALONE = 500_000  # nor this much a second thread
    CYCLES_PER_FACTOR = 4  # of a row
    # A row takes this many products a cycle, its packing costs as many as this for each column,
    # and the exact tile is this many times slower.
    PRODUCTS_PER_CYCLE = 16
    PACKING_PRODUCTS = 20
    EXACT_SLOWDOWN = 3


class Unusable(Exception):
    """A segment met a bad cell, or numbers beyond the fast tile's range."""


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Summation:
    """One pass over some rows: by a plan, or else exactly."""

    cdef Rows rows
    cdef Rows packed  # without the factors, if those are summed exactly by level
    cdef Plan plan
    cdef bint allow_missing, serial
    cdef bint abandoned  # other threads may still be at work when the caller has given up
    cdef double cycles_per_row

    cdef Moments run(self, n_threads):
        cdef Py_ssize_t n_rows = self.rows.layout.n_rows
        cdef Py_ssize_t width = self.rows.layout.width
        cdef Py_ssize_t n_factors = self.rows.layout.n_factors
        # A second segment pays sooner than further ones.
        cdef Py_ssize_t min_rows = min(SEGMENT_ROWS_PER_COLUMN * width, max(n_rows // 2, width))
        self.packed = self.rows
        if n_factors and not self.serial:
            min_rows = width * width
            if self.plan is None:
                self.packed = self.rows.dense()
            else:
                min_rows = max(min_rows, min(SEGMENT_ROWS_PER_FACTOR * n_factors, n_rows // 2))
            width = self.rows.layout.n_dense
        self.cycles_per_row = (width + 1.0) * (width + PACKING_PRODUCTS) / PRODUCTS_PER_CYCLE
        self.cycles_per_row *= (1 + self.serial) * (EXACT_SLOWDOWN if self.plan is None else 1)
        self.cycles_per_row += CYCLES_PER_FACTOR * n_factors
        if n_rows * self.cycles_per_row < CYCLES_ALONE:
            return self.segment(0, n_rows)
        try:
            return fold(self.segment, absorb, cut(n_rows, self.cycles_per_row, min_rows), n_threads)
        finally:
            self.abandoned = True

    cpdef Moments segment(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t width = self.packed.layout.width
        cdef RunningGram gram
        cdef Moments moments
        cdef Block block
        cdef Py_ssize_t j
        if self.plan is None:
            block = new_block(&self.packed.layout, width, start, stop, block_rows(width))
            moments = self.sum_exactly(block, start, stop)
        else:
            gram = new_running_gram(
                &self.packed.layout, self.plan, self.allow_missing, self.serial, start, stop
            )
            block = gram.block
            moments = self.sum_fast(gram, start, stop)
        if self.packed is not self.rows:
            moments = sum_levels(moments, &self.rows.layout, start, stop)
        for j in range(self.rows.layout.n_dense):
            moments.missing[j] = block.missing_cells[j]
        moments.missing[moments.width] = block.missing_cells[block.width]
        return moments

    cdef Py_ssize_t next_pause(self, Block block, Py_ssize_t start, Py_ssize_t stop) except -1:
        PyErr_CheckSignals()
        if self.abandoned:
            raise Unusable
        return min(stop, start + block.capacity + <Py_ssize_t>(CYCLES_PER_TURN / self.cycles_per_row))

    cdef Moments sum_fast(self, RunningGram gram, Py_ssize_t start, Py_ssize_t stop):
        cdef bint usable = True
        cdef Py_ssize_t pause
        while usable and start < stop:
            pause = self.next_pause(gram.block, start, stop)
            with nogil:
                while usable and start < pause:
                    usable = add_block(gram, start, stop)
                    start += gram.block.capacity
                if usable and start >= stop:
                    usable = finish(gram)
        if not usable:
            raise Unusable
        return gram.moments

    cdef Moments sum_exactly(self, Block block, Py_ssize_t start, Py_ssize_t stop):
        cdef Moments total = new_moments(block.width, self.serial)
        cdef Moments latest = None
        cdef bint usable = True
        cdef Py_ssize_t pause
        if stop - start > block.capacity:
            latest = new_moments(block.width, self.serial)
        elif (stop - start) * self.cycles_per_row < CYCLES_WITH_GIL:
            usable = self.add_next(total, latest, block, start, stop)
            start = stop
        while usable and start < stop:
            pause = self.next_pause(block, start, stop)
            with nogil:
                while usable and start < pause:
                    usable = self.add_next(total, latest, block, start, stop)
                    start += block.capacity
        if not usable:
            raise Unusable
        return total

    cdef bint add_next(
        self, Moments total, Moments latest, Block block, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        pack(block, start, stop, NULL)
        if screen(block, self.allow_missing) >= 0:
            return False
        add_block_exactly(total, latest, block)
        return True


cdef Moments sum_rows(Rows rows, Plan plan, bint allow_missing, bint serial, n_threads):
    cdef Summation job = Summation.__new__(Summation)
    job.rows = rows
    job.plan = plan
    job.allow_missing = allow_missing
    job.serial = serial
    return job.run(n_threads)


def absorb(Moments total, Moments later):
    if total.width < MERGES_WITHOUT_GIL_FROM:
        merge_runs(total, total, later)
    else:
        with nogil:
            merge_runs(total, total, later)
    inherit(total, later)
    return total


cdef bint suits_joint_codes(const Layout* layout, Py_ssize_t n_rows) noexcept:
    cdef Py_ssize_t factor
    for factor in range(layout.n_factors):
        if layout.columns[layout.factor_starts[factor]].multiplier >= 0:
            return False
        if count_levels(layout, factor) > MAX_FAST_LEVELS:
            return False
    return <double>(layout.width - layout.n_dense) ** 3 <= <double>n_rows * CHECKED_PRODUCTS_PER_ROW


cdef bint run_pilots(Plan plan, Rows rows, bint allow_missing, n_threads) except -1:
    """Foresee most failures, on a few rows. False for one that is due to the factors, which no plan mends."""
    cdef Py_ssize_t n_levels = rows.layout.width - plan.width
    cdef Py_ssize_t pilot_rows = max(<Py_ssize_t>MIN_PILOT_ROWS, 2 * plan.width + ROWS_PER_LEVEL * n_levels)
    cdef Moments moments
    if rows.n_selected < PILOT_FROM * pilot_rows:
        return True
    cdef Rows sample = rows.sample(pilot_rows)
    for _ in range(MAX_PILOTS):
        moments = sum_rows(sample, plan, allow_missing, False, n_threads)
        if not can_judge(moments.n_rows, moments.width):
            break
        if meets_budget(plan, moments.values, PILOT_BUDGET):
            return levels_meet_budget(
                plan, moments.values, &rows.layout, PILOT_BUDGET, <double>PILOT_LEVEL_ROWS / moments.n_rows
            )
        revise(plan, moments.values)
        if not is_worthwhile(plan, rows.n_selected):
            break
        if not plan.compensated and rows.n_selected < SECOND_PILOT_FROM * pilot_rows:
            break
    return True


cdef Moments sum_within_budget(Rows rows, bint allow_missing, bint serial, n_threads):
    """The moments by the fast tile, or None if no plan keeps it within its error budget."""
    cdef Rows sample = rows.sample(ORIGIN_ROWS)
    cdef Plan plan = new_plan(&sample.layout, allow_missing)
    cdef Moments moments
    if plan is None or not run_pilots(plan, rows, allow_missing, n_threads):
        return None
    for _ in range(MAX_ATTEMPTS):
        if not is_worthwhile(plan, rows.n_selected):
            break
        moments = sum_rows(rows, plan, allow_missing, serial, n_threads)
        if meets_budget(plan, moments.values, BUDGET):
            if not (moments.n_rows and levels_meet_budget(plan, moments.values, &rows.layout, BUDGET, 0.0)):
                break
            derive_heaviest(moments.values, &rows.layout)
            restore(plan, moments)
            moments.rounded = True
            return moments
        revise(plan, moments.values)
    return None


cdef Moments sum_columns(Rows rows, bint allow_missing, bint serial, bint exact, n_threads):
    cdef Moments moments = None
    cdef bint may_round = not exact
    if rows.layout.n_factors:
        may_round &= not serial and suits_joint_codes(&rows.layout, rows.n_selected)
    try:
        if may_round and rows.n_selected >= MIN_FAST_ROWS and can_judge(rows.n_selected, rows.layout.width):
            moments = sum_within_budget(rows, allow_missing, serial, n_threads)
    except Unusable:
        pass
    try:
        return moments if moments is not None else sum_rows(rows, None, allow_missing, serial, n_threads)
    except Unusable:
        pass
    rows.raise_fault(allow_missing)
    raise ValueError("the data changed while it was being read")


cdef Moments within_range(Moments moments):
    cdef double probe = 0.0 * moments.values.weight.hi
    cdef Py_ssize_t j
    for j in range(moments.width):
        probe += 0.0 * moments.values.origin[j] + 0.0 * moments.values.scale[j]
    if not isfinite(probe):
        raise ValueError("the values are too large: the root of a column's sum of squares exceeds float64")
    return moments


cdef inline bint is_one_plain_row(Rows rows) noexcept:
    return rows.layout.n_rows == rows.n_selected == 1 and not (rows.layout.weighted or rows.layout.n_factors)


cdef inline int require_alike(Moments earlier, Py_ssize_t width, bint serial) except -1:
    if earlier.width != width or earlier.serial != serial:
        raise ValueError("only moments of the same columns can merge")
    return 0


cdef inline void note_reading(Moments moments, Rows rows) noexcept:
    cdef Py_ssize_t j
    moments.n_read = rows.layout.n_rows
    moments.n_excluded = rows.layout.n_rows - rows.n_selected
    if moments.n_rows:
        for j in range(moments.width):
            moments.roundoff[j] = roundoff_of(&rows.layout, j)


def summarise(
    Rows rows not None, bint allow_missing=False, bint serial=False, n_threads=None, Moments earlier=None,
    bint exact=False,
):
    cdef Moments moments = None
    cdef bint is_merged = False
    cdef int64_t next_check = 0
    if earlier is not None:
        require_alike(earlier, rows.layout.width, serial)
        if is_one_plain_row(rows) and not serial:
            moments = new_moments(earlier.width, False)
            is_merged = add_row(moments, earlier, &rows.layout)
        elif not (serial or exact) and is_short(rows, earlier):
            moments = add_short_chunk(earlier, rows, n_threads, &next_check)
            is_merged = moments is not None
    if not is_merged:
        moments = sum_columns(rows, allow_missing, serial, exact, n_threads)
        moments.next_check = next_check
    note_reading(moments, rows)
    if earlier is None:
        return within_range(moments)
    if serial:
        return merge(earlier, moments)
    if not is_merged:
        merge_runs(moments, earlier, moments)
    inherit(moments, earlier)
    return within_range(moments)


def merge(Moments earlier not None, Moments later not None):
    require_alike(earlier, later.width, later.serial)
    if earlier.half_life != later.half_life:
        raise ValueError("only moments of the same half-life can merge")
    if earlier.half_life:
        earlier = aged_by(earlier, later)
    cdef Moments merged = new_moments(earlier.width, earlier.serial)
    merge_runs(merged, earlier, later)
    inherit(merged, earlier)
    inherit(merged, later)
    if earlier.half_life:
        add_discounts(merged, earlier, later.discount_sums)
    return within_range(merged)
