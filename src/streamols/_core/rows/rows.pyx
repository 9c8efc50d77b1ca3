"""Columns of numbers, described in place."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, isinf, isnan
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from streamols._core.arena cimport new_arena, new_indices
from streamols._core.arithmetic cimport dd
from streamols._core.rows.block cimport Block, dense_block, fault_in_row, pack, screen
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.layout cimport Column, Kind

import numpy as np

from streamols._core.rows.codes import Recoded

cnp.import_array()

TICKS_PER_DAY = {
    "W": (1, 7), "D": (1, 1), "h": (24, 1), "m": (1440, 1), "s": (86400, 1), "ms": (864e5, 1),
    "us": (864e8, 1), "ns": (864e11, 1), "ps": (864e14, 1), "fs": (864e17, 1), "as": (864e20, 1),
}


cdef enum:
    COUNTED_ROWS = 240  # at a time, so that their count fits a byte


class BadCell(ValueError):
    """A cell that cannot be used. The weights count as the column after the last."""

    def __init__(self, row, column, problem):
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem


cdef Kind kind_of(cnp.ndarray array) except *:
    cdef char code = array.descr.kind
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef int rank = (size > 1) + (size > 2) + (size > 4)
    if code == b"f":
        return Kind.LONG_DOUBLE if size > 8 else <Kind>(Kind.FLOAT64 + 3 - rank)
    if code == b"i":
        return <Kind>(Kind.INT8 + rank)
    if code == b"u":
        return <Kind>(Kind.UINT8 + rank)
    if code == b"c" and size == sizeof(dd.Pair):  # see extended.pyx
        return Kind.EXTENDED
    if code == b"b":
        return Kind.BOOL
    if code == b"M" or code == b"m":
        return Kind.TIME
    raise TypeError(f"an array of dtype {array.dtype} does not hold real numbers")


cdef Column first_column(cnp.ndarray array) except *:
    cdef Column column
    cdef dd.Pair days = dd.of(1.0)
    column.data = cnp.PyArray_BYTES(array)
    column.stride = cnp.PyArray_STRIDE(array, 0)
    column.kind = kind_of(array)
    column.item_size = <int>cnp.PyArray_ITEMSIZE(array)
    column.swapped = not cnp.PyArray_ISNOTSWAPPED(array)
    column.staged = column.swapped or not cnp.PyArray_ISALIGNED(array)
    column.wide = column.item_size >= 8 and column.kind != Kind.FLOAT64
    column.mask = NULL
    column.places = NULL
    column.mask_stride = column.level = column.n_codes = 0
    column.multiplier = -1
    if column.kind == Kind.TIME:
        unit, count = np.datetime_data(array.dtype)
        ticks, n_days = TICKS_PER_DAY[unit]
        days = dd.divide(dd.of(count * n_days), dd.of(ticks))
    column.days_per_tick_hi = days.hi
    column.days_per_tick_lo = days.lo
    return column


cdef inline Py_ssize_t count_columns(cnp.ndarray array) noexcept:
    return cnp.PyArray_DIM(array, 1) if cnp.PyArray_NDIM(array) == 2 else 1


cdef inline Py_ssize_t column_step(cnp.ndarray array) noexcept:
    return cnp.PyArray_STRIDE(array, 1) if cnp.PyArray_NDIM(array) == 2 else 0


cdef inline bint is_plain(array, Py_ssize_t n_columns, like) noexcept:
    return (
        cnp.PyArray_CheckExact(array) and 1 <= cnp.PyArray_NDIM(<cnp.ndarray>array) <= 2
        and (<cnp.ndarray>array).descr.kind in b"fiub" and count_columns(<cnp.ndarray>array) == n_columns > 0
        and cnp.PyArray_DIM(<cnp.ndarray>array, 0) == cnp.PyArray_DIM(<cnp.ndarray>like, 0)
    )


def plain_rows(X, y, weights, Py_ssize_t n_predictors, Py_ssize_t n_responses):
    if not (is_plain(X, n_predictors, X) and (is_plain(y, n_responses, X) if n_responses else y is None)):
        return None
    if not (weights is None or (is_plain(weights, 1, X) and cnp.PyArray_NDIM(<cnp.ndarray>weights) == 1)):
        return None
    cdef Rows rows = Rows.__new__(Rows)
    cdef Py_ssize_t width = n_predictors + n_responses
    rows.reserve(cnp.PyArray_DIM(<cnp.ndarray>X, 0), width, 0, weights is not None)
    rows.layout.n_dense = rows.layout.factor_starts[0] = width
    rows.describe(0, X)
    if n_responses:
        rows.describe(n_predictors, y)
    if weights is not None:
        rows.describe(width, weights)
    return rows


cdef Py_ssize_t count_selected(const char* selected, Py_ssize_t count) noexcept nogil:
    cdef unsigned char total = 0  # a narrow sum vectorizes best
    cdef Py_ssize_t row
    for row in range(count):
        total += selected[row] != 0
    return total


cdef Py_ssize_t sampling_step(Py_ssize_t n_rows, Py_ssize_t n_wanted) noexcept:
    cdef Py_ssize_t step = max(n_rows // n_wanted, 1)
    while step % 2 == 0 or step % 3 == 0 or step % 5 == 0 or step % 7 == 0:
        step -= 1
    return step


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Rows:
    def __init__(self, arrays, weights=None, factors=(), selected=None):
        cdef Py_ssize_t index = 0
        cdef Py_ssize_t width = 0
        cdef Py_ssize_t level, n_levels
        cdef Column indicator
        for array in arrays:
            width += count_columns(<cnp.ndarray?>array)
        self.layout.n_dense = width
        for _, n_levels, _ in factors:
            width += n_levels
        self.reserve(len(arrays[0]), width, len(factors), weights is not None)
        for array in arrays:
            index = self.describe(index, array)
        for number, (codes, n_levels, multiplier) in enumerate(factors):
            if n_levels < 1 or multiplier >= self.layout.n_dense:
                raise ValueError("a factor needs a level, and a dense multiplier or -1")
            self.layout.factor_starts[<Py_ssize_t>number] = index
            self.describe_codes(index, codes, n_levels)
            indicator = self.layout.columns[index]
            indicator.kind = Kind.INDICATOR
            indicator.multiplier = multiplier
            indicator.wide = indicator.multiplier >= 0 and self.layout.columns[indicator.multiplier].wide
            for level in range(n_levels):
                indicator.level = <int>level
                self.layout.columns[index + level] = indicator
            index += n_levels
        self.layout.factor_starts[self.layout.n_factors] = width
        if weights is not None:
            if cnp.PyArray_NDIM(<cnp.ndarray?>weights) != 1:
                raise ValueError("the weights must be 1-D")
            self.describe(width, weights)
        if selected is not None:
            if (<cnp.ndarray?>selected).dtype != bool or selected.shape != (self.layout.n_rows,):
                raise ValueError("the selection needs a bool for each row")
            selected = np.ascontiguousarray(np.ma.filled(selected, False))
            self.owners.append(selected)
            self.n_selected = np.count_nonzero(selected)
            if self.n_selected < self.layout.n_rows:
                self.layout.selected = cnp.PyArray_BYTES(<cnp.ndarray>selected)

    cdef int reserve(self, Py_ssize_t n_rows, Py_ssize_t width, int n_factors, bint weighted) except -1:
        self.layout.n_rows = self.n_selected = n_rows
        self.layout.width = self.layout.weights_index = width
        self.layout.n_factors = n_factors
        self.layout.weighted = weighted
        self.owners = []
        self.arena = new_arena()
        self.layout.columns = <Column*>self.arena.zeros(width + 1, sizeof(Column))
        self.layout.factor_starts = <Py_ssize_t*>self.arena.zeros(n_factors + 1, sizeof(Py_ssize_t))
        return 0

    cdef Py_ssize_t describe(self, Py_ssize_t index, array) except -1:
        """Fill in the array's columns from `index` on, and return the index after them."""
        cdef cnp.ndarray values = array
        cdef cnp.ndarray mask = None
        cdef Py_ssize_t j
        if not 1 <= cnp.PyArray_NDIM(values) <= 2 or cnp.PyArray_DIM(values, 0) != self.layout.n_rows:
            raise ValueError("the arrays must be 1-D or 2-D, and of one length")
        cdef Column column = first_column(values)
        self.owners.append(values)
        if not cnp.PyArray_CheckExact(array) and np.ma.is_masked(array):
            mask = np.ma.getmaskarray(array)
            self.owners.append(mask)
            column.mask = cnp.PyArray_BYTES(mask)
            column.mask_stride = cnp.PyArray_STRIDE(mask, 0)
        for j in range(count_columns(values)):
            self.layout.columns[index + j] = column
            column.data += column_step(values)
            if mask is not None:
                column.mask += column_step(mask)
        return index + count_columns(values)

    cdef int describe_codes(self, Py_ssize_t index, codes, Py_ssize_t n_levels) except -1:
        cdef Column* column = &self.layout.columns[index]
        cdef const int32_t* places = NULL
        cdef bint is_identity = True
        cdef Py_ssize_t n_codes = n_levels
        cdef Py_ssize_t code
        if isinstance(codes, Recoded):
            codes, table = codes.stored, np.ascontiguousarray(codes.places, np.int32)
            self.owners.append(table)
            places, n_codes = <const int32_t*>cnp.PyArray_BYTES(<cnp.ndarray>table), len(table)
            for code in range(n_codes):
                is_identity &= places[code] == code
                if not -1 <= places[code] < n_levels:
                    raise ValueError("a code must stand for a level or for -1")
        if codes.dtype.kind not in "iu" or codes.ndim != 1:
            raise ValueError("a factor's codes must be a column of whole numbers")
        self.describe(index, codes)
        if column.staged or column.mask:
            raise ValueError("a factor's codes must be aligned, in native byte order, and without a mask")
        if column.kind <= Kind.INT16:  # a negative code is read as a large one
            n_codes = min(n_codes, 1 << (8 * column.item_size - 1))
        column.n_codes = <unsigned int>n_codes
        column.places = NULL if is_identity else places
        return 0

    @property
    def n_rows(self):
        return self.layout.n_rows

    @property
    def width(self):
        return self.layout.width

    def usable(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Py_ssize_t first = start
        cdef Py_ssize_t row
        if not 0 <= start <= stop <= self.layout.n_rows:
            raise IndexError(f"no rows {start} to {stop} among {self.layout.n_rows}")
        cdef unsigned char[::1] usable = np.ones(stop - start, dtype=np.uint8)
        cdef Block block = dense_block(&self.layout, start, stop)
        with nogil:
            while start < stop:
                pack(block, start, stop, NULL)
                screen(block, True)
                if block.n_unusable:
                    for row in range(block.count):
                        usable[start - first + row] = block.usable[row] > 0.0
                start += block.count
        return np.asarray(usable).view(bool)

    def require_sound(self, bint allow_missing):
        self.raise_fault(allow_missing)

    def with_keys(self, keys):
        cdef Rows keyed = self.view()
        keyed.keys = tuple([np.ascontiguousarray(codes, np.int32) for codes in keys])
        keyed.layout.n_keys = len(keyed.keys)
        keyed.layout.keys = <const int32_t**>keyed.arena.zeros(len(keyed.keys), sizeof(void*))
        for number, codes in enumerate(keyed.keys):
            if codes.shape != (self.layout.n_rows,):
                raise ValueError("each row needs a code")
            keyed.layout.keys[<Py_ssize_t>number] = <const int32_t*>cnp.PyArray_BYTES(<cnp.ndarray>codes)
        return keyed

    cdef Rows view(self):
        """The same data under a description that can be changed."""
        cdef Rows view = Rows.__new__(Rows)
        cdef size_t size = (self.layout.weights_index + 1) * sizeof(Column)
        view.owners = [self]
        view.arena = new_arena()
        view.layout = self.layout
        view.n_selected = self.n_selected
        view.layout.columns = <Column*>memcpy(view.arena.zeros(size, 1), self.layout.columns, size)
        return view

    cdef Rows sample(self, Py_ssize_t n_rows):
        """At most `n_rows` evenly spaced rows, at a step that short cycles in the data do not divide."""
        if self.layout.selected:
            return self.sample_selected(n_rows)
        cdef Rows sample = self.view()
        cdef Py_ssize_t step = sampling_step(self.n_selected, n_rows)
        cdef Py_ssize_t j
        sample.layout.n_rows = sample.n_selected = min(n_rows, self.layout.n_rows)
        for j in range(self.layout.weights_index + 1):
            sample.layout.columns[j].stride *= step
            sample.layout.columns[j].mask_stride *= step
        return sample

    cdef Rows sample_selected(self, Py_ssize_t n_rows):
        """A copy of rows that are evenly spaced among the selected ones, wherever those lie."""
        cdef Rows sample = Rows.__new__(Rows)
        cdef const char* selected = self.layout.selected
        cdef Py_ssize_t step = sampling_step(self.n_selected, n_rows)
        cdef Py_ssize_t row = 0
        cdef Py_ssize_t to_pass = 0
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t n_found, stop
        sample.arena = new_arena()
        cdef Py_ssize_t[::1] chosen = new_indices(sample.arena, n_rows)
        while row < self.layout.n_rows and count < n_rows:
            stop = min(row + COUNTED_ROWS, self.layout.n_rows)
            n_found = count_selected(selected + row, stop - row)
            if n_found <= to_pass:
                to_pass -= n_found
                row = stop
            while row < stop and count < n_rows:
                to_pass -= selected[row] != 0
                if to_pass < 0:
                    chosen[count] = row
                    count += 1
                    to_pass = step - 1
                row += 1
        open_excerpt(&sample.layout, sample.arena, &self.layout, count)
        sample.layout.selected = NULL
        sample.n_selected = count
        fill_excerpt(&sample.layout, &self.layout, &chosen[0], count)
        return sample

    cdef Rows dense(self):
        """Without the indicators. A row that lacks a level still counts as missing."""
        cdef Rows dense = self.view()
        dense.layout.width = self.layout.n_dense
        return dense

    cdef int raise_fault(self, bint allow_missing) except -1:
        """Raise `BadCell` for the first cell that cannot be used, if there is one."""
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t row = -1
        cdef Py_ssize_t column
        cdef double value = NAN
        cdef Block block = dense_block(&self.layout, 0, self.layout.n_rows)
        with nogil:
            while start < self.layout.n_rows:
                pack(block, start, self.layout.n_rows, NULL)
                row = screen(block, allow_missing)
                if row >= 0:
                    break
                start += block.count
        if row < 0:
            return 0
        column = fault_in_row(block, row, allow_missing)
        if column < block.width or column == self.layout.weights_index:
            value = block.hi[min(column, block.width), row]
        problem = "infinite" if isinf(value) else "missing" if isnan(value) else "negative"
        raise BadCell(start + row, column, problem)
