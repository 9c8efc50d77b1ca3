"""Summing factors by level. The contract is in levels.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt

from streamols._core.arena cimport (
    Arena, new_cube, new_index_matrix, new_pair_matrix, new_pair_vector, new_vector,
)
from streamols._core.arithmetic cimport dd, vdd
from streamols._core.arithmetic.simd cimport HALF, HI, LANES, LO, round_up, vec, vload, vsplat, vtranspose
from streamols._core.moments.exact cimport pairs_at, shift_in_pairs, take_roots, unit_for
from streamols._core.moments.moments cimport new_moments
from streamols._core.moments.sums cimport centre, mean_of, norm_of, product_of, set_product
from streamols._core.rows.block cimport Block, clear_unusable, dense_block, is_wide, pack, screen


cdef enum:
    BLOCKS_PER_TURN = 256  # between looks for Ctrl-C
    DOMINANCE = 16  # times the length of all other levels


@cython.final
@cython.no_gc
cdef class LevelSums:
    """Fills `gram` with the plain products that `centre` expects."""

    cdef Block block  # its arena holds the views below too
    cdef Sums gram
    cdef double[::1] origin, units
    cdef Py_ssize_t[:, ::1] indicators  # for each factor and row, the column that is not zero
    cdef double[:, :, ::1] values  # and its packed value
    cdef double[:, ::1] products  # of two factors' values
    cdef double[:, :, ::1] records  # level × part × column: its products with the block's columns

    cdef int open(self, Sums gram, const Layout* layout, Py_ssize_t start, Py_ssize_t stop) except -1:
        self.gram = gram
        self.block = dense_block(layout, start, stop)
        cdef Arena arena = self.block.arena
        self.origin = new_vector(arena, gram.stride)
        self.units = new_vector(arena, gram.stride)
        self.indicators = new_index_matrix(arena, layout.n_factors, self.block.stride)
        self.values = new_pair_matrix(arena, layout.n_factors, self.block.stride)
        self.products = new_pair_vector(arena, self.block.stride)
        self.records = new_cube(arena, layout.width - layout.n_dense, 2, round_up(layout.n_dense + 1, LANES))
        return 0

    cdef void choose_units(self, Sums dense) noexcept:
        """About the dense columns' means; indicators stay about zero, which keeps them sparse."""
        cdef const Layout* layout = self.block.layout
        cdef double root_weight = sqrt(dense.weight.hi)
        cdef Py_ssize_t j, multiplier
        self.units[layout.width] = unit_for(root_weight) if layout.weighted else 1.0
        for j in range(dense.width):
            self.origin[j] = dense.origin[j]
            self.units[j] = unit_for(max(abs(dense.origin[j]), norm_of(dense, j) / root_weight))
        for j in range(dense.width, layout.width):
            multiplier = layout.columns[j].multiplier
            self.units[j] = self.units[multiplier] if multiplier >= 0 else 1.0

    cdef void copy_dense(self, Sums dense) noexcept:
        cdef Py_ssize_t ones = self.gram.width
        cdef double per_root = 1.0 / self.units[ones]
        cdef dd.Pair weight = dd.scaled(dd.scaled(dense.weight, per_root), per_root)
        cdef dd.Pair total, product, offset
        cdef Py_ssize_t i, j
        set_product(self.gram, ones, ones, weight)
        for i in range(dense.width):
            total = dd.multiply(weight, dd.scaled(dd.item(dense.offset, i), 1.0 / self.units[i]))
            set_product(self.gram, ones, i, total)
            for j in range(i + 1):
                product = dd.scaled(product_of(dense, i, j), dense.scale[i] / self.units[i] * per_root)
                product = dd.scaled(product, dense.scale[j] / self.units[j] * per_root)
                offset = dd.scaled(dd.item(dense.offset, j), 1.0 / self.units[j])
                set_product(self.gram, i, j, dd.add_product(product, total, offset))

    cdef void pack_factor(self, Block block, Py_ssize_t factor) noexcept nogil:
        """Needs the root weights, and the dense columns as they were gathered."""
        cdef Py_ssize_t first = block.layout.factor_starts[factor]
        cdef Py_ssize_t multiplier = block.layout.columns[first].multiplier
        cdef Py_ssize_t[::1] indicators = self.indicators[factor]
        cdef vdd.Pair value, raw
        cdef Py_ssize_t row
        for row in range(block.count):
            indicators[row] = first + max(block.codes[factor, row], 0)  # an unusable row adds zeros
        for row in range(block.count, block.length):
            indicators[row] = first
        for row from 0 <= row < block.length by LANES:
            value = pairs_at(block, block.width, row)
            if multiplier >= 0:
                raw = vdd.of(vload(&block.hi[multiplier, row]))
                if is_wide(block, multiplier):
                    raw.lo = vload(&block.lo[multiplier, row])
                value = vdd.multiply(value, vdd.scaled(raw, vsplat(1.0 / self.units[first])))
            vdd.set_entry(self.values, factor, row, value)

    cdef void add_to_records(self, Block block, Py_ssize_t factor, Py_ssize_t first) noexcept nogil:
        """Add the factor's products with LANES of the block's columns, from `first` on, a row at a time."""
        cdef Py_ssize_t step = block.stride * sizeof(double)
        cdef vec[HALF] rows_hi, rows_lo
        cdef vdd.Pair total
        cdef Py_ssize_t row, level
        cdef int i
        for row from 0 <= row < block.length by HALF:
            vtranspose(<const char*>&block.hi[first, row], step, False, rows_hi)
            vtranspose(<const char*>&block.lo[first, row], step, False, rows_lo)
            for i in range(HALF):
                level = self.indicators[factor, row + i] - block.width
                total = vdd.add_product(
                    vdd.load(&self.records[level, HI, first], &self.records[level, LO, first]),
                    vdd.splat(dd.entry(self.values, factor, row + i)),
                    vdd.pair(rows_hi[i], rows_lo[i]),
                )
                vdd.store(&self.records[level, HI, first], &self.records[level, LO, first], total)

    cdef void add_crossed(self, Sums gram, Py_ssize_t factor, Py_ssize_t other) noexcept nogil:
        """Add the products of a factor with an earlier one, or with itself."""
        cdef Py_ssize_t row, i, j
        for row from 0 <= row < self.block.length by LANES:
            vdd.set_item(self.products, row, vdd.loose_product(
                vdd.entry(self.values, factor, row), vdd.entry(self.values, other, row)
            ))
        for row in range(self.block.count):
            i, j = self.indicators[factor, row], self.indicators[other, row]
            dd.set_entry(
                gram.products, i, j, dd.add(dd.entry(gram.products, i, j), dd.item(self.products, row))
            )

    cdef void add_block(self, Block block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Layout* layout = block.layout
        cdef Py_ssize_t factor, other, j
        pack(block, start, stop, NULL)
        screen(block, True)
        clear_unusable(block)
        if layout.weighted:
            take_roots(block, self.units[layout.width])
        for factor in range(layout.n_factors):
            self.pack_factor(block, factor)
        for j in range(block.width):
            shift_in_pairs(block, j, self.origin[j], self.units[j])
        for factor in range(layout.n_factors):
            for j from 0 <= j <= block.width by LANES:
                self.add_to_records(block, factor, j)
            for other in range(factor):
                self.add_crossed(self.gram, factor, other)
            if layout.columns[layout.factor_starts[factor]].multiplier >= 0:
                self.add_crossed(self.gram, factor, factor)

    cdef void copy_records(self) noexcept:
        cdef const Layout* layout = self.block.layout
        cdef double[:, ::1] record
        cdef Py_ssize_t column, j
        for column in range(layout.n_dense, layout.width):
            record = self.records[column - layout.n_dense]
            for j in range(layout.n_dense):
                set_product(self.gram, column, j, dd.item(record, j))
            set_product(self.gram, layout.width, column, dd.item(record, layout.n_dense))
            if layout.columns[column].multiplier < 0:  # an indicator is its own square
                set_product(self.gram, column, column, dd.item(record, layout.n_dense))


cdef void derive_product(
    Sums sums, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t multiplier, Py_ssize_t level, Py_ssize_t j
) noexcept:
    """Columns `first` to `stop` add up to their multiplier, or to a constant. That settles one of them."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t k
    if multiplier >= 0:
        total = dd.scaled(product_of(sums, multiplier, j), sums.scale[multiplier] / sums.scale[level])
    for k in range(first, stop):
        if k != level:
            total = dd.subtract(total, dd.scaled(product_of(sums, k, j), sums.scale[k] / sums.scale[level]))
    set_product(sums, level, j, total)


cdef void derive_level(Sums sums, const Layout* layout, Py_ssize_t factor, Py_ssize_t level) noexcept:
    cdef Py_ssize_t first = layout.factor_starts[factor]
    cdef Py_ssize_t stop = layout.factor_starts[factor + 1]
    cdef Py_ssize_t j
    for j in range(sums.width):
        if j != level:
            derive_product(sums, first, stop, layout.columns[first].multiplier, level, j)
    derive_product(sums, first, stop, layout.columns[first].multiplier, level, level)


cdef void derive_heaviest(Sums sums, const Layout* layout) noexcept:
    cdef dd.Pair others, share
    cdef Py_ssize_t factor, level, j
    for factor in range(layout.n_factors):
        level = heaviest_level(sums, layout, factor)
        derive_level(sums, layout, factor, level)
        others = dd.of(0.0)
        for j in range(layout.factor_starts[factor], layout.factor_starts[factor + 1]):
            if j != level:
                others = dd.add(others, mean_of(sums, j))
        share = dd.exact_sum(1.0, -others.hi)
        sums.origin[level] = share.hi
        dd.set_item(sums.offset, level, dd.exact_sum(share.lo, -others.lo))


cdef void mend_dominant_level(Sums sums, const Layout* layout, Py_ssize_t factor) noexcept:
    """A level with nearly all the weight cancels when it is centred, so take its sums from the others'."""
    cdef Py_ssize_t first = layout.factor_starts[factor]
    cdef Py_ssize_t stop = layout.factor_starts[factor + 1]
    cdef Py_ssize_t multiplier = layout.columns[first].multiplier
    cdef double total = sums.scale[multiplier] if multiplier >= 0 else 0.0
    cdef Py_ssize_t level = first
    cdef Py_ssize_t j
    for j in range(first, stop):
        total += sums.scale[j]
        if sums.scale[j] > sums.scale[level]:
            level = j
    if sums.scale[level] > DOMINANCE * (total - sums.scale[level]):
        derive_level(sums, layout, factor, level)


cdef Moments sum_levels(Moments dense, const Layout* layout, Py_ssize_t start, Py_ssize_t stop):
    cdef Moments moments = new_moments(layout.width, False)
    cdef LevelSums levels = LevelSums.__new__(LevelSums)
    cdef Py_ssize_t pause, factor
    moments.n_rows = dense.n_rows
    moments.n_dropped = dense.n_dropped
    moments.log_weight = dense.log_weight
    if not dense.n_rows:
        return moments
    levels.open(moments.values, layout, start, stop)
    levels.choose_units(dense.values)
    levels.copy_dense(dense.values)
    while start < stop:
        pause = min(start + BLOCKS_PER_TURN * levels.block.capacity, stop)
        with nogil:
            while start < pause:
                levels.add_block(levels.block, start, stop)
                start += levels.block.capacity
        PyErr_CheckSignals()
    levels.copy_records()
    centre(moments.values, levels.origin, levels.units)
    for factor in range(layout.n_factors):
        mend_dominant_level(moments.values, layout, factor)
    return moments
