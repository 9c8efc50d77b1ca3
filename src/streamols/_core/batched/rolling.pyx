"""A fit for every window, built by merging alone.

Consecutive windows form a tile, and each lane takes one tile. The windows of a tile share a core of whole
earlier tiles. Each adds a suffix of the items before that core, and a prefix of the tile itself: these are
the two stacks. The cores are in turn windows over the tiles' totals, and are found in the same way.
"""

cimport cython
from libc.math cimport NAN

from streamols._core.arena cimport Arena, new_arena, new_index_matrix, new_indices
from streamols._core.arithmetic.simd cimport HI, LANES, PADDING
from streamols._core.batched.discounting cimport clear_faded
from streamols._core.batched.lane_solver cimport Fits, LaneSolver, fit_lanes_to, require_range
from streamols._core.batched.lanes cimport clear_state, store_records
from streamols._core.batched.series cimport Series
from streamols._core.batched.stage cimport PREFIX, SUFFIXES, Items, Stage
from streamols._core.batched.transposing cimport load_lanes, store_lanes
from streamols._core.batched.windows cimport IS_EARLY, OPENS_GROUP, Windows, marks_of, row_of, start_of

from streamols._core.threads import cut, fold


cdef enum:
    TILE = 32  # items, as a rule; the stack of suffixes then stays in cache
    LONG_TILE = 128  # for long windows, whose cores then cost less
    SLAB_NUMBERS = 1 << 22  # in the totals of the rows that are taken at once
    SLAB_ROWS = 1 << 18  # fewer, if windows are short: the totals then stay in cache
    STAGE_NUMBERS = 1 << 14  # for each lane, in its rows or in its suffixes
    MIN_TILE = 4
    TILE_OVERHEAD = 8  # in items


@cython.final
cdef class Plan:
    """What becomes of each window of the tiles in hand, as window × lane. A row of -1 is none."""

    cdef Py_ssize_t[:, ::1] suffixes, rows, due, next_rows

    def __cinit__(self, Arena arena, Py_ssize_t tile):
        self.suffixes = new_index_matrix(arena, tile, LANES)
        self.rows = new_index_matrix(arena, tile, LANES)
        self.due = new_index_matrix(arena, tile, LANES)
        self.next_rows = new_index_matrix(arena, tile, LANES)


cdef Py_ssize_t choose_tile(Windows windows, Py_ssize_t count, Items items):
    # This leaves a tile for each lane.
    cdef Py_ssize_t most = max((count + PADDING - 1) // PADDING, <Py_ssize_t>MIN_TILE)
    cdef Py_ssize_t span = windows.span
    cdef Py_ssize_t roomy = min(<Py_ssize_t>LONG_TILE, STAGE_NUMBERS // (3 * items.size))
    cdef Py_ssize_t usual = max(min(span // 16, roomy), <Py_ssize_t>TILE)
    cdef Py_ssize_t tile, best
    if windows.expands:  # there is no stack to keep small
        return min(most, max(usual, MIN_TILE * items.width))
    best = most = min(most, usual)
    if span <= most:
        return span
    for tile in range(most - 1, most * 2 // 3, -1):  # what a tile leaves over of the window is extra work
        if (span % tile + TILE_OVERHEAD) * best < (span % best + TILE_OVERHEAD) * tile:
            best = tile
    return best


@cython.final
cdef class Slide:
    """The windows that end at items `first` to `stop`. They go to the records `out`, or else are solved."""

    cdef Arena arena
    cdef Items items, totals, cores, out
    cdef Windows windows
    cdef Py_ssize_t origin  # the first item in any of these windows
    cdef Py_ssize_t first, stop, tile, n_tiles, n_cores
    cdef Py_ssize_t first_tile  # earlier ones only make cores
    cdef Py_ssize_t depth  # of the longest suffix
    cdef Py_ssize_t[::1] bounds  # each tile's first item, and then `stop`
    cdef Py_ssize_t[::1] core_tiles  # for each tile, the first of its core; itself if it has none
    cdef Py_ssize_t[::1] core_numbers  # for each tile, its place among those that have a core
    cdef Py_ssize_t[::1] cored  # those tiles. The total of the one before each is an item of the next slide.
    cdef object n_threads

    def __cinit__(self, Items items, Windows windows, Py_ssize_t first, Py_ssize_t stop, n_threads):
        self.arena = new_arena()
        self.items, self.windows, self.n_threads = items, windows, n_threads
        self.origin, self.first, self.stop = start_of(windows, first), first, stop
        if not self.try_whole_windows():
            self.tile = choose_tile(windows, stop - first, items)
            self.cut_tiles(False)
            self.lay_out()

    cdef bint try_whole_windows(self) except -1:
        """Tiles as long as a window need no cores. They must fill the lanes evenly, and stay in cache."""
        cdef Py_ssize_t count = self.stop - self.first
        self.tile = self.windows.span
        if not TILE < self.tile <= min(count // (4 * PADDING), STAGE_NUMBERS // (self.items.width + 2)):
            return False
        self.cut_tiles(False)
        if self.n_tiles * self.tile > count + count // 8:
            return False
        self.lay_out()
        return self.depth * self.items.size <= STAGE_NUMBERS

    cdef lay_out(self):
        self.depth = self.n_cores = 0
        self.bounds = new_indices(self.arena, self.n_tiles + 1)
        self.core_tiles = new_indices(self.arena, self.n_tiles)
        self.core_numbers = new_indices(self.arena, self.n_tiles)
        self.cored = new_indices(self.arena, self.n_tiles)
        self.cut_tiles(True)
        self.find_cores()

    cdef inline Py_ssize_t start(self, Py_ssize_t item) noexcept nogil:
        return max(start_of(self.windows, item), self.origin)

    cdef void cut_tiles(self, bint notes_bounds) noexcept nogil:
        """No window starts within its own tile, or far from where the tile's others do."""
        cdef Py_ssize_t first = self.origin
        cdef Py_ssize_t length = self.tile  # most are like the one before
        cdef Py_ssize_t latest, most
        self.n_tiles = 0
        while first < self.stop:
            latest = min(first, self.start(first) + self.tile + self.tile // 2)
            most = min(self.tile, (self.first if first < self.first else self.stop) - first)
            length = min(length, most)
            while self.start(first + length - 1) > latest:
                length -= 1
            while length < most and self.start(first + length) <= latest:
                length += 1
            if first == self.first:
                self.first_tile = self.n_tiles
            if notes_bounds:
                self.bounds[self.n_tiles], self.bounds[self.n_tiles + 1] = first, first + length
            self.n_tiles += 1
            first += length

    cdef void find_cores(self) noexcept nogil:
        cdef Py_ssize_t core = 0
        cdef Py_ssize_t tile
        for tile in range(self.n_tiles):
            while self.bounds[core] < self.start(self.bounds[tile + 1] - 1):
                core += 1
            self.core_tiles[tile] = core
            self.depth = max(self.depth, self.bounds[core] - self.start(self.bounds[tile]))
            if core < tile:
                self.core_numbers[tile], self.cored[self.n_cores] = self.n_cores, tile
                self.n_cores += 1

    cdef Windows core_windows(self):
        cdef Windows windows = Windows.__new__(Windows)
        cdef Py_ssize_t k, n_tiles
        windows.count, windows.expands = self.n_cores, self.windows.expands
        windows.starts = new_indices(self.arena, self.n_cores)
        for k in range(self.n_cores):
            n_tiles = self.cored[k] - self.core_tiles[self.cored[k]]
            windows.starts[k] = k + 1 - n_tiles
            windows.span = max(windows.span, n_tiles)
        return windows

    cdef int run(self) except -1:
        cdef double cycles = 2.0 * self.items.size * (self.stop - self.origin) / self.n_tiles
        cdef Windows windows
        cdef Slide above
        if self.n_cores:
            self.cores = self.totals = self.items.new_records(self.n_cores)
            fold(self.add_tiles, max, cut(self.n_cores, cycles, PADDING), self.n_threads)
            windows = self.core_windows()
            if windows.span > 1:
                above = Slide(self.totals, windows, 0, self.n_cores, self.n_threads)
                self.cores = above.out = self.items.new_records(self.n_cores)
                above.run()
        cycles *= 3.0 + (self.out is None) * self.items.fits.cycles / (2.0 * self.items.size)
        fold(self.slide_tiles, max, cut(self.n_tiles - self.first_tile, cycles, PADDING), self.n_threads)
        return 0

    cdef void stage_tile(self, Stage stage, int lane, Py_ssize_t tile) noexcept nogil:
        stage.firsts[lane] = self.bounds[tile]
        stage.counts[lane] = self.bounds[tile + 1] - self.bounds[tile]

    def add_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Stage stage = Stage(self.items, self.tile, 0)
        cdef Py_ssize_t first, k
        cdef int lane
        with nogil:
            for first from start <= first < stop by LANES:
                for lane in range(LANES):
                    self.stage_tile(stage, lane, self.cored[min(first + lane, stop - 1)] - 1)
                clear_state(stage.lanes, PREFIX)
                for k in range(stage.fill()):
                    stage.fetch(k, False)
                    stage.extend(PREFIX, PREFIX, k, False)
                store_records(stage.lanes, PREFIX, self.totals.records, first, 1)
        return stop

    def slide_tiles(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Stage stage = Stage(self.items, max(self.tile, self.depth), self.depth + 1)
        cdef LaneSolver solver = LaneSolver(self.items.fits) if self.out is None else None
        cdef Plan plan = Plan(stage.lanes.arena, self.tile)
        cdef Py_ssize_t first
        if solver is not None:
            solver.point = stage.row
        with nogil:
            for first from start <= first < stop by LANES:
                self.slide_lanes(stage, plan, solver, self.first_tile + first, stop - first)
        if solver is not None:
            require_range(solver)
        return stop

    cdef void slide_lanes(
        self, Stage stage, Plan plan, LaneSolver solver, Py_ssize_t first_tile, Py_ssize_t n_tiles
    ) noexcept nogil:
        """Suffix k holds the last k items before the core. Spare lanes repeat the last tile."""
        cdef Py_ssize_t[LANES] tiles
        cdef double* records[LANES]
        cdef Py_ssize_t k, tile, window, longest
        cdef int lane
        for lane in range(LANES):
            tiles[lane] = tile = first_tile + min(<Py_ssize_t>lane, n_tiles - 1)
            stage.firsts[lane] = self.start(self.bounds[tile])
            stage.counts[lane] = self.bounds[self.core_tiles[tile]] - stage.firsts[lane]
            records[lane] = &stage.lanes.nothing[0]
            if self.core_tiles[tile] < tile:
                records[lane] = &self.cores.records[self.core_numbers[tile], 0]
        for k in range(stage.fill()):
            stage.fetch(k, True)
            stage.extend(SUFFIXES + k + 1, SUFFIXES + k, k, True)
        load_lanes(&stage.lanes.states[PREFIX, 0], records, stage.lanes.size)
        for lane in range(LANES):
            self.stage_tile(stage, lane, tiles[lane])
        longest = stage.fill()
        for lane in range(LANES):
            self.plan_tile(plan, lane, tiles[lane], longest, lane < n_tiles)
        stage.fetch(0, False)
        for k in range(longest):
            stage.extend(PREFIX, PREFIX, k, False)
            stage.fetch(k + 1, False)  # which is also the point of the forecast
            window = stage.join(&plan.suffixes[k, 0], solver is not None and not self.items.fits.intercept)
            if self.items.half_life:
                clear_faded(stage.lanes, window)
            if solver is not None:
                self.solve(stage, window, plan, k, solver)
                continue
            for lane in range(LANES):
                records[lane] = &stage.lanes.discard[0]
                if plan.rows[k, lane] >= 0:
                    records[lane] = &self.out.records[plan.rows[k, lane], 0]
            store_lanes(records, &stage.lanes.states[window, 0], stage.lanes.size)

    cdef void plan_tile(
        self, Plan plan, int lane, Py_ssize_t tile, Py_ssize_t longest, bint is_wanted
    ) noexcept nogil:
        cdef Py_ssize_t first = self.bounds[tile]
        cdef Py_ssize_t count = self.bounds[tile + 1] - first
        cdef Py_ssize_t edge = self.bounds[self.core_tiles[tile]]
        cdef Py_ssize_t k
        for k in range(longest):
            plan.suffixes[k, lane] = SUFFIXES + edge - self.start(first + min(k, count - 1))
            plan.rows[k, lane] = row_of(self.windows, first + k) if k < count and is_wanted else -1
            plan.next_rows[k, lane], plan.due[k, lane] = -1, False
        if self.out is not None or not is_wanted:
            return
        for k in range(count):
            plan.due[k, lane] = not marks_of(self.windows, first + k) & IS_EARLY
            if marks_of(self.windows, first + k) & OPENS_GROUP:
                self.items.fits.forecast[plan.rows[k, lane]] = NAN
            if first + k + 1 < self.items.count and not marks_of(self.windows, first + k + 1) & OPENS_GROUP:
                plan.next_rows[k, lane] = row_of(self.windows, first + k + 1)

    cdef void solve(
        self, Stage stage, Py_ssize_t state, Plan plan, Py_ssize_t k, LaneSolver solver
    ) noexcept nogil:
        """Fit window k of each tile, and forecast the next row."""
        cdef const double* next_weights = <const double*>&stage.row[HI, self.items.width]
        cdef double[LANES] forecasts
        cdef int lane
        fit_lanes_to(solver, stage.lanes, state, &plan.rows[k, 0], &plan.due[k, 0], forecasts)
        for lane in range(LANES):
            if plan.next_rows[k, lane] >= 0:
                solver.fits.forecast[plan.next_rows[k, lane]] = (
                    NAN if next_weights[lane] < 0.0 else forecasts[lane]
                )


def fit_windows(Series rows not None, Windows windows not None, problem, n_threads=None):
    cdef Fits fits = Fits(rows.count, *problem, True, windows.half_life > 0.0)
    cdef Items items = Items(rows, windows, fits)
    cdef Py_ssize_t slab = max(2 * windows.span, SLAB_NUMBERS // items.size * TILE, PADDING * TILE * 2)
    cdef Slide slide
    if fits.width != rows.width or windows.count != rows.count:
        raise ValueError("the problem, the windows and the rows differ in shape")
    slab = min(slab, max(16 * windows.span, <Py_ssize_t>SLAB_ROWS))
    for first in range(0, rows.count, slab):
        slide = Slide(items, windows, first, min(first + slab, rows.count), n_threads)
        slide.run()
    return fits.estimates
