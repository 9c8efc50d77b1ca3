"""The middle of a sandwich: sums over the rows' scores, which are share · residual · v."""

from libc.math cimport floor, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport (
    LANES, prefetch, round_up, staggered, vec, vload, vsplat, vsqrt, vstore,
)
from streamols._core.rows.block cimport fill
from streamols._core.rows.rows cimport Rows
from streamols._core.residuals.coordinates cimport add_outer, add_row, add_squares, mirrored
from streamols._core.residuals.measures cimport gain_at, gain_of, room_left
from streamols._core.residuals.whitened cimport Whitened, address, open_whitened, totals_of, whiten
from streamols._core.kernels.tiles cimport HELD, Columns, Products

import numpy as np


cdef enum:
    WINDOW_ROWS = 128  # moving sums whose products are taken together
    AHEAD = 12  # rows, for prefetching from large tables


ctypedef struct Window:
    Py_ssize_t width, span  # of a score; lags + 1
    double* ring  # the last `span` scores
    double* head  # the first ones
    double* total
    int64_t n_scores
    Py_ssize_t position
    double* sums  # recent values of `total`, column by column
    Py_ssize_t n_sums
    Products meat


def heteroskedastic(Rows data not None, basis, int power, Py_ssize_t start, Py_ssize_t stop):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    open_whitened(&rows, arena, &data.table, basis, basis.columns, start, stop)
    meat = np.zeros((rows.size, rows.size))
    cdef double* out = address(meat)
    cdef double* roots = arena.zeros(rows.block.stride)
    cdef vec intercept = vsplat(basis.intercept)
    cdef vec per_observation = vsplat(1.0 / basis.nobs)
    cdef vec share, root, room
    cdef Py_ssize_t k, row
    with nogil:
        while start < stop and whiten(&rows, start, stop, True):
            for k in range(rows.block.length // LANES):
                row = k * LANES
                share = vload(rows.share + row)
                root = vload(rows.residual + row) * (vsqrt(share) if rows.frequency else share)
                if power:
                    room = room_left(
                        gain_at(&rows, row) * (vload(rows.distance + row) + intercept) * per_observation
                    )
                    root = root / (room if power == 2 else vsqrt(room))
                vstore(roots + row, root)
            add_outer(&rows, roots, out)
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return totals_of(&rows), mirrored(meat)


def clustered(
    Rows data not None, basis, const int[::1] codes, Py_ssize_t n_clusters, Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    open_whitened(&rows, arena, &data.table, basis, basis.columns, start, stop)
    cdef Py_ssize_t width = rows.n_numbers + rows.n_levels + 3
    scores = np.zeros((n_clusters, width))
    cdef double[:, ::1] out = scores
    cdef Py_ssize_t unlabelled = -1
    cdef Py_ssize_t row
    cdef int code
    if codes.shape[0] != data.table.n_rows:
        raise ValueError("each row needs a code")
    with nogil:
        while unlabelled < 0 and start < stop and whiten(&rows, start, stop, True):
            for row in range(rows.block.count):
                code = codes[min(start + row + AHEAD, stop - 1)]
                if 0 <= code < n_clusters:
                    prefetch(&out[code, 0], 1, 3)
                    prefetch(&out[code, width - 1], 1, 3)
                code = codes[start + row]
                if not rows.share[row]:
                    continue
                if not 0 <= code < n_clusters:
                    unlabelled = start + row
                    break
                add_row(&rows, row, rows.share[row] * rows.residual[row], &out[code, 0])
                out[code, width - 1] += 1.0
            start += rows.block.count
    if unlabelled < 0 and start < stop:
        data.raise_fault(True)
    return totals_of(&rows), scores, unlabelled


def add_by_code(const double[:, ::1] scores, const int[::1] codes, double[:, ::1] out):
    cdef Py_ssize_t row, j
    if codes.shape[0] != scores.shape[0] or scores.shape[1] != out.shape[1]:
        raise ValueError("the shapes do not match")
    for row in range(scores.shape[0]):
        if not 0 <= codes[row] < out.shape[0]:
            raise IndexError(f"no row {codes[row]} among {out.shape[0]}")
        for j in range(scores.shape[1]):
            out[codes[row], j] += scores[row, j]


cdef void flush(Window* window) noexcept nogil:
    cdef Py_ssize_t stride = staggered(WINDOW_ROWS)
    cdef Columns columns = Columns(window.sums, NULL, NULL, stride, round_up(window.n_sums, LANES))
    cdef Py_ssize_t j
    for j in range(window.width):
        fill(window.sums + j * stride, window.n_sums, columns.length, 0.0)
    add_squares(&columns, window.width, window.meat)
    window.n_sums = 0


cdef inline void record(Window* window, const double* values, double multiple) noexcept nogil:
    cdef double* out = window.sums + window.n_sums
    cdef Py_ssize_t j
    for j in range(window.width):
        out[j * staggered(WINDOW_ROWS)] = multiple * values[j]
    window.n_sums += 1
    if window.n_sums == WINDOW_ROWS:
        flush(window)


cdef inline void slide(Window* window, const double* score) noexcept nogil:
    """Move the window on by one score, and count its sum."""
    cdef Py_ssize_t stride = round_up(window.width, LANES)
    cdef double* oldest = window.ring + window.position * stride
    cdef vec value, change
    cdef Py_ssize_t k
    for k in range(stride // LANES):
        value = vload(score + k * LANES)
        change = value - vload(oldest + k * LANES)
        vstore(window.total + k * LANES, vload(window.total + k * LANES) + change)
        vstore(oldest + k * LANES, value)
        if window.n_scores < window.span:
            vstore(window.head + window.n_scores * stride + k * LANES, value)
    window.n_scores += 1
    window.position = window.position + 1 if window.position + 1 < window.span else 0
    record(window, window.total, 1.0)


cdef Py_ssize_t slide_over(Window* window, const Whitened* rows, double* scores) noexcept nogil:
    """Take a block's rows, each as often as it counts. Returns one whose count is not whole, or -1."""
    cdef Py_ssize_t stride = round_up(window.width + 1, LANES)
    cdef double count
    cdef Py_ssize_t row, _
    memset(scores, 0, rows.block.count * stride * sizeof(double))
    for row in range(rows.block.count):
        add_row(rows, row, rows.residual[row] * gain_of(rows, row), scores + row * stride)
    for row in range(rows.block.count):
        count = rows.count[row]
        if rows.frequency and count != floor(count):
            return row
        for _ in range(<Py_ssize_t>min(count, <double>window.span)):
            slide(window, scores + row * stride)
        if count > window.span:  # the window holds only this row, and would stay as it is
            record(window, window.total, sqrt(count - window.span))
    return -1


def autocorrelated(Rows data not None, basis, Py_ssize_t lags, Py_ssize_t start, Py_ssize_t stop):
    """Two scores j rows apart share lags + 1 − j windows of lags + 1 rows, which is Bartlett's weight."""
    cdef Arena arena = Arena.__new__(Arena)
    cdef Whitened rows
    cdef Window window
    open_whitened(&rows, arena, &data.table, basis, basis.columns, start, stop)
    cdef Py_ssize_t width = rows.n_numbers + rows.n_levels + 1
    cdef Py_ssize_t stride = round_up(width, LANES)
    cdef double* scores = arena.zeros((rows.block.capacity + 1) * round_up(width + 1, LANES))
    cdef const double* zeros = arena.zeros(stride)
    cdef Py_ssize_t fractional = -1
    cdef Py_ssize_t _
    meat = np.zeros((rows.size, rows.size))
    ring, head = np.zeros((2, lags + 1, stride))
    window = Window(
        width, lags + 1, address(ring), address(head), arena.zeros(stride), 0, 0,
        arena.zeros(rows.size * staggered(WINDOW_ROWS)), 0, Products(address(meat), NULL, rows.size),
    )
    with nogil:
        while start < stop and whiten(&rows, start, stop, True):
            fractional = slide_over(&window, &rows, scores)
            if fractional >= 0:
                fractional += start
                break
            start += rows.block.count
    if fractional < 0 and start < stop:
        data.raise_fault(True)
    cdef Py_ssize_t n_kept = min(window.n_scores, lags)
    first = head[:n_kept, :width].copy()
    last = ring[np.arange(window.position - n_kept, window.position), :width]
    with nogil:
        for _ in range(lags):
            slide(&window, zeros)
        flush(&window)
    return totals_of(&rows), mirrored(meat), first, last, fractional


def square(const double[:, ::1] scores):
    cdef Arena arena = Arena.__new__(Arena)
    cdef Py_ssize_t size = round_up(scores.shape[1], HELD)
    cdef Window window
    cdef Py_ssize_t row
    meat = np.zeros((size, size))
    window.width, window.n_sums = scores.shape[1], 0
    window.sums = arena.zeros(size * staggered(WINDOW_ROWS))
    window.meat = Products(address(meat), NULL, size)
    with nogil:
        for row in range(scores.shape[0]):
            record(&window, &scores[row, 0], 1.0)
        flush(&window)
    return mirrored(meat)
