"""From rows to moments, and merging them."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport int64_t

from streamols._core.arena cimport Arena
from streamols._core.rows.block cimport Block, block_rows, open_block_of, pack, remove_holes, screen
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.table cimport roundoff_of
from streamols._core.moments.exact cimport Frame, sum_block
from streamols._core.moments.fast cimport Tally, add_block, fast_block_rows, finish, open_tally
from streamols._core.moments.levels cimport sum_levels
from streamols._core.moments.moments cimport Moments, new_moments
from streamols._core.moments.plan cimport (
    BUDGET, Plan, find_offenders, is_worthwhile, open_plan, restore, revise,
)
from streamols._core.moments.state cimport State, add_row, clear_state, merge_states, open_state

from streamols._core.threads import cut, fold


cdef enum:
    MIN_FAST_ROWS = 400
    ORIGIN_ROWS = 16
    MIN_PILOT_ROWS = 256
    CYCLES_PER_TURN = 50_000_000  # between looks for Ctrl-C
    CYCLES_WITH_GIL = 20_000  # less work is not worth releasing it
    CYCLES_ALONE = 500_000


class Unusable(Exception):
    """A segment met a bad cell, or numbers beyond the fast tile's range."""


cdef inline double cycles_for(Py_ssize_t width, bint serial, bint is_fast) noexcept:
    """About what a row costs."""
    return (width + 1) * (width + 20) / 16.0 * (1 + serial) * (1 if is_fast else 3)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Sweep:
    """One pass over some rows, by a plan or else exactly."""

    cdef Rows rows
    cdef Rows packed  # without the factors, if those are summed by level
    cdef const Plan* plan
    cdef Plan own_plan  # other threads may still be at work when the caller has given up
    cdef Arena plan_memory
    cdef bint allow_missing, serial, abandoned
    cdef double cycles_per_row

    cdef Moments run(self, n_threads):
        cdef Py_ssize_t n_rows = self.rows.table.n_rows
        cdef Py_ssize_t width = self.rows.table.width
        # A segment's rows must outweigh its matrices, but a second segment pays sooner than further ones.
        cdef Py_ssize_t min_rows = min(8 * width, max(n_rows // 2, width))
        self.packed = self.rows
        if self.rows.table.n_factors and not self.serial:
            self.packed = self.rows.dense()
            min_rows = width * width
        self.cycles_per_row = cycles_for(self.packed.table.width, self.serial, self.plan != NULL)
        if n_rows * self.cycles_per_row < CYCLES_ALONE:
            return self.segment(0, n_rows)
        try:
            return fold(self.segment, absorb, cut(n_rows, self.cycles_per_row, min_rows), n_threads)
        finally:
            self.abandoned = True

    cpdef Moments segment(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t width = self.packed.table.width
        cdef Moments moments = new_moments(width, self.serial)
        cdef Moments with_levels
        cdef Arena arena = Arena.__new__(Arena)
        cdef Block block
        cdef Py_ssize_t j
        cdef Py_ssize_t capacity = fast_block_rows(width) if self.plan else block_rows(width)
        open_block_of(&block, arena, &self.packed.table, width, start, stop, capacity)
        if self.plan:
            self.add_fast(&moments.state, &block, arena, start, stop)
        else:
            self.add_exactly(&moments.state, &block, arena, start, stop)
        if self.packed is not self.rows:
            with_levels = new_moments(self.rows.table.width, False)
            sum_levels(&with_levels.state, &moments.state, &self.rows.table, start, stop)
            moments = with_levels
        for j in range(self.rows.table.n_dense):
            moments.missing[j] = <int64_t>block.missing_cells[j]
        moments.missing[self.rows.table.width] = <int64_t>block.missing_cells[width]
        return moments

    cdef Py_ssize_t next_pause(self, const Block* block, Py_ssize_t start, Py_ssize_t stop) except -1:
        PyErr_CheckSignals()
        if self.abandoned:
            raise Unusable
        return min(stop, start + block.capacity + <Py_ssize_t>(CYCLES_PER_TURN / self.cycles_per_row))

    cdef int add_fast(
        self, State* state, Block* block, Arena arena, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        cdef Tally tally
        cdef bint usable = True
        cdef Py_ssize_t pause
        open_tally(&tally, arena, state, block)
        while usable and start < stop:
            pause = self.next_pause(block, start, stop)
            with nogil:
                while usable and start < pause:
                    usable = add_block(&tally, block, self.plan, start, stop, self.allow_missing)
                    start += block.capacity
                if usable and start >= stop:
                    usable = finish(&tally, block, self.plan)
        if not usable:
            raise Unusable
        return 0

    cdef int add_exactly(
        self, State* state, Block* block, Arena arena, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        cdef Frame frame
        cdef State latest
        cdef bint usable = True
        cdef Py_ssize_t pause
        frame.origin = arena.zeros(2 * state.values.stride)
        frame.units = frame.origin + state.values.stride
        if stop - start > block.capacity:
            open_state(&latest, arena, block.width, self.serial)
        elif (stop - start) * self.cycles_per_row < CYCLES_WITH_GIL:
            usable = self.sum_next(state, block, frame, start, stop)
            start = stop
        while usable and start < stop:
            pause = self.next_pause(block, start, stop)
            with nogil:
                while usable and start < pause:
                    if state.n_rows or state.n_dropped:
                        clear_state(&latest)
                        usable = self.sum_next(&latest, block, frame, start, stop)
                        merge_states(state, state, &latest)
                    else:
                        usable = self.sum_next(state, block, frame, start, stop)
                    start += block.capacity
        if not usable:
            raise Unusable
        return 0

    cdef bint sum_next(
        self, State* state, Block* block, Frame frame, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        pack(block, start, stop, NULL)
        if screen(block, self.allow_missing) >= 0:
            return False
        remove_holes(block)
        sum_block(state, block, frame)
        return True


cdef Moments sweep(
    Rows rows, const Plan* plan, Arena plan_memory, bint allow_missing, bint serial, n_threads
):
    cdef Sweep job = Sweep.__new__(Sweep)
    job.rows = rows
    job.plan_memory = plan_memory
    job.allow_missing = allow_missing
    job.serial = serial
    if plan:
        job.own_plan = plan[0]
        job.plan = &job.own_plan
    return job.run(n_threads)


def absorb(Moments total, Moments later):
    if total.state.values.width < 200:
        merge_states(&total.state, &total.state, &later.state)
    else:
        with nogil:
            merge_states(&total.state, &total.state, &later.state)
    inherit(total, later)
    return total


cdef Moments sum_within_budget(Rows rows, bint allow_missing, bint serial, n_threads):
    """The moments by the fast tile, or None if no plan keeps it within its error budget."""
    cdef Py_ssize_t n_rows = rows.n_selected
    cdef Py_ssize_t pilot_rows = max(<Py_ssize_t>MIN_PILOT_ROWS, 2 * rows.table.width)
    cdef Arena arena = Arena.__new__(Arena)
    cdef Arena scratch
    cdef Rows sample = rows.sample(ORIGIN_ROWS)
    cdef Moments moments
    cdef const char* offenders
    cdef Plan plan
    if not open_plan(&plan, arena, &sample.table, allow_missing):
        return None
    # A pilot on a few rows foresees most failures. It asks for more, since the whole may be worse.
    for _ in range(6 if n_rows >= 12 * pilot_rows else 0):
        scratch = Arena.__new__(Arena)
        moments = sweep(rows.sample(pilot_rows), &plan, arena, allow_missing, False, n_threads)
        offenders = find_offenders(&plan, &moments.state.values, scratch, BUDGET / 1.5)
        if not offenders or moments.state.n_rows < rows.table.width * 3 // 2:
            break
        revise(&plan, &moments.state, offenders, arena)
        if not is_worthwhile(&plan, n_rows):
            return None
        if not plan.compensated and n_rows < 48 * pilot_rows:  # a failure would cost less than more pilots
            break
    for _ in range(3):
        if not is_worthwhile(&plan, n_rows):
            break
        scratch = Arena.__new__(Arena)
        moments = sweep(rows, &plan, arena, allow_missing, serial, n_threads)
        offenders = find_offenders(&plan, &moments.state.values, scratch, BUDGET)
        if not offenders:
            restore(&plan, &moments.state)
            moments.rounded = True
            return moments
        revise(&plan, &moments.state, offenders, arena)
    return None


cdef Moments sum_columns(Rows rows, bint allow_missing, bint serial, n_threads):
    cdef Moments moments = None
    # A factor may explain nearly all of a column, which the budget of the dense ones cannot see.
    cdef bint may_round = not rows.table.n_factors
    try:
        if may_round and rows.n_selected >= max(<Py_ssize_t>MIN_FAST_ROWS, 3 * rows.table.width // 2):
            moments = sum_within_budget(rows, allow_missing, serial, n_threads)
    except Unusable:
        pass
    try:
        return moments if moments is not None else sweep(rows, NULL, None, allow_missing, serial, n_threads)
    except Unusable:
        pass
    rows.raise_fault(allow_missing)
    raise ValueError("the data changed while it was being read")


cdef Moments within_range(Moments moments):
    cdef double probe = 0.0 * moments.state.values.weight.hi
    cdef Py_ssize_t j
    for j in range(moments.state.values.width):
        probe += 0.0 * moments.state.values.origin[j] + 0.0 * moments.state.values.scale[j]
    if not isfinite(probe):
        raise ValueError("the values are too large: the root of a column's sum of squares exceeds float64")
    return moments


cdef inline bint is_one_plain_row(Rows rows) noexcept:
    return rows.table.n_rows == 1 and not (rows.table.weighted or rows.table.n_factors or rows.table.selected)


cdef inline int require_alike(Moments earlier, Py_ssize_t width, bint serial) except -1:
    if earlier.state.values.width != width or earlier.state.serial != serial:
        raise ValueError("only moments of the same columns can merge")
    return 0


def summarise(
    Rows rows not None, bint allow_missing=False, bint serial=False, n_threads=None, Moments earlier=None
):
    cdef Moments moments = None
    cdef bint is_merged = False
    if earlier is not None:
        require_alike(earlier, rows.table.width, serial)
        if is_one_plain_row(rows) and not serial:
            moments = new_moments(rows.table.width, False)
            is_merged = add_row(&moments.state, &earlier.state, &rows.table)
    if not is_merged:
        moments = sum_columns(rows, allow_missing, serial, n_threads)
    moments.n_read = rows.table.n_rows
    moments.n_excluded = rows.table.n_rows - rows.n_selected
    note_dtypes(moments, rows)
    if earlier is None:
        return within_range(moments)
    if serial:
        return merge(earlier, moments)
    if not is_merged:
        merge_states(&moments.state, &earlier.state, &moments.state)
    inherit(moments, earlier)
    return within_range(moments)


cdef inline void note_dtypes(Moments moments, Rows rows) noexcept:
    cdef Py_ssize_t j
    for j in range(rows.table.width if moments.state.n_rows else 0):
        moments.roundoff[j] = roundoff_of(&rows.table, j)


cdef inline void inherit(Moments moments, Moments part) noexcept:
    cdef Py_ssize_t j
    moments.rounded |= part.rounded
    moments.n_read += part.n_read
    moments.n_excluded += part.n_excluded
    for j in range(moments.state.values.width + 1):
        moments.missing[j] += part.missing[j]
    for j in range(moments.state.values.width):
        moments.roundoff[j] = max(moments.roundoff[j], part.roundoff[j])


cpdef Moments merge(Moments earlier, Moments later):
    cdef Py_ssize_t width = earlier.state.values.width
    require_alike(earlier, later.state.values.width, later.state.serial)
    cdef Moments merged = new_moments(width, earlier.state.serial)
    merge_states(&merged.state, &earlier.state, &later.state)
    inherit(merged, earlier)
    inherit(merged, later)
    return within_range(merged)
