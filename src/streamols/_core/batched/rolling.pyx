"""A fit for every window, built by merging alone.

Consecutive windows form a tile, and each lane takes one tile. The windows of a tile share a core of whole
earlier tiles. Each adds a suffix of the items before that core, and a prefix of the tile itself: these are
the two stacks. The cores are in turn windows over the tiles' totals, and are found in the same way.
"""

cimport cython
from libc.math cimport NAN

from streamols._core.arena cimport (
    Arena, copy_vector, new_arena, new_index_matrix, new_indices, new_matrix, new_vector,
)
from streamols._core.arithmetic.simd cimport LANES, PADDING, vec, vif_less, vload, vsplat, vzero
from streamols._core.batched.lane_solver cimport Fits, LaneSolver, fit_lanes, require_range
from streamols._core.batched.lanes cimport (
    Lanes, add_row, clear_state, copy_state, load_records, merge_lanes, store_records,
)
from streamols._core.batched.record cimport N_ROWS, OFFSET, ORIGIN, WEIGHT, mean_at, record_size
from streamols._core.rows.block cimport fill
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport Layout, code_at, roundoff_of
from streamols._core.rows.rows cimport Rows

import numpy as np

from streamols._core.threads import cut, fold


cdef enum:
    TILE = 32  # items, at most; the stack of suffixes then stays in cache
    SLAB_NUMBERS = 1 << 22  # in the totals of the rows that are taken at once
    MIN_TILE = 4
    TILE_OVERHEAD = 8  # in items


cdef enum:  # a thread's states. Suffix k is state SUFFIXES + k.
    ITEM, PREFIX, WINDOW, SUFFIXES


def copy_rows(Rows rows not None):
    cdef Rows copy = Rows.__new__(Rows)
    copy.arena = new_arena()
    copy.n_selected = rows.n_selected
    open_excerpt(&copy.layout, copy.arena, &rows.layout, rows.layout.n_rows)
    with nogil:
        fill_excerpt(&copy.layout, &rows.layout, NULL, rows.layout.n_rows)
    return copy


@cython.final
cdef class Series:
    """The items that windows slide over: rows, or else records. Outside them lie empty items."""

    cdef Py_ssize_t width
    cdef readonly Py_ssize_t count
    cdef bint has_records
    cdef double[:, ::1] records
    cdef Arena arena
    cdef list parts
    cdef const Layout** layouts
    cdef Py_ssize_t[::1] starts  # of each part
    cdef Py_ssize_t[:, ::1] places  # each part's column for each of the model's, or -1 for zeros
    cdef bint has_low  # some column needs more than 53 bits

    def __init__(self, parts, Py_ssize_t width):
        cdef Rows rows
        cdef Py_ssize_t k, j, place
        self.width = width
        self.arena = new_arena()
        self.parts = [(rows, columns) for rows, columns in parts if rows.n_rows]
        self.layouts = <const Layout**>self.arena.zeros(len(self.parts), sizeof(Layout*))
        self.starts = new_indices(self.arena, len(self.parts))
        self.places = new_index_matrix(self.arena, len(self.parts), width)
        for k, (rows, columns) in enumerate(self.parts):
            for j in range(width):
                self.places[k, j] = place = columns[j]
                if place >= rows.layout.width:
                    raise IndexError(f"no column {place} among {rows.layout.width}")
                self.has_low |= place >= 0 and rows.layout.columns[place].wide
            self.layouts[k] = &rows.layout
            self.starts[k] = self.count
            self.count += rows.layout.n_rows

    def roundoff(self):
        cdef double[::1] coarsest = new_vector(self.arena, self.width)
        cdef Py_ssize_t k, j
        for k in range(self.places.shape[0]):
            for j in range(self.width):
                if self.places[k, j] >= 0:
                    coarsest[j] = max(coarsest[j], roundoff_of(self.layouts[k], self.places[k, j]))
        return copy_vector(coarsest)

    cdef Py_ssize_t part_of(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t low = 0
        cdef Py_ssize_t high = self.starts.shape[0]
        while high - low > 1:
            if self.starts[(low + high) // 2] <= row:
                low = (low + high) // 2
            else:
                high = (low + high) // 2
        return low

    cdef void read(
        self, Py_ssize_t part, Py_ssize_t start, Py_ssize_t count, double[:, ::1] hi, double[:, ::1] lo
    ) noexcept nogil:
        """Some of a part's rows by column, and then their weights: not positive for an unusable row."""
        cdef const Layout* layout = self.layouts[part]
        cdef double[::1] weights = hi[self.width]
        cdef Py_ssize_t j, row
        if layout.weighted:
            gather(layout, layout.weights_index, start, count, NULL, &weights[0], &lo[0, 0])
        else:
            fill(weights, 0, count, 1.0)
        if layout.selected:
            for row in range(count):
                weights[row] = weights[row] if layout.selected[start + row] else 0.0
        for j in range(layout.n_factors):
            for row in range(count):
                if code_at(&layout.columns[layout.factor_starts[j]], start + row) < 0:
                    weights[row] = NAN
        if layout.n_factors:  # some dense columns may only multiply one
            for j in range(layout.n_dense):
                gather(layout, j, start, count, NULL, &hi[0, 0], &lo[0, 0])
                for row in range(count):
                    weights[row] += 0.0 * hi[0, row]
        for j in range(self.width):
            fill(lo[j], 0, count, 0.0)
            if self.places[part, j] < 0:
                fill(hi[j], 0, count, 0.0)
            else:
                gather(layout, self.places[part, j], start, count, NULL, &hi[j, 0], &lo[j, 0])
            for row in range(count):
                weights[row] += 0.0 * hi[j, row]


cdef Series new_records(Py_ssize_t count, Py_ssize_t width):
    cdef Series series = Series.__new__(Series)
    series.width = width
    series.count = count
    series.has_records = True
    series.records = np.empty((count, record_size(width)))
    return series


cdef inline vec load_spaced(const double* first, Py_ssize_t step) noexcept nogil:
    cdef double[LANES] lanes
    cdef int lane
    for lane in range(LANES):
        lanes[lane] = first[lane * step]
    return vload(lanes)


@cython.final
cdef class Stage:
    """One thread's work space for LANES tiles at a time."""

    cdef Lanes lanes  # its arena holds the views below too
    cdef Series items
    cdef Py_ssize_t tile, first
    cdef double[:, ::1] hi, lo  # the rows from `first` on, as `Series.read` gives them

    def __cinit__(self, Series items, Py_ssize_t tile, Py_ssize_t n_suffixes):
        self.lanes = Lanes(items.width, SUFFIXES + n_suffixes)
        self.items = items
        self.tile = tile
        self.hi = new_matrix(self.lanes.arena, items.width + 1, (LANES + 1) * tile)
        self.lo = new_matrix(self.lanes.arena, items.width + 1, (LANES + 1) * tile)

    cdef void move_to(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t row = max(first, 0)
        cdef Py_ssize_t stop = min(first + self.hi.shape[1], self.items.count)
        cdef Py_ssize_t part, start, count
        self.first = first
        if self.items.has_records:
            return
        fill(self.hi[self.items.width], 0, self.hi.shape[1], 0.0)
        part = self.items.part_of(row)
        while row < stop:
            start = row - self.items.starts[part]
            count = min(stop - row, self.items.layouts[part].n_rows - start)
            self.items.read(part, start, count, self.hi[:, row - first:], self.lo[:, row - first:])
            row += count
            part += 1

    cdef void load_rows(self, Lanes lanes, Py_ssize_t offset) noexcept nogil:
        cdef vec weight = load_spaced(&self.hi[lanes.width, offset], self.tile)
        cdef vec values
        cdef Py_ssize_t j
        lanes.states[ITEM, N_ROWS] = vif_less(vzero(), weight, vsplat(1.0), vzero())
        lanes.states[ITEM, WEIGHT] = vif_less(vzero(), weight, weight, vzero())
        for j in range(lanes.width):
            values = load_spaced(&self.hi[j, offset], self.tile)
            lanes.states[ITEM, mean_at(j, ORIGIN)] = vif_less(vzero(), weight, values, vzero())
            if self.items.has_low:
                values = load_spaced(&self.lo[j, offset], self.tile)
                lanes.states[ITEM, mean_at(j, OFFSET)] = vif_less(vzero(), weight, values, vzero())

    cdef void extend(self, Py_ssize_t out, Py_ssize_t state, Py_ssize_t offset) noexcept nogil:
        """Add the staged item at `offset` in each lane's tile."""
        if self.items.has_records:
            load_records(self.lanes, ITEM, self.items.records, self.first + offset, self.tile)
            merge_lanes(self.lanes, out, state, ITEM)
        else:
            self.load_rows(self.lanes, offset)
            add_row(self.lanes, out, state, ITEM)


cdef Py_ssize_t choose_tile(Py_ssize_t window, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t width):
    # This leaves a tile for each lane.
    cdef Py_ssize_t most = max((stop - first + PADDING - 1) // PADDING, <Py_ssize_t>MIN_TILE)
    cdef Py_ssize_t tile, best
    if window >= stop:  # no item ever leaves, so there is no stack to keep small
        return min(most, max(<Py_ssize_t>TILE, MIN_TILE * width))
    best = most = min(most, <Py_ssize_t>TILE)
    if window <= most:
        return window
    for tile in range(most - 1, most * 2 // 3, -1):  # what a tile leaves over of the window is extra work
        if (window % tile + TILE_OVERHEAD) * best < (window % best + TILE_OVERHEAD) * tile:
            best = tile
    return best


@cython.final
cdef class Slide:
    """The windows that end at items `first` to `stop`. They go to the records `out`, or else are solved."""

    cdef Series items, totals, cores, out
    cdef Py_ssize_t window, first, stop, tile, n_tiles, n_core_tiles, n_earlier_tiles
    cdef Fits fits
    cdef object n_threads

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
        self.spread(
            self.slide_tiles, self.n_tiles, 3 * cycles + (0 if self.fits is None else self.fits.cycles)
        )
        return 0

    cdef spread(self, task, Py_ssize_t n_tiles, double cycles_per_item):
        fold(task, max, cut(n_tiles, self.tile * cycles_per_item, PADDING), self.n_threads)

    def add_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Stage stage = Stage(self.items, self.tile, 0)
        cdef Py_ssize_t first, k
        with nogil:
            for first from start <= first < stop by LANES:
                clear_state(stage.lanes, PREFIX)
                stage.move_to(self.first + (first - self.n_earlier_tiles) * self.tile)
                for k in range(self.tile):
                    stage.extend(PREFIX, PREFIX, k)
                store_records(stage.lanes, PREFIX, self.totals.records, first, 1)
        return stop

    def slide_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t depth = self.window - self.n_core_tiles * self.tile if self.window < self.stop else 1
        cdef Stage stage = Stage(self.items, self.tile, depth)
        cdef LaneSolver solver = None if self.fits is None else LaneSolver(self.fits)
        cdef Py_ssize_t first
        with nogil:
            for first from start <= first < stop by LANES:
                self.slide_lanes(stage, first, depth, solver)
        if solver is not None:
            require_range(solver)
        return stop

    cdef void slide_lanes(
        self, Stage stage, Py_ssize_t first_tile, Py_ssize_t depth, LaneSolver solver
    ) noexcept nogil:
        """Suffix k holds the last k items before the core."""
        cdef Py_ssize_t start = self.first + first_tile * self.tile
        cdef Py_ssize_t k
        if depth > 1:
            stage.move_to(start - self.window + 1)
        for k in range(1, depth):
            stage.extend(SUFFIXES + k, SUFFIXES + k - 1, depth - 1 - k)
        if self.cores is None:
            clear_state(stage.lanes, PREFIX)
        else:
            load_records(stage.lanes, PREFIX, self.cores.records, first_tile, 1)
        stage.move_to(start)
        for k in range(self.tile):
            stage.extend(PREFIX, PREFIX, k)
            if k < depth - 1:
                merge_lanes(stage.lanes, WINDOW, PREFIX, SUFFIXES + depth - 1 - k)
            else:
                copy_state(stage.lanes, WINDOW, PREFIX)
            if solver is None:
                store_records(stage.lanes, WINDOW, self.out.records, start + k - self.first, self.tile)
            else:
                fit_lanes(solver, stage.lanes, WINDOW, start + k, self.tile, self.stop)


def fit_windows(Series rows not None, window, problem, n_threads=None):
    cdef Py_ssize_t span = min(window or rows.count, rows.count)
    cdef Py_ssize_t slab = max(2 * span, SLAB_NUMBERS // record_size(rows.width) * TILE, PADDING * TILE * 2)
    cdef Fits fits = Fits(rows.count, *problem)
    cdef Slide slide
    if fits.width != rows.width:
        raise ValueError("the problem and the rows differ in width")
    fits.first_fit = min(window or 1, rows.count + 1) - 1
    for first in range(0, rows.count, slab):
        slide = Slide(rows, span, first, min(first + slab, rows.count), n_threads)
        slide.fits = fits
        slide.run()
    return fits.estimates
