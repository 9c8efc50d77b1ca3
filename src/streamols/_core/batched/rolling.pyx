"""A fit for every window, built by merging alone.

Consecutive windows form a tile, and each lane takes one tile. The windows of a tile share a core of whole
earlier tiles. Each adds a suffix of the items before that core, and a prefix of the tile itself: these are
the two stacks. The cores are in turn windows over the tiles' totals, and are found in the same way.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.string cimport memcpy, memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport LANES, PADDING, vec, vif_less, vload, vsplat, vzero
from streamols._core.batched.lane_solver cimport Solver, close_solver, fit_lanes, open_solver
from streamols._core.batched.lanes cimport (
    Gap, Head, add_row, load_records, means_of, merge_lanes, new_gaps, new_states, numbers_of, point_at,
    record_size, state_at, store_records,
)
from streamols._core.rows.block cimport fill
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.gather cimport gather
from streamols._core.rows.rows cimport Rows
from streamols._core.rows.table cimport Table, code_at, roundoff_of

import numpy as np

from streamols._core.batched.estimates import Estimates
from streamols._core.threads import cut, fold

cnp.import_array()


cdef enum:
    TILE = 32  # items, at most; the stack of suffixes then stays in cache
    SLAB_NUMBERS = 1 << 22  # in the totals of the rows that are taken at once


ctypedef struct Part:
    const Table* table
    Py_ssize_t start
    const Py_ssize_t* places  # the table's column for each of the model's, or -1 for zeros


ctypedef struct Stage:  # consecutive rows by column, and then their weights: 0 for a row that is not used
    Py_ssize_t first, stride
    double* hi
    double* lo
    bint has_low


def copy_rows(Rows rows not None):
    cdef Rows copy = Rows.__new__(Rows)
    copy.arena = Arena.__new__(Arena)
    copy.n_selected = rows.n_selected
    open_excerpt(&copy.table, copy.arena, &rows.table, rows.table.n_rows)
    with nogil:
        fill_excerpt(&copy.table, &rows.table, NULL, rows.table.n_rows)
    return copy


cdef void read_part(
    const Part* part, Py_ssize_t start, Py_ssize_t count, double* hi, double* lo, Py_ssize_t stride,
    Py_ssize_t width,
) noexcept nogil:
    cdef const Table* table = part.table
    cdef double* weights = hi + width * stride
    cdef Py_ssize_t j, row
    if table.weighted:
        gather(table, table.weights_index, start, count, NULL, weights, lo)
    else:
        fill(weights, 0, count, 1.0)
    if table.selected:
        for row in range(count):
            weights[row] = weights[row] if table.selected[start + row] else 0.0
    for j in range(table.n_factors):
        for row in range(count):
            if code_at(&table.columns[table.factor_starts[j]], start + row) < 0:
                weights[row] = NAN
    for j in range(table.n_dense if table.n_factors else 0):  # some may only multiply a factor
        gather(table, j, start, count, NULL, hi, lo)
        for row in range(count):
            weights[row] += 0.0 * hi[row]
    for j in range(width):
        fill(lo, 0, count, 0.0)
        if part.places[j] < 0:
            fill(hi, 0, count, 0.0)
        else:
            gather(table, part.places[j], start, count, NULL, hi, lo)
        for row in range(count):
            weights[row] += 0.0 * hi[row]
        hi += stride
        lo += stride


@cython.final
cdef class Series:
    """The items that windows slide over: rows, or else records. Outside them lie empty items."""

    cdef Py_ssize_t width, n_parts
    cdef readonly Py_ssize_t count
    cdef Part* parts
    cdef double* records
    cdef bint has_low  # some column needs more than 53 bits
    cdef object owners

    def __init__(self, parts, Py_ssize_t width):
        cdef Arena arena = Arena.__new__(Arena)
        cdef Py_ssize_t* places = <Py_ssize_t*>arena.zeros(len(parts) * width)
        cdef Rows rows
        cdef Py_ssize_t j
        self.width = width
        self.parts = <Part*>arena.zeros(len(parts) * sizeof(Part) // 8)
        self.owners = arena, list(parts)
        for rows, columns in parts:
            for j in range(width):
                places[j] = columns[j]
                if places[j] >= rows.table.width:
                    raise IndexError(f"no column {places[j]} among {rows.table.width}")
                self.has_low |= places[j] >= 0 and rows.table.columns[places[j]].wide
            if rows.table.n_rows:
                self.parts[self.n_parts] = Part(&rows.table, self.count, places)
                self.n_parts += 1
                self.count += rows.table.n_rows
                places += width

    def roundoff(self):
        cdef double[::1] coarsest = np.zeros(self.width)
        cdef Part part
        cdef Py_ssize_t j
        for part in self.parts[:self.n_parts]:
            for j in range(self.width):
                if part.places[j] >= 0:
                    coarsest[j] = max(coarsest[j], roundoff_of(part.table, part.places[j]))
        return np.asarray(coarsest)

    cdef Stage new_stage(self, Arena arena, Py_ssize_t capacity) except *:
        cdef double* hi = arena.zeros(2 * (self.width + 1) * capacity)
        return Stage(0, capacity, hi, hi + (self.width + 1) * capacity, self.has_low)

    cdef void stage(self, Stage* stage, Py_ssize_t first) noexcept nogil:
        """Prepare to load items from `first` on."""
        cdef Py_ssize_t row = max(first, 0)
        cdef Py_ssize_t stop = min(first + stage.stride, self.count)
        cdef Py_ssize_t low = 0
        cdef Py_ssize_t high = self.n_parts
        cdef Py_ssize_t count
        cdef const Part* part
        stage.first = first
        if self.records:
            return
        fill(stage.hi + self.width * stage.stride, 0, stage.stride, 0.0)
        while high - low > 1:
            if self.parts[(low + high) // 2].start <= row:
                low = (low + high) // 2
            else:
                high = (low + high) // 2
        part = self.parts + low
        while row < stop:
            count = min(stop, part.start + part.table.n_rows) - row
            read_part(
                part, row - part.start, count, stage.hi + row - first, stage.lo + row - first, stage.stride,
                self.width,
            )
            row += count
            part += 1


cdef Series new_records(Py_ssize_t count, Py_ssize_t width):
    cdef Series series = Series.__new__(Series)
    series.width = width
    series.count = count
    series.owners = np.empty((count, record_size(width)))
    series.records = numbers_of(series.owners)
    return series


cdef inline vec load_spaced(const double* source, Py_ssize_t step) noexcept nogil:
    cdef double[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = source[lane * step]
    return vload(lanes)


cdef inline void load_rows(
    Head* row, const Stage* stage, Py_ssize_t at, Py_ssize_t step, Py_ssize_t width
) noexcept nogil:
    cdef vec weight = load_spaced(stage.hi + width * stage.stride + at, step)
    cdef Py_ssize_t j
    row.n_rows = vif_less(vzero(), weight, vsplat(1.0), vzero())
    row.weight.hi = vif_less(vzero(), weight, weight, vzero())
    for j in range(width):
        means_of(row)[j].origin = vif_less(vzero(), weight, load_spaced(stage.hi + at, step), vzero())
        if stage.has_low:
            means_of(row)[j].offset.hi = vif_less(vzero(), weight, load_spaced(stage.lo + at, step), vzero())
        at += stage.stride


@cython.final
cdef class Lanes:
    """One thread's work space for LANES tiles at a time."""

    cdef Arena arena
    cdef Series items
    cdef Py_ssize_t width, size, tile
    cdef Stage stage
    cdef Gap* gaps
    cdef Head* item
    cdef Head* prefix
    cdef double* nothing  # an empty record
    cdef double* discard

    def __cinit__(self, Series items, Py_ssize_t tile):
        self.arena = Arena.__new__(Arena)
        self.items = items
        self.width = items.width
        self.size = record_size(items.width)
        self.tile = tile
        self.stage = items.new_stage(self.arena, (LANES + 1) * tile)
        self.gaps = new_gaps(self.arena, self.width)
        self.item = new_states(self.arena, self.width, 2)
        self.prefix = state_at(self.item, self.width, 1)
        self.nothing = self.arena.zeros(2 * self.size)
        self.discard = self.nothing + self.size

    cdef void load(self, Head* state, Series series, Py_ssize_t first, Py_ssize_t step) noexcept nogil:
        cdef double* records[LANES]
        point_at(records, series.records, self.size, series.count, first, step, self.nothing)
        load_records(state, records, self.size)

    cdef void store(self, Head* state, Series series, Py_ssize_t first, Py_ssize_t step) noexcept nogil:
        cdef double* records[LANES]
        point_at(records, series.records, self.size, series.count, first, step, self.discard)
        store_records(records, state, self.size)

    cdef void extend(self, Head* out, const Head* state, Py_ssize_t offset) noexcept nogil:
        """Add the staged item at `offset` in each lane's tile."""
        if self.items.records:
            self.load(self.item, self.items, self.stage.first + offset, self.tile)
            merge_lanes(out, state, self.item, self.gaps, self.width)
        else:
            load_rows(self.item, &self.stage, offset, self.tile, self.width)
            add_row(out, state, self.item, self.gaps, self.width)


cdef Py_ssize_t choose_tile(Py_ssize_t window, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t width):
    cdef Py_ssize_t most = max((stop - first + PADDING - 1) // PADDING, 4)  # leaves a tile for each lane
    cdef Py_ssize_t tile, best
    if window >= stop:  # no item ever leaves, so there is no stack to keep small
        return min(most, max(<Py_ssize_t>TILE, 4 * width))
    best = most = min(most, <Py_ssize_t>TILE)
    if window <= most:
        return window
    for tile in range(most - 1, most * 2 // 3, -1):  # what a tile leaves over of the window is extra work
        if (window % tile + 8) * best < (window % best + 8) * tile:
            best = tile
    return best


@cython.final
cdef class Slide:
    """The windows that end at items `first` to `stop`. They go to the records `out`, or else are solved."""

    cdef Series items, totals, cores, out
    cdef Py_ssize_t window, first, stop, tile, n_tiles, n_core_tiles, n_earlier_tiles
    cdef object problem, estimates, n_threads

    def __cinit__(self, Series items, Py_ssize_t window, Py_ssize_t first, Py_ssize_t stop, n_threads):
        self.items = items
        self.window = window
        self.first = first
        self.stop = stop
        self.n_threads = n_threads
        self.tile = choose_tile(window, first, stop, items.width)
        self.n_tiles = (stop - first + self.tile - 1) // self.tile
        self.n_core_tiles = window // self.tile - 1
        if window >= stop:
            self.n_core_tiles = max(stop, 0) + self.n_tiles
        self.n_earlier_tiles = min(self.n_core_tiles, (max(first, 0) + self.tile - 1) // self.tile)

    cdef int run(self) except -1:
        cdef Py_ssize_t width = self.items.width
        cdef Py_ssize_t before = self.n_earlier_tiles - 1
        cdef double cycles = 2.0 * record_size(width)
        cdef Slide above
        if self.n_core_tiles and before + self.n_tiles:
            self.totals = new_records(before + self.n_tiles, width)
            self.spread(self.add_tiles, self.totals.count, cycles)
            above = Slide(self.totals, self.n_core_tiles, before, before + self.n_tiles, self.n_threads)
            self.cores = above.out = new_records(self.n_tiles, width)
            above.run()
        self.spread(self.slide_tiles, self.n_tiles, 3 * cycles + (self.problem.cycles if self.problem else 0))
        return 0

    cdef spread(self, task, Py_ssize_t n_tiles, double cycles_per_item):
        fold(task, max, cut(n_tiles, self.tile * cycles_per_item, PADDING), self.n_threads)

    def add_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Lanes lanes = Lanes(self.items, self.tile)
        cdef Py_ssize_t k
        with nogil:
            while start < stop:
                memset(lanes.prefix, 0, lanes.size * sizeof(vec))
                self.items.stage(&lanes.stage, self.first + (start - self.n_earlier_tiles) * self.tile)
                for k in range(self.tile):
                    lanes.extend(lanes.prefix, lanes.prefix, k)
                lanes.store(lanes.prefix, self.totals, start, 1)
                start += LANES
        return stop

    def slide_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Lanes lanes = Lanes(self.items, self.tile)
        cdef Py_ssize_t depth = self.window - self.n_core_tiles * self.tile if self.window < self.stop else 1
        cdef Head* suffixes = new_states(lanes.arena, lanes.width, depth + 1)
        cdef Solver solver
        if self.out is None:
            open_solver(&solver, lanes.arena, self.problem, self.estimates)
        with nogil:
            while start < stop:
                self.slide_lanes(lanes, start, suffixes, depth, &solver)
                start += LANES
        if self.out is None:
            close_solver(&solver)
        return stop

    cdef void slide_lanes(
        self, Lanes lanes, Py_ssize_t first_tile, Head* suffixes, Py_ssize_t depth, Solver* solver
    ) noexcept nogil:
        """Suffix k holds the last k items before the core. The state after the last is scratch space."""
        cdef Py_ssize_t width = lanes.width
        cdef Py_ssize_t start = self.first + first_tile * self.tile
        cdef Head* window = state_at(suffixes, width, depth)
        cdef Py_ssize_t k
        if depth > 1:
            self.items.stage(&lanes.stage, start - self.window + 1)
        for k in range(1, depth):
            lanes.extend(state_at(suffixes, width, k), state_at(suffixes, width, k - 1), depth - 1 - k)
        if self.cores is None:
            memset(lanes.prefix, 0, lanes.size * sizeof(vec))
        else:
            lanes.load(lanes.prefix, self.cores, first_tile, 1)
        self.items.stage(&lanes.stage, start)
        for k in range(self.tile):
            lanes.extend(lanes.prefix, lanes.prefix, k)
            if k < depth - 1:
                merge_lanes(window, lanes.prefix, state_at(suffixes, width, depth - 1 - k), lanes.gaps, width)
            else:
                memcpy(window, lanes.prefix, lanes.size * sizeof(vec))
            if self.out is None:
                fit_lanes(solver, window, start + k, self.tile, self.stop)
            else:
                lanes.store(window, self.out, start + k - self.first, self.tile)


def fit_windows(Series rows not None, window, problem, n_threads=None):
    cdef Py_ssize_t span = min(window or rows.count, rows.count)
    cdef Py_ssize_t slab = max(2 * span, SLAB_NUMBERS // record_size(rows.width) * TILE, PADDING * TILE * 2)
    cdef Slide slide
    if len(problem.roundoff) != rows.width:
        raise ValueError("the problem and the rows differ in width")
    estimates = Estimates.empty(rows.count, problem.n_terms)
    problem = problem._replace(first_fit=min(window or 1, rows.count + 1) - 1)
    for first in range(0, rows.count, slab):
        slide = Slide(rows, span, first, min(first + slab, rows.count), n_threads)
        slide.problem = problem
        slide.estimates = estimates
        slide.run()
    return estimates
