# Summing groups one after another by the exact route of a single fit, from rows in sorted order.

from streamols._core.arena cimport Arena
from streamols._core.batched.record cimport write_record
from streamols._core.rows.block cimport Block, open_block, pack, remove_holes, screen
from streamols._core.rows.excerpt cimport fill_excerpt, open_excerpt
from streamols._core.rows.table cimport Table
from streamols._core.moments.exact cimport Frame, sum_block
from streamols._core.moments.state cimport State, clear_state, merge_states, open_state


cdef enum:
    # Copying the rows of many groups at once lets them share the cache lines of a column.
    EXCERPT_CELLS = 1 << 21


ctypedef struct SortedSums:
    const Table* table
    const Py_ssize_t* order
    Py_ssize_t stop  # of the places in `order` that will be asked for
    Py_ssize_t first_copied, stop_copied
    Table excerpt
    Block block
    Frame frame
    State total, latest


cdef inline int open_sorted_sums(
    SortedSums* sums, Arena arena, const Table* table, const Py_ssize_t* order, Py_ssize_t start,
    Py_ssize_t stop,
) except -1:
    cdef Py_ssize_t capacity = min(max(EXCERPT_CELLS // table.width, 256), max(stop - start, 1))
    sums.table = table
    sums.order = order
    sums.stop = stop
    sums.first_copied = sums.stop_copied = start
    open_excerpt(&sums.excerpt, arena, table, capacity)
    open_block(&sums.block, arena, &sums.excerpt, table.width, 0, min(capacity, 1024))
    open_state(&sums.total, arena, table.width, False)
    open_state(&sums.latest, arena, table.width, False)
    sums.frame.origin = arena.zeros(2 * sums.total.values.stride)
    sums.frame.units = sums.frame.origin + sums.total.values.stride
    return 0


cdef inline Py_ssize_t add_next_block(
    SortedSums* sums, Py_ssize_t start, Py_ssize_t stop, bint allow_missing
) noexcept nogil:
    """Add the rows from place `start` on to the total. Returns how many, or -1 for a bad cell."""
    cdef Py_ssize_t count
    if start >= sums.stop_copied:
        sums.first_copied = start
        sums.stop_copied = min(start + sums.excerpt.n_rows, sums.stop)
        fill_excerpt(&sums.excerpt, sums.table, sums.order + start, sums.stop_copied - start)
    pack(&sums.block, start - sums.first_copied, min(stop, sums.stop_copied) - sums.first_copied, NULL)
    count = sums.block.count
    if screen(&sums.block, allow_missing) >= 0:
        return -1
    remove_holes(&sums.block)
    if sums.total.n_rows or sums.total.n_dropped:
        clear_state(&sums.latest)
        sum_block(&sums.latest, &sums.block, sums.frame)
        merge_states(&sums.total, &sums.total, &sums.latest)
    else:
        sum_block(&sums.total, &sums.block, sums.frame)
    return count


cdef inline void finish_group(SortedSums* sums, double* record, Py_ssize_t n_seen) noexcept nogil:
    write_record(record, &sums.total, n_seen)
    clear_state(&sums.total)
