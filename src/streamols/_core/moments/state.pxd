# Everything that is kept of a run of rows, and how two runs join.
#
# A serial state also sums the differences of consecutive weighted rows, √w·[x 1], for Durbin-Watson.
# They are centred like any rows, with the differences of √w in the part of the root weights.

from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from streamols._core.arena cimport Arena
from streamols._core.arithmetic cimport dd
from streamols._core.rows.gather cimport gather
from streamols._core.rows.table cimport Table
from streamols._core.moments.sums cimport Sums, add_products, clear_sums, merge_means, merge_sums, open_sums


ctypedef struct Edge:  # one row's values, and then its root weight
    double* hi
    double* lo


ctypedef struct State:
    int64_t n_rows  # of positive weight
    int64_t n_dropped
    double log_weight  # Σ ln w
    Sums values
    bint serial
    Sums steps
    Edge first, last


cdef inline void open_state(State* state, Arena arena, Py_ssize_t width, bint serial) except *:
    state.n_rows = state.n_dropped = 0
    state.log_weight = 0.0
    state.serial = serial
    open_sums(&state.values, arena, width)
    if serial:
        open_sums(&state.steps, arena, width)
        state.first.hi = arena.zeros(4 * state.values.stride)
        state.first.lo = state.first.hi + state.values.stride
        state.last.hi = state.first.hi + 2 * state.values.stride
        state.last.lo = state.first.hi + 3 * state.values.stride


cdef inline void clear_state(State* state) noexcept nogil:
    state.n_rows = state.n_dropped = 0
    state.log_weight = 0.0
    clear_sums(&state.values)
    if state.serial:
        clear_sums(&state.steps)


cdef inline void add_step(Sums* steps, Edge before, Edge after) noexcept nogil:
    """Add the difference s₁·[x₁ 1] - s₀·[x₀ 1] of two rows with root weights s."""
    cdef Py_ssize_t width = steps.width
    cdef dd.Pair root = dd.load(before.hi, before.lo, width)
    cdef dd.Pair rise = dd.subtract(dd.load(after.hi, after.lo, width), root)
    cdef dd.Pair gap
    cdef Sums point
    cdef Py_ssize_t j
    for j in range(steps.stride):
        gap = dd.of(0.0)
        if j < width:
            gap = dd.subtract(dd.load(after.hi, after.lo, j), dd.load(before.hi, before.lo, j))
        dd.store(steps.work, steps.work + steps.stride, j, gap)
    if abs(rise.hi) <= 1e-25 * root.hi:  # equal weights: the difference has no constant part
        add_products(steps, steps, NULL, dd.multiply(root, root))
        return
    # Otherwise it is a point at x₁ + s₀ (x₁ - x₀) / (s₁ - s₀), with root weight s₁ - s₀.
    point.weight = dd.multiply(rise, rise)
    point.origin = steps.work + 2 * steps.stride
    point.offset_hi = steps.work + 3 * steps.stride
    point.offset_lo = steps.work + 4 * steps.stride
    for j in range(steps.stride):
        gap = dd.load(steps.work, steps.work + steps.stride, j)
        point.origin[j] = after.hi[j] if j < width else 0.0
        dd.store(point.offset_hi, point.offset_lo, j, dd.add_product(
            dd.of(after.lo[j] if j < width else 0.0), gap, dd.divide(root, rise)
        ))
    add_products(steps, steps, NULL, merge_means(steps, steps, &point))


cdef inline void copy_edge(Edge target, Edge source, Py_ssize_t width) noexcept nogil:
    if target.hi != source.hi:
        memcpy(target.hi, source.hi, (width + 1) * sizeof(double))
        memcpy(target.lo, source.lo, (width + 1) * sizeof(double))


cdef inline void merge_states(State* out, const State* earlier, const State* later) noexcept nogil:
    """`out` may be `earlier`, or if they are not serial, `later`."""
    merge_sums(&out.values, &earlier.values, &later.values)
    if out.serial:
        merge_sums(&out.steps, &earlier.steps, &later.steps)
        if earlier.n_rows and later.n_rows:
            add_step(&out.steps, earlier.last, later.first)
        copy_edge(out.first, earlier.first if earlier.n_rows else later.first, out.values.width)
        copy_edge(out.last, later.last if later.n_rows else earlier.last, out.values.width)
    out.n_rows = earlier.n_rows + later.n_rows
    out.n_dropped = earlier.n_dropped + later.n_dropped
    out.log_weight = earlier.log_weight + later.log_weight


cdef inline bint add_row(State* out, const State* earlier, const Table* table) noexcept nogil:
    """Set a fresh state to a plain one and one unweighted row. False if a cell is not finite."""
    cdef Sums point = out.values  # a single row is its own mean, and has no cross products
    cdef Py_ssize_t j
    point.weight = dd.of(1.0)
    for j in range(table.width):
        gather(table, j, 0, 1, NULL, point.origin + j, point.offset_hi + j)
        if not isfinite(point.origin[j]):
            return False
    add_products(&out.values, &earlier.values, NULL, merge_means(&out.values, &earlier.values, &point))
    out.n_rows = earlier.n_rows + 1
    out.n_dropped = earlier.n_dropped
    out.log_weight = earlier.log_weight
    return True
