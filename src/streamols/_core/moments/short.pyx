"""Adding a short, wide chunk by the fast tile, within the error budget of all the rows so far.

The chunk is summed about the earlier means, and each tile goes straight into the new state, which is written
once. SPENT is the F of plan.pxd for all such chunks. A check finds that diag(ALLOWED) ⪯ BUDGET · G. Since G
only grows, the next check is not due until SPENT exceeds ALLOWED.
"""

cimport cython
from libc.math cimport log, sqrt
from libc.stdint cimport intptr_t

from streamols._core.arena cimport Arena, new_arena, new_matrix, open_vector
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, PADDING, round_up, staggered, vec, vload, vmax, vmuladd, vpower_of_two, vreciprocal_or_zero,
    vsplat, vsqrt, vstore, vzero,
)
from streamols._core.kernels.cholesky cimport Cholesky, new_cholesky
from streamols._core.kernels.outer cimport TILE, strip_products
from streamols._core.moments.fast cimport MOST_SQUARES, STRIPS_FROM
from streamols._core.moments.moments cimport ALLOWED, SPENT
from streamols._core.moments.plan cimport BUDGET, can_judge
from streamols._core.moments.sums cimport Sums, merge_means, new_point, norm_of
from streamols._core.rows.block cimport Block, fill, new_block, pack_columns
from streamols._core.rows.gather cimport gather
from streamols._core.rows.layout cimport Column, Kind, Layout
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead
from streamols._core.rows.strips cimport Strips, copy_rows, count_adjacent, turn

from streamols._core.threads import cut, fold


cdef enum:
    SHORT_UP_TO = 400  # rows, or else
    SHORT_ROWS_PER_COLUMN = 4
    MAX_ROWS = 4096  # the whole chunk is packed at once
    ROW_GROUP = 4  # rows that are packed together
    SLICE_ROWS = 256  # of a strip stay in the first-level cache
    PANEL_CELLS = 49152  # stay in the second-level cache
    PRODUCTS_PER_CYCLE = 16
    ADDING_ROWS = 24  # to add a product to the state costs as much as to sum so many rows
    CYCLES_PER_CELL = 2  # of packing
    CYCLES_ALONE = 400_000  # less work is not worth a second thread
    # A check allows this many times what is spent; or failing that, the second.
    HEADROOM = 8
    LEAST_HEADROOM = 2


cdef bint is_short(Rows rows, Moments earlier) noexcept:
    cdef const Layout* layout = &rows.layout
    cdef Py_ssize_t most = max(<Py_ssize_t>SHORT_UP_TO, min(SHORT_ROWS_PER_COLUMN * layout.width, MAX_ROWS))
    if layout.width < STRIPS_FROM or layout.n_factors or layout.selected or not earlier.n_rows:
        return False
    return 0 < layout.n_rows <= most and can_judge(earlier.n_rows + layout.n_rows, layout.width)


def ignore(earlier, later):
    pass


@cython.final
@cython.no_gc
cdef class ShortChunk:
    cdef Arena arena
    cdef Rows rows
    cdef Sums earlier, merged
    cdef Strips strips  # √w · (x - earlier.origin)
    cdef Py_ssize_t n_strips
    cdef double weight, log_weight
    cdef double[::1] roots  # √w, or ones
    cdef double[::1] totals, squares  # Σ w·d and Σ w·d² of each column's differences d
    cdef double[::1] per_scale  # of `merged`
    cdef double[::1] gaps  # between the two means, times the root of their factor in the merge

    cdef bint read_weights(self) noexcept:
        """False unless all are positive."""
        cdef const Layout* layout = &self.rows.layout
        cdef dd.Pair total = dd.of(0.0)
        cdef Py_ssize_t row
        if not layout.weighted:
            fill(self.roots, 0, layout.n_rows, 1.0)
            self.weight = layout.n_rows
            return True
        cdef double* lows = &self.roots[self.strips.n_rows]
        gather(layout, layout.weights_index, 0, layout.n_rows, NULL, &self.roots[0], lows)
        for row in range(layout.n_rows):
            if not 1.0 / MOST_SQUARES < self.roots[row] < MOST_SQUARES:
                return False
            total = dd.add(total, dd.of(self.roots[row]))
            self.log_weight += log(self.roots[row])
            self.roots[row] = sqrt(self.roots[row])
        self.weight = total.hi
        return True

    cdef void copy_adjacent(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Strips that lie side by side in the caller's rows. The last group overlaps the one before."""
        cdef const Column* column = &self.rows.layout.columns[first * LANES]
        cdef Py_ssize_t n_rows = self.rows.layout.n_rows
        cdef const double* origin = &self.earlier.origin[first * LANES]
        cdef Strips part = self.strips
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t strip
        cdef vec unused
        part.n_adjacent = stop - first
        while start < n_rows:
            start = min(start, n_rows - ROW_GROUP)
            part.values = self.strips.values + first * part.stride + start * LANES
            part.n_rows = (n_rows - start) // ROW_GROUP * ROW_GROUP
            if column.kind == Kind.FLOAT32:
                copy_rows(&part, column.data + start * column.stride, column.stride, True, origin, &unused)
            else:
                copy_rows(&part, column.data + start * column.stride, column.stride, False, origin, &unused)
            start += part.n_rows
        for strip in range(first, stop):
            for start in range(n_rows, self.strips.n_rows):
                vstore(self.strips.values + strip * part.stride + start * LANES, vzero())

    cdef void gather_strip(self, Block block, Py_ssize_t strip) noexcept nogil:
        cdef Py_ssize_t n_columns = min(self.earlier.width - strip * LANES, <Py_ssize_t>LANES)
        cdef Py_ssize_t j
        pack_columns(block, strip * LANES, strip * LANES + n_columns, 0, 0, &self.earlier.origin[0])
        for j in range(n_columns, LANES):
            fill(block.hi[j], 0, block.count, 0.0)
        turn(&self.strips, strip, &block.hi[0, 0], block.stride)

    cdef void measure(self, Py_ssize_t strip) noexcept nogil:
        """Weigh a strip, and sum its columns and their squares."""
        cdef double* values = self.strips.values + strip * self.strips.stride
        cdef const double* roots = &self.roots[0]
        cdef bint weighted = self.rows.layout.weighted
        cdef vec[ROW_GROUP] totals, squares
        cdef vec value, root
        cdef Py_ssize_t row
        cdef int k
        for k in range(ROW_GROUP):
            totals[k] = squares[k] = vzero()
        for row from 0 <= row < self.strips.n_rows by ROW_GROUP:
            for k in range(ROW_GROUP):
                value, root = vload(values + (row + k) * LANES), vsplat(roots[row + k])
                if weighted:
                    value = value * root
                    vstore(values + (row + k) * LANES, value)
                totals[k] = vmuladd(value, root, totals[k])
                squares[k] = vmuladd(value, value, squares[k])
        vstore(&self.totals[strip * LANES], (totals[0] + totals[1]) + (totals[2] + totals[3]))
        vstore(&self.squares[strip * LANES], (squares[0] + squares[1]) + (squares[2] + squares[3]))

    cpdef pack(self, Py_ssize_t first, Py_ssize_t stop):
        cdef Py_ssize_t n_rows = self.rows.layout.n_rows
        cdef Py_ssize_t split = min(max(self.strips.n_adjacent, first), stop)
        cdef Block block = new_block(&self.rows.layout, LANES - 1, 0, n_rows, n_rows)
        cdef Py_ssize_t strip
        block.count = n_rows
        with nogil:
            if first < split:
                self.copy_adjacent(first, split)
            for strip in range(first, stop):
                if strip >= split:
                    self.gather_strip(block, strip)
                self.measure(strip)

    cdef bint is_zero(self, Py_ssize_t j) noexcept:
        cdef const double* values = self.strips.values + j // LANES * self.strips.stride + j % LANES
        cdef Py_ssize_t row
        for row in range(self.strips.n_rows):
            if values[row * LANES] != 0.0:
                return False
        return True

    cdef bint spend(self, Moments moments) noexcept:
        """Note the chunk's F. False if a cell is not finite, or a product could overflow or underflow."""
        cdef double spent
        cdef Py_ssize_t j
        for j in range(moments.width):
            spent = self.squares[j] + self.weight * self.earlier.offset[HI, j] ** 2
            if not (1.0 / MOST_SQUARES < spent < MOST_SQUARES or (spent == 0.0 and self.is_zero(j))):
                return False
            moments.allowance[<int>SPENT, j] = spent
        return True

    cdef int join_means(self) except -1:
        """And choose the scales. `totals` are divided by the root of the weight, so that their products
        centre."""
        cdef Sums earlier = self.earlier
        cdef Sums merged = self.merged
        cdef Sums mean = new_point(self.arena, earlier.width)
        cdef vec factor, scale, per_scale, gap
        cdef Py_ssize_t j
        mean.weight = dd.of(self.weight)
        for j from 0 <= j < earlier.width by LANES:
            vstore(&mean.origin[j], vload(&earlier.origin[j]))
            vstore(&mean.offset[HI, j], vload(&self.totals[j]) / vsplat(self.weight))
        # The sign of a gap depends on which side is heavier, and cancels in a product of two.
        factor = vsplat(merge_means(merged, earlier, mean).hi)
        for j from 0 <= j < earlier.width by LANES:
            gap = vload(&merged.gap[HI, j]) * vsqrt(factor)
            scale = vmax(vpower_of_two(vsqrt(vload(&self.squares[j]))), vpower_of_two(gap))
            scale = vmax(scale, vload(&earlier.scale[j]))
            per_scale = vreciprocal_or_zero(scale)
            vstore(&merged.scale[j], scale)
            vstore(&self.per_scale[j], per_scale)
            vstore(&merged.shrink[j], vload(&earlier.scale[j]) * per_scale)
            vstore(&self.gaps[j], gap)
            vstore(&self.totals[j], vload(&self.totals[j]) / vsplat(sqrt(self.weight)))
        return 0

    cdef void merge_products(
        self, Py_ssize_t strip, Py_ssize_t first, Py_ssize_t stop, double[:, ::1] products
    ) noexcept nogil:
        """Centre the chunk's products, merge them with the earlier ones, and leave zeros in their place."""
        cdef const double[:, :, ::1] before = self.earlier.products
        cdef double[:, :, ::1] after = self.merged.products
        cdef const double[::1] totals = self.totals
        cdef const double[::1] gaps = self.gaps
        cdef const double[::1] per_scale = self.per_scale
        cdef const double[::1] shrink = self.merged.shrink
        cdef vec own_total, own_gap, own_per_scale, own_shrink, value
        cdef vdd.Pair known, total
        cdef Py_ssize_t i, j, row
        for row in range(min(self.earlier.width - strip * LANES, <Py_ssize_t>LANES)):
            i = strip * LANES + row
            own_total, own_gap = vsplat(-totals[i]), vsplat(gaps[i])
            own_per_scale, own_shrink = vsplat(per_scale[i]), vsplat(shrink[i])
            for j from first * LANES <= j < stop * LANES by LANES:
                value = vmuladd(own_total, vload(&totals[j]), vload(&products[row, j]))
                value = vmuladd(own_gap, vload(&gaps[j]), value) * own_per_scale * vload(&per_scale[j])
                known = vdd.scaled(vdd.entry(before, i, j), own_shrink * vload(&shrink[j]))
                total = vdd.exact_sum(known.hi, value)
                vdd.set_entry(after, i, j, vdd.normalised(total.hi, total.lo + known.lo))
                vstore(&products[row, j], vzero())

    cdef void add_panel(
        self, Py_ssize_t strip, Py_ssize_t first, Py_ssize_t stop, double[:, ::1] products
    ) noexcept nogil:
        """One strip against strips `first` to `stop`. `products` has a row for each of its columns."""
        cdef intptr_t nowhere
        cdef Lookahead idle = idle_lookahead(&nowhere)
        cdef Strips part = self.strips
        cdef Py_ssize_t row
        for row from 0 <= row < self.strips.n_rows by SLICE_ROWS:
            part.values = self.strips.values + row * LANES
            part.n_rows = min(self.strips.n_rows - row, <Py_ssize_t>SLICE_ROWS)
            strip_products(&part, strip, first, stop, &products[0, 0], products.shape[1], &idle)
        self.merge_products(strip, first, stop, products)

    cpdef add(self, Py_ssize_t start, Py_ssize_t stop):
        """The rows of the triangle that belong to some strips."""
        cdef Arena arena = new_arena()
        cdef double[:, ::1] products = new_matrix(arena, LANES, staggered(stop * LANES))
        cdef Py_ssize_t panel = max(PANEL_CELLS // (self.strips.n_rows * LANES * TILE), 1) * TILE
        cdef Py_ssize_t first, strip
        with nogil:
            for first from 0 <= first < stop by panel:
                for strip in range(max(first, start), stop):
                    self.add_panel(strip, first, min(first + panel, strip + 1), products)

    cdef int pack_all(self, n_threads) except -1:
        cdef double cycles = CYCLES_PER_CELL * LANES * self.strips.n_rows
        if cycles * self.n_strips < CYCLES_ALONE:
            self.pack(0, self.n_strips)
        else:
            fold(self.pack, ignore, cut(self.n_strips, cycles, PADDING), n_threads)
        return 0

    cdef int add_all(self, n_threads) except -1:
        cdef double n_products = 0.5 * self.earlier.width * self.earlier.width
        cdef double cycles = n_products * (self.strips.n_rows + ADDING_ROWS) / PRODUCTS_PER_CYCLE
        if cycles < CYCLES_ALONE:
            self.add(0, self.n_strips)
            return 0
        n_tasks = max(len(cut(self.n_strips, cycles / self.n_strips)) - 1, 2)
        # Each takes an equal area of the triangle.
        bounds = [round(self.n_strips * sqrt(<double>k / n_tasks)) for k in range(n_tasks + 1)]
        fold(self.add, ignore, bounds, n_threads, n_tasks)
        return 0


cdef ShortChunk open_chunk(Sums earlier, Rows rows):
    cdef ShortChunk chunk = ShortChunk.__new__(ShortChunk)
    cdef Arena arena = new_arena()
    cdef Py_ssize_t width = earlier.width
    cdef Py_ssize_t n_rows = round_up(rows.layout.n_rows, ROW_GROUP)
    chunk.arena, chunk.rows, chunk.earlier = arena, rows, earlier
    chunk.n_strips = (width + LANES - 1) // LANES
    chunk.strips.n_rows, chunk.strips.n_columns = n_rows, width
    if rows.layout.n_rows >= ROW_GROUP:
        chunk.strips.n_adjacent = count_adjacent(rows.layout.columns, width)
    chunk.strips.stride = (n_rows + 1) * LANES
    chunk.strips.values = arena.unwritten(chunk.n_strips * chunk.strips.stride)
    open_vector(chunk.roots, arena, 2 * n_rows)  # with room for the low parts of wide weights
    open_vector(chunk.totals, arena, earlier.stride)
    open_vector(chunk.squares, arena, earlier.stride)
    open_vector(chunk.per_scale, arena, earlier.stride)
    open_vector(chunk.gaps, arena, earlier.stride)
    return chunk


cdef inline double total_spent(Moments earlier, Moments moments, Py_ssize_t j) noexcept:
    return earlier.allowance[<int>SPENT, j] + moments.allowance[<int>SPENT, j]


cdef bint is_allowed(Moments earlier, Moments moments) noexcept:
    cdef Py_ssize_t j
    for j in range(moments.width):
        if total_spent(earlier, moments, j) > earlier.allowance[<int>ALLOWED, j]:
            return False
    return True


cdef bint raise_allowance(Moments earlier, Moments moments, double headroom) except -1:
    """If the merged sums bear it, to `headroom` times what is spent, or what a column's own squares would
    be."""
    cdef Sums sums = moments.values
    cdef Cholesky test = new_cholesky(sums.width, sums.width, False, False)
    cdef double allowed
    cdef Py_ssize_t i, j
    for i in range(sums.width):
        allowed = headroom * max(total_spent(earlier, moments, i), norm_of(sums, i) ** 2)
        moments.allowance[<int>ALLOWED, i] = allowed - earlier.allowance[<int>ALLOWED, i]
        for j in range(i + 1):
            test.lower[HI, i, j] = sums.products[HI, i, j]
        if sums.scale[i]:
            test.floors[i] = allowed / BUDGET / sums.scale[i] / sums.scale[i]
            test.lower[HI, i, i] -= test.floors[i]
        else:  # it has not varied
            test.lower[HI, i, i] = 1.0
        if not allowed < MOST_SQUARES:
            return False
    test.factorise()
    return test.count_aliased() == 0


cdef Moments add_short_chunk(Moments earlier, Rows rows, n_threads, int64_t* next_check):
    cdef int64_t n_rows = earlier.n_rows + rows.layout.n_rows
    cdef bint may_check = n_rows >= earlier.next_check
    cdef ShortChunk chunk = open_chunk(earlier.values, rows)
    if not chunk.read_weights():
        return None
    chunk.pack_all(n_threads)
    cdef Moments moments = Moments.__new__(Moments, earlier.width, False, True)
    if not chunk.spend(moments):
        return None
    cdef bint needs_check = not is_allowed(earlier, moments)
    if needs_check and not may_check:
        return None
    chunk.merged = moments.values
    chunk.join_means()
    chunk.add_all(n_threads)
    # Checks are spaced so that the rows between them outweigh their cost.
    if needs_check and not raise_allowance(earlier, moments, HEADROOM):
        if not raise_allowance(earlier, moments, LEAST_HEADROOM):
            next_check[0] = 2 * n_rows
            return None
    moments.next_check = n_rows + earlier.width if needs_check else max(earlier.next_check, 1)
    moments.n_rows, moments.n_dropped = n_rows, earlier.n_dropped
    moments.log_weight = earlier.log_weight + chunk.log_weight
    moments.rounded = True
    return moments
