# Reading a stretch of a column as doubles. Only this file knows dtypes, strides and masks.
#
# Contract: hi + lo is the cell's exact value (a date's to 100 bits), or NaN if it is missing.

from libc.math cimport NAN, isfinite
from libc.stdint cimport (
    INT64_MIN, int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy

from streamols._core.arithmetic cimport dd
from streamols._core.arithmetic.simd cimport HALF, LANES, specialised, vec, vsplat, vstore, vtranspose
from streamols._core.rows.layout cimport Column, Kind, Layout, code_at

ctypedef fused narrow:
    double
    float
    int8_t
    int16_t
    int32_t
    uint8_t
    uint16_t
    uint32_t

ctypedef fused stored_code:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef extern from * nogil:
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)


cdef enum:
    STAGE_ROWS = 64


cdef inline void convert(
    const narrow* source, Py_ssize_t stride, Py_ssize_t count, double origin, double* out
) noexcept nogil:
    cdef Py_ssize_t row
    if stride == sizeof(narrow):  # the same loop, in the form that compilers vectorize
        for row in range(count):
            out[row] = source[row] - origin
    else:
        for row in range(count):
            out[row] = (<const narrow*>(<const char*>source + row * stride))[0] - origin


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline specialised split_integers(
    const char* source, Py_ssize_t stride, Py_ssize_t count, bint is_signed, double* hi, double* lo
) noexcept nogil:
    """Each half of a 64-bit integer is planted in a double's mantissa, which vectorizes on any CPU."""
    cdef uint64_t upper_bits = 0x4530000080000000ULL if is_signed else 0x4530000000000000ULL
    cdef double bias = from_bits(upper_bits | 0x100000ULL)  # 2⁸⁴ + 2⁵², and 2⁶³ if signed
    cdef uint64_t value
    cdef Py_ssize_t row
    for row in range(count):
        value = (<const uint64_t*>(source + row * stride))[0]
        dd.store(&hi[row], &lo[row], dd.normalised(
            from_bits((value >> 32) ^ upper_bits) - bias,
            from_bits((value & 0xFFFFFFFFULL) | 0x4330000000000000ULL),
        ))


cdef inline double from_half(uint16_t bits) noexcept nogil:
    """Planted in a double's exponent and mantissa, the bits are only a power of two off."""
    cdef uint64_t planted = (<uint64_t>(bits & 0x8000) << 48) | (<uint64_t>(bits & 0x7FFF) << 42)
    if bits & 0x7C00 == 0x7C00:  # infinity or NaN
        return from_bits(planted | 0x7FF0000000000000ULL)
    return from_bits(planted) * from_bits(<uint64_t>(1023 + 1008) << 52)


cdef inline void read_narrow(
    Kind kind, const char* source, Py_ssize_t stride, Py_ssize_t count, double origin, double* out
) noexcept nogil:
    cdef Py_ssize_t row
    if kind == Kind.FLOAT64:
        convert(<const double*>source, stride, count, origin, out)
    elif kind == Kind.FLOAT32:
        convert(<const float*>source, stride, count, origin, out)
    elif kind == Kind.INT8:
        convert(<const int8_t*>source, stride, count, origin, out)
    elif kind == Kind.INT16:
        convert(<const int16_t*>source, stride, count, origin, out)
    elif kind == Kind.INT32:
        convert(<const int32_t*>source, stride, count, origin, out)
    elif kind == Kind.UINT8:
        convert(<const uint8_t*>source, stride, count, origin, out)
    elif kind == Kind.UINT16:
        convert(<const uint16_t*>source, stride, count, origin, out)
    elif kind == Kind.UINT32:
        convert(<const uint32_t*>source, stride, count, origin, out)
    elif kind == Kind.BOOL:
        for row in range(count):  # a comparison would become a branch, which is mispredicted
            out[row] = ((<uint8_t>source[row * stride] + 255) >> 8) - origin
    else:
        for row in range(count):
            out[row] = from_half((<const uint16_t*>(source + row * stride))[0]) - origin


cdef inline void read_wide(
    const Column* column, const char* source, Py_ssize_t stride, Py_ssize_t count, double* hi, double* lo
) noexcept nogil:
    cdef dd.Pair days_per_tick = dd.pair(column.days_per_tick_hi, column.days_per_tick_lo)
    cdef dd.Pair ticks
    cdef long double value
    cdef Py_ssize_t row
    if column.kind == Kind.EXTENDED:
        for row in range(count):
            dd.store(&hi[row], &lo[row], (<const dd.Pair*>(source + row * stride))[0])
    elif column.kind == Kind.LONG_DOUBLE:  # only a user's own array has this type
        for row in range(count):
            value = (<const long double*>(source + row * stride))[0]
            hi[row] = <double>value
            lo[row] = <double>(value - hi[row]) if isfinite(hi[row]) else 0.0
    elif stride == 8:
        split_integers(source, 8, count, column.kind != Kind.UINT64, hi, lo)
    else:
        split_integers(source, stride, count, column.kind != Kind.UINT64, hi, lo)
    if column.kind == Kind.TIME:
        for row in range(count):
            ticks = dd.pair(hi[row], lo[row])
            if (ticks.hi == <double>INT64_MIN) & (ticks.lo == 0.0):  # NaT
                ticks.hi = NAN
            dd.store(&hi[row], &lo[row], dd.multiply(ticks, days_per_tick))


cdef inline void read_cells(
    const Column* column, const char* source, Py_ssize_t stride, Py_ssize_t count,
    double origin, double* hi, double* lo,
) noexcept nogil:
    if column.wide:
        read_wide(column, source, stride, count, hi, lo)
    else:
        read_narrow(column.kind, source, stride, count, origin, hi)


cdef inline void read_staged(
    const Column* column, const char* source, Py_ssize_t count, double origin, double* hi, double* lo
) noexcept nogil:
    cdef long double[STAGE_ROWS] stage
    cdef char* staged = <char*>&stage[0]
    cdef int size = column.item_size
    cdef int byte
    cdef uint64_t word
    cdef Py_ssize_t row, n_staged
    cdef Py_ssize_t done = 0
    while done < count:
        n_staged = min(count - done, <Py_ssize_t>STAGE_ROWS)
        for row in range(n_staged):
            if size == 8:
                memcpy(&word, source, 8)
                word = swap_bytes(word) if column.swapped else word
                memcpy(staged + 8 * row, &word, 8)
            else:
                for byte in range(size):
                    staged[row * size + (size - 1 - byte if column.swapped else byte)] = source[byte]
            source += column.stride
        read_cells(column, staged, size, n_staged, origin, hi + done, lo + done)
        done += n_staged


cdef inline void read_dense(
    const Column* column, Py_ssize_t start, Py_ssize_t count, double origin, double* hi, double* lo
) noexcept nogil:
    cdef const char* source = column.data + start * column.stride
    cdef const char* mask
    cdef Py_ssize_t row
    if column.staged:
        read_staged(column, source, count, origin, hi, lo)
    else:
        read_cells(column, source, column.stride, count, origin, hi, lo)
    if column.mask:
        mask = column.mask + start * column.mask_stride
        for row in range(count):
            if mask[row * column.mask_stride]:
                hi[row] = NAN


cdef inline void translate(
    const stored_code* source, const Column* indicator, Py_ssize_t count, int32_t* out
) noexcept nogil:
    cdef const int32_t* places = indicator.places
    cdef uint32_t n_codes = indicator.n_codes
    cdef Py_ssize_t row
    if places:
        for row in range(count):
            out[row] = places[source[row]] if source[row] < n_codes else -1
    else:
        for row in range(count):
            out[row] = <int32_t>source[row] if source[row] < n_codes else -1


cdef inline void gather_codes(
    const Column* indicator, Py_ssize_t start, Py_ssize_t count, int32_t* out
) noexcept nogil:
    """`code_at` for a stretch of rows."""
    cdef const char* source = indicator.data + start * indicator.stride
    cdef Py_ssize_t row
    if indicator.stride != indicator.item_size:
        for row in range(count):
            out[row] = code_at(indicator, start + row)
    elif indicator.item_size == 1:
        translate(<const uint8_t*>source, indicator, count, out)
    elif indicator.item_size == 2:
        translate(<const uint16_t*>source, indicator, count, out)
    elif indicator.item_size == 4:
        translate(<const uint32_t*>source, indicator, count, out)
    else:
        translate(<const uint64_t*>source, indicator, count, out)


cdef inline void read_indicator(
    const Layout* layout, const Column* column, Py_ssize_t start, Py_ssize_t count,
    double origin, double* hi, double* lo,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef int32_t code
    if column.multiplier < 0:
        for row in range(count):
            code = code_at(column, start + row)
            hi[row] = (code == column.level) - origin
        return
    read_dense(&layout.columns[column.multiplier], start, count, origin, hi, lo)
    for row in range(count):
        if code_at(column, start + row) != column.level:
            hi[row] = 0.0 if column.wide else -origin
            if column.wide:
                lo[row] = 0.0


cdef inline specialised gather(
    const Layout* layout, Py_ssize_t index, Py_ssize_t start, Py_ssize_t count,
    const double* origin, double* hi, double* lo,
) noexcept nogil:
    """Read a column, with NaN for missing cells.

    With an origin, `hi` gets the rounded differences from it. Without one it gets the values, and for
    a wide column `lo` gets what they have beyond 53 bits.
    """
    cdef const Column* column = &layout.columns[index]
    cdef double shift = origin[index] if origin else 0.0
    cdef Py_ssize_t row
    if column.kind == Kind.INDICATOR:
        read_indicator(layout, column, start, count, shift, hi, lo)
    else:
        read_dense(column, start, count, shift, hi, lo)
    if column.wide and origin:
        for row in range(count):
            hi[row] = (hi[row] - shift) + lo[row]


cdef inline void gather_selection(
    const Layout* layout, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """1 for a selected row, and 0 for an excluded one."""
    cdef const uint8_t* selected = <const uint8_t*>layout.selected + start
    cdef Py_ssize_t row
    for row in range(count):
        out[row] = (selected[row] + 255) >> 8


cdef inline bint are_neighbours(const Column* left, const Column* right) noexcept nogil:
    """Are these two plain float columns, side by side in each row?"""
    return (
        left.kind == right.kind and left.kind <= Kind.FLOAT32
        and right.data == left.data + left.item_size and right.stride == left.stride
        and not (left.staged or right.staged or left.mask or right.mask)
    )


cdef inline int count_neighbours(const Layout* layout, Py_ssize_t index, Py_ssize_t stop) noexcept nogil:
    """How many columns from `index` on `gather_neighbours` can take at once; 1 for none."""
    cdef const Column* column = &layout.columns[index]
    cdef int count = 1
    while count < HALF and index + count < stop and are_neighbours(column + count - 1, column + count):
        count += 1
    # Fewer than HALF are read with what follows them, which must lie before the end of the next row.
    return count if count == HALF or column.stride >= (HALF - count) * column.item_size else 1


cdef inline specialised transpose_columns(
    const char* source, Py_ssize_t step, Py_ssize_t n_vectors, bint is_single, int n_columns,
    const double* origin, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef vec[HALF] origins, values
    cdef Py_ssize_t k
    cdef int j
    for j in range(HALF):
        origins[j] = vsplat(origin[j] if origin and j < n_columns else 0.0)
    for k in range(n_vectors):
        vtranspose(source + k * LANES * step, step, is_single, values)
        for j in range(HALF):
            if j < 2 or j < n_columns:
                vstore(out + j * out_stride + k * LANES, values[j] - origins[j])


cdef inline void gather_neighbours(
    const Layout* layout, Py_ssize_t index, int n_columns, Py_ssize_t start, Py_ssize_t count,
    const double* origin, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """`gather` for several columns of a row-major array."""
    cdef const Column* column = &layout.columns[index]
    cdef const double* origins = origin + index if origin else NULL
    cdef Py_ssize_t step = column.stride
    cdef Py_ssize_t n_safe = count - (n_columns < HALF and start + count == layout.n_rows)
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t n_vectors
    cdef const char* source
    cdef int j
    while n_safe >= LANES and done < n_safe:
        done = min(done, n_safe - LANES)  # a last vector may overlap the one before
        n_vectors = (n_safe - done) // LANES
        source = column.data + (start + done) * step
        if column.kind == Kind.FLOAT32:
            transpose_columns(source, step, n_vectors, True, n_columns, origins, out + done, out_stride)
        else:
            transpose_columns(source, step, n_vectors, False, n_columns, origins, out + done, out_stride)
        done += n_vectors * LANES
    if done == count:
        return
    for j in range(n_columns):
        gather(layout, index + j, start + done, count - done, origin, out + j * out_stride + done, out)
