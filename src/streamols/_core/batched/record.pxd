# A record: the moments of one group or window as a row of doubles.
#
# It holds the counts and the weight, then each column's mean and scale, and then the lower triangle of the
# scaled cross products, row by row. A double-double number is two fields, its high part first.

from libc.stdint cimport int64_t

from streamols._core.arithmetic cimport dd
from streamols._core.moments.moments cimport Moments


cdef enum:
    N_ROWS, N_DROPPED
    N_SEEN  # those, and the rows that weigh nothing
    LOG_WEIGHT, WEIGHT, WEIGHT_LO, HEAD_SIZE


cdef enum:  # windows need neither of those counts, and keep these in their place
    DISCOUNTS = N_DROPPED
    SQUARED_DISCOUNTS = N_SEEN


cdef enum:
    ORIGIN, OFFSET, OFFSET_LO, SCALE, MEAN_SIZE


cdef inline Py_ssize_t triangle(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) >> 1


cdef inline Py_ssize_t mean_at(Py_ssize_t column, Py_ssize_t field) noexcept nogil:
    return HEAD_SIZE + MEAN_SIZE * column + field


cdef inline Py_ssize_t product_at(Py_ssize_t width, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """For j ≤ i."""
    return HEAD_SIZE + MEAN_SIZE * width + 2 * (triangle(i) + j)


cdef inline Py_ssize_t record_size(Py_ssize_t width) noexcept nogil:
    return product_at(width, width, 0)


cdef inline dd.Pair read_pair(const double[::1] record, Py_ssize_t field) noexcept nogil:
    return dd.pair(record[field], record[field + 1])


cdef inline void write_pair(double[::1] record, Py_ssize_t field, dd.Pair value) noexcept nogil:
    record[field] = value.hi
    record[field + 1] = value.lo


cdef inline void write_record(double[::1] record, Moments moments, Py_ssize_t n_seen) noexcept nogil:
    cdef Py_ssize_t i, j
    record[N_ROWS] = moments.n_rows
    record[N_DROPPED] = moments.n_dropped
    record[N_SEEN] = n_seen
    record[LOG_WEIGHT] = moments.log_weight
    write_pair(record, WEIGHT, moments.values.weight)
    for i in range(moments.width):
        record[mean_at(i, ORIGIN)] = moments.values.origin[i]
        write_pair(record, mean_at(i, OFFSET), dd.item(moments.values.offset, i))
        record[mean_at(i, SCALE)] = moments.values.scale[i]
        for j in range(i + 1):
            write_pair(record, product_at(moments.width, i, j), dd.entry(moments.values.products, i, j))


cdef inline void read_record(Moments moments, const double[::1] record) noexcept nogil:
    cdef Py_ssize_t i, j
    moments.n_rows = <int64_t>record[N_ROWS]
    moments.n_dropped = <int64_t>record[N_DROPPED]
    moments.n_read = moments.n_rows + moments.n_dropped
    moments.log_weight = record[LOG_WEIGHT]
    moments.values.weight = read_pair(record, WEIGHT)
    for i in range(moments.width):
        moments.values.origin[i] = record[mean_at(i, ORIGIN)]
        dd.set_item(moments.values.offset, i, read_pair(record, mean_at(i, OFFSET)))
        moments.values.scale[i] = record[mean_at(i, SCALE)]
        for j in range(i + 1):
            dd.set_entry(moments.values.products, i, j, read_pair(record, product_at(moments.width, i, j)))
