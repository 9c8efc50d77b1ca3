# The caller's data as the kernels see it: a pointer and a stride for each column, and a selection.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, EXTENDED, LONG_DOUBLE
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BOOL, TIME, INDICATOR


ctypedef struct Column:
    const char* data
    Py_ssize_t stride
    Kind kind
    int item_size
    bint swapped  # foreign byte order
    bint staged  # swapped or unaligned: the bytes are copied before they are read
    bint wide  # values may need more than a double's 53 bits
    const char* mask  # a non-zero byte marks a missing cell; NULL for none
    Py_ssize_t mask_stride
    double days_per_tick_hi, days_per_tick_lo  # for TIME
    int32_t level  # for INDICATOR: `data` holds codes, read as unsigned; from `n_codes` on they are missing
    uint32_t n_codes
    const int32_t* places  # for INDICATOR: each code's level or -1; NULL if the codes are the levels
    Py_ssize_t multiplier  # for INDICATOR: the dense column that stands in place of 1, or -1


ctypedef struct Layout:
    Py_ssize_t n_rows
    Py_ssize_t width  # dense columns first, then each factor's indicators
    Py_ssize_t n_dense
    Column* columns
    Py_ssize_t weights_index  # after all other columns
    bint weighted
    const char* selected  # a byte a row, zero where the row is excluded; NULL for none
    Py_ssize_t n_factors
    Py_ssize_t* factor_starts  # each factor's first indicator, and then `width`
    Py_ssize_t n_keys
    const int32_t** keys  # the codes of each absorbed factor, which has no columns


cdef inline int32_t code_at(const Column* indicator, Py_ssize_t row) noexcept nogil:
    """A row's level, or -1."""
    cdef const char* cell = indicator.data + row * indicator.stride
    cdef uint64_t code
    if indicator.item_size == 1:
        code = (<const uint8_t*>cell)[0]
    elif indicator.item_size == 2:
        code = (<const uint16_t*>cell)[0]
    elif indicator.item_size == 4:
        code = (<const uint32_t*>cell)[0]
    else:
        code = (<const uint64_t*>cell)[0]
    if code >= indicator.n_codes:
        return -1
    return indicator.places[code] if indicator.places else <int32_t>code


cdef inline Py_ssize_t count_levels(const Layout* layout, Py_ssize_t factor) noexcept nogil:
    return layout.factor_starts[factor + 1] - layout.factor_starts[factor]


cdef inline Py_ssize_t first_missing_factor(const Layout* layout, Py_ssize_t row) noexcept nogil:
    """The first indicator of the first factor in which a row has no level, or -1."""
    cdef Py_ssize_t factor
    for factor in range(layout.n_factors):
        if code_at(&layout.columns[layout.factor_starts[factor]], row) < 0:
            return layout.factor_starts[factor]
    return -1


cdef inline double roundoff_of(const Layout* layout, Py_ssize_t index) noexcept nogil:
    """The relative error with which a column's dtype stores a number; 0 for whole numbers."""
    cdef const Column* column = &layout.columns[index]
    if column.multiplier >= 0:
        column = &layout.columns[column.multiplier]
    if column.kind == Kind.FLOAT32:
        return 2.0 ** -24
    if column.kind == Kind.FLOAT16:
        return 2.0 ** -11
    return 2.0 ** -53 if column.kind <= Kind.LONG_DOUBLE else 0.0
