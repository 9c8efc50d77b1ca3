"""The memory of a block. What is done with it is inline, in block.pxd."""

cimport cython

from streamols._core.arena cimport new_arena, open_indices, open_matrix, open_vector
from streamols._core.arithmetic.simd cimport PADDING, round_up, staggered
from streamols._core.rows.lookahead cimport fetch_start, open_lookahead


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Block:
    pass


cdef Block new_block(
    const Layout* layout, Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t capacity
):
    fetch_start(layout, start, min(capacity, stop - start))
    cdef Block block = Block.__new__(Block)
    cdef Arena arena = new_arena()
    cdef Py_ssize_t n_columns = round_up(width + 1, PADDING)
    block.arena = arena
    block.layout = layout
    block.width = width
    block.capacity = min(capacity, stop - start)
    block.stride = staggered(round_up(block.capacity, UNROLL * PADDING))
    open_matrix(block.hi, arena, n_columns, block.stride)
    open_matrix(block.lo, arena, n_columns, block.stride)
    if layout.n_factors:
        block.codes = new_codes(arena, layout.n_factors, block.stride)
    open_vector(block.probe, arena, block.stride)
    open_vector(block.usable, arena, block.stride)
    open_indices(block.kept, arena, block.stride)
    open_indices(block.missing_cells, arena, width + 1)
    open_vector(block.origin, arena, n_columns)
    open_vector(block.units, arena, n_columns)
    open_vector(block.norms, arena, n_columns)
    open_lookahead(&block.ahead, arena, layout, start, block.capacity if stop - start > 2 * capacity else 0)
    return block
