# Between the state of a single fit and a record.

from libc.stdint cimport int64_t

from streamols._core.arithmetic cimport dd
from streamols._core.batched.lanes cimport (
    HEAD_SIZE, LOG_WEIGHT, MEAN_SIZE, N_DROPPED, N_ROWS, N_SEEN, OFFSET_HI, OFFSET_LO, ORIGIN, SCALE,
    WEIGHT_HI, WEIGHT_LO, triangle,
)
from streamols._core.moments.state cimport State
from streamols._core.moments.sums cimport Sums, cell, entry


cdef inline Py_ssize_t product_at(Py_ssize_t width, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return HEAD_SIZE + MEAN_SIZE * width + 2 * (triangle(max(i, j)) + min(i, j))


cdef inline void write_record(double* record, const State* state, Py_ssize_t n_seen) noexcept nogil:
    cdef const Sums* sums = &state.values
    cdef double* mean = record + HEAD_SIZE
    cdef Py_ssize_t i, j
    record[N_ROWS] = state.n_rows
    record[N_DROPPED] = state.n_dropped
    record[N_SEEN] = n_seen
    record[LOG_WEIGHT] = state.log_weight
    dd.store(record + WEIGHT_HI, record + WEIGHT_LO, 0, sums.weight)
    for i in range(sums.width):
        mean[ORIGIN] = sums.origin[i]
        mean[OFFSET_HI] = sums.offset_hi[i]
        mean[OFFSET_LO] = sums.offset_lo[i]
        mean[SCALE] = sums.scale[i]
        mean += MEAN_SIZE
        for j in range(i + 1):
            dd.store(record, record + 1, product_at(sums.width, i, j), entry(sums, i, j))


cdef inline void read_record(State* state, const double* record) noexcept nogil:
    cdef Sums* sums = &state.values
    cdef const double* mean = record + HEAD_SIZE
    cdef const double* product
    cdef Py_ssize_t i, j
    state.n_rows = <int64_t>record[N_ROWS]
    state.n_dropped = <int64_t>record[N_DROPPED]
    state.log_weight = record[LOG_WEIGHT]
    sums.weight = dd.pair(record[WEIGHT_HI], record[WEIGHT_LO])
    for i in range(sums.width):
        sums.origin[i] = mean[ORIGIN]
        sums.offset_hi[i] = mean[OFFSET_HI]
        sums.offset_lo[i] = mean[OFFSET_LO]
        sums.scale[i] = mean[SCALE]
        mean += MEAN_SIZE
        for j in range(i + 1):
            product = record + product_at(sums.width, i, j)
            dd.store(sums.hi, sums.lo, cell(sums, i, j), dd.pair(product[0], product[1]))
