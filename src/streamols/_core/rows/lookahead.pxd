# Prefetching the next block from inside the arithmetic on this one, so that memory never idles.

from libc.stdint cimport intptr_t

from streamols._core.arena cimport Arena
from streamols._core.arithmetic.simd cimport prefetch
from streamols._core.rows.layout cimport Column, Layout


cdef enum:
    LINE = 64
    FRACTION_BITS = 16
    MAX_START_LINES = 256


ctypedef struct Lookahead:
    intptr_t* lines  # the address of each cache line of the next block
    intptr_t* advances  # how far each moves from block to block
    Py_ssize_t n_lines
    Py_ssize_t n_early  # of the first lines, how many are fetched after packing each column
    Py_ssize_t n_columns
    Py_ssize_t cursor  # a fixed-point index into `lines`
    Py_ssize_t pace  # what one step of a loop adds to the cursor


cdef inline Lookahead idle_lookahead(intptr_t* nowhere) noexcept nogil:
    """For tiles on data that is not streamed."""
    nowhere[0] = <intptr_t>nowhere
    return Lookahead(nowhere, NULL, 0, 0, 0, 0, 0)


cdef inline void list_lines(
    Lookahead* ahead, Py_ssize_t room, intptr_t first, intptr_t span, intptr_t stride, Py_ssize_t n_rows
) noexcept nogil:
    """List the lines under `n_rows` rows of `span` bytes, as far as there is room."""
    cdef intptr_t advance = stride * n_rows
    cdef intptr_t offset
    cdef Py_ssize_t row
    if max(stride, -stride) < span + LINE:  # no line lies between rows: take them as one
        first += min(advance, 0)
        span = max(advance, -advance)
        n_rows = 1
    for row in range(n_rows):
        offset = 0
        while offset < span and ahead.n_lines < room:
            ahead.lines[ahead.n_lines] = first + row * stride + offset
            ahead.advances[ahead.n_lines] = advance
            ahead.n_lines += 1
            offset += LINE


cdef inline void open_lookahead(
    Lookahead* ahead, Arena arena, const Layout* layout, Py_ssize_t start, Py_ssize_t block_rows
) except *:
    """Prepare for blocks of `block_rows` rows from `start` on. With 0 rows, nothing is prefetched."""
    cdef Py_ssize_t n_streams = layout.n_dense + layout.n_factors
    cdef Py_ssize_t room = 2 * block_rows * (n_streams * sizeof(double) + LINE) // LINE
    cdef const Column* column
    cdef intptr_t span
    cdef Py_ssize_t index = 0
    cdef Py_ssize_t factor = 0
    ahead.lines = <intptr_t*>arena.zeros(room + 1, sizeof(intptr_t))
    ahead.advances = <intptr_t*>arena.zeros(room + 1, sizeof(intptr_t))
    ahead.lines[0] = <intptr_t>ahead.lines
    ahead.n_columns = layout.n_dense
    ahead.n_lines = ahead.n_early = ahead.cursor = ahead.pace = 0
    while block_rows and index < layout.weights_index + layout.weighted:
        column = &layout.columns[index]
        span = column.item_size
        index += 1
        while index < layout.n_dense and layout.columns[index].data == column.data + span:
            span += layout.columns[index].item_size
            index += 1
        if layout.n_dense <= index <= layout.weights_index:  # a factor's first indicator has its codes
            index = layout.factor_starts[factor] if factor < layout.n_factors else layout.weights_index
            factor += 1
        list_lines(
            ahead, room, <intptr_t>column.data + start * column.stride, span, column.stride, block_rows
        )


cdef inline void fetch_start(const Layout* layout, Py_ssize_t start, Py_ssize_t n_rows) noexcept nogil:
    """The first rows of a row-major array. For a small chunk there is no earlier block to fetch them."""
    cdef const Column* first = layout.columns
    cdef Py_ssize_t k
    for k in range(min(n_rows * first.stride // LINE, <Py_ssize_t>MAX_START_LINES)):
        prefetch(first.data + start * first.stride + k * LINE, 0, 3)


cdef inline void look_past(Lookahead* ahead, Py_ssize_t n_steps) noexcept nogil:
    """Move on by a block, and spread its lines over the next `n_steps` calls of `fetch`.

    Lines that outnumber the steps will be fetched early, during the packing.
    """
    cdef intptr_t* lines = ahead.lines
    cdef const intptr_t* advances = ahead.advances
    cdef Py_ssize_t n_lines = ahead.n_lines
    cdef Py_ssize_t k
    for k in range(n_lines):
        lines[k] += advances[k]
    ahead.cursor = ahead.n_early * ahead.n_columns << FRACTION_BITS
    ahead.pace = ((n_lines << FRACTION_BITS) - ahead.cursor) // max(n_steps, 1)
    ahead.n_early = max(n_lines - n_steps, 0) // ahead.n_columns


cdef inline void fetch_early(const Lookahead* ahead, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """The share of the next block's lines that goes with packing these columns of this one."""
    cdef Py_ssize_t k
    for k in range(first * ahead.n_early, stop * ahead.n_early):
        prefetch(<const void*>(ahead.lines[k] + ahead.advances[k]), 0, 2)


cdef inline void fetch(Lookahead* ahead) noexcept nogil:
    prefetch(<const void*>ahead.lines[ahead.cursor >> FRACTION_BITS], 0, 2)
    ahead.cursor += ahead.pace
