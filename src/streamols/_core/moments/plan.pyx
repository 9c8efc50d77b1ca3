"""Making, checking, revising and undoing a plan for the fast tile. plan.pxd gives the idea."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport isfinite, sqrt

from streamols._core.arena cimport (
    new_arena, new_index_matrix, new_matrix, new_pair_vector, new_vector, open_indices, open_vector,
)
from streamols._core.arithmetic.simd cimport HI, PADDING, power_of_two, round_up
from streamols._core.kernels.cholesky cimport Cholesky, new_cholesky
from streamols._core.moments.levels cimport heaviest_level
from streamols._core.moments.sums cimport mean_of, product_of, rescale, set_product
from streamols._core.rows.block cimport Block, dense_block, fill, pack, remove_unusable, screen


cdef extern from *:
    # As shares of the squares of the terms that cancel in a column:
    const double COMPENSATED_ROUNDING "1.3e-32"  # u², by which compensation shrinks the square of an error
    const double HARMLESS "1e-19"  # the budget need not cover less, which is double-double's own error
    const double UNSTABLE_PIVOT "1e-13"  # a column with less of its own serves in no other's residual
    const double FLOAT64_RESIDUAL "1e-16"  # a fit in float64 can leave no less
    const double LEAST_WEIGHT "1e-130"  # of a level, so that none of its products underflows
    # A residual may be this many times its least sum of squares, and compensation starts this much early.
    const double SLACK "16.0"
    # Costs, in products of the fast tile for one row:
    const double TERM_COST "1.5"
    const double COMPENSATED_TERM_COST "5.0"
    const double RESTORING_COST "160.0"  # of a term for each column, once
    const double EXACT_PRODUCT_COST "0.8"  # more than the fast tile's, for each pair of columns
    const double EXACT_COLUMN_COST "12.0"


@cython.final
@cython.no_gc
cdef class Plan:
    pass


cdef Plan new_plan(const Layout* sample, bint allow_missing):
    """With no residuals, about the mean of a few rows. None if one of them is an error."""
    cdef Plan plan = Plan.__new__(Plan)
    cdef Arena arena = new_arena()
    cdef Block block = dense_block(sample, 0, sample.n_rows)
    cdef Py_ssize_t width = sample.n_dense
    cdef Py_ssize_t stride = round_up(sample.width + 1, PADDING)
    cdef double total
    cdef Py_ssize_t j, row
    plan.arena = arena
    plan.width = width
    open_vector(plan.origin, arena, stride)
    open_vector(plan.zeros, arena, stride)
    open_vector(plan.ones, arena, stride)
    open_indices(plan.n_terms, arena, width)
    open_vector(plan.offsets, arena, width)
    open_vector(plan.rounded, arena, width)
    open_vector(plan.sizes, arena, width)
    open_indices(plan.offends, arena, width)
    fill(plan.ones, 0, sample.width + 1, 1.0)
    pack(block, 0, sample.n_rows, NULL)
    if screen(block, allow_missing) >= 0:
        return None
    remove_unusable(block)
    if block.count:
        for j in range(width):
            total = 0.0
            for row in range(block.count):
                total += block.hi[j, row] - block.hi[j, 0]
            plan.origin[j] = block.hi[j, 0] + total / block.count  # exact for a constant
    return plan


cdef void measure(Plan plan, Sums sums) noexcept:
    cdef double weight = sums.weight.hi
    cdef double slope, terms, far_terms
    cdef Py_ssize_t j, k, term
    for j in range(plan.width):
        plan.rounded[j] = plan.sizes[j] = max(sums.products[HI, j, j], 0.0) + weight * sums.origin[j] ** 2
        terms = far_terms = 0.0
        for term in range(plan.n_terms[j]):
            k = plan.columns[j, term]
            slope = plan.slopes[j, term]
            terms += slope * slope * plan.sizes[k]
            far_terms += slope * slope * weight * plan.origin[k] ** 2
        if plan.n_terms[j]:
            plan.sizes[j] = terms
            if plan.compensated:
                terms = COMPENSATED_ROUNDING * (terms + far_terms)
            # Rounding in a residual disturbs the data, not the sums, so it counts by its square root.
            plan.rounded[j] += terms / BUDGET


cdef Cholesky load_gram(Sums sums, Py_ssize_t width, bint inverts):
    cdef Cholesky factor = new_cholesky(width, width, False, inverts)
    cdef Py_ssize_t i, j
    for i in range(width):
        for j in range(i + 1):
            factor.lower[HI, i, j] = sums.products[HI, i, j]
    return factor


cdef Cholesky load_test(Plan plan, Sums sums, Py_ssize_t width, double budget):
    """The first `width` columns of G, less diag(F) / budget in the dense ones."""
    cdef Cholesky test = load_gram(sums, width, False)
    cdef Py_ssize_t j
    for j in range(plan.width):
        test.floors[j] = plan.rounded[j] / budget
        test.lower[HI, j, j] -= test.floors[j]
        if plan.sizes[j] == 0.0:  # nothing but zeros was summed
            test.lower[HI, j, j] = 1.0
        elif plan.n_terms[j]:
            test.lower[HI, j, j] += HARMLESS * plan.sizes[j]
    return test


cdef bint meets_budget(Plan plan, Sums sums, double budget) except -1:
    """Is G - diag(F) / budget positive definite? The columns where that fails are marked."""
    cdef Py_ssize_t j
    rescale(sums, plan.ones)
    measure(plan, sums)
    cdef Cholesky test = load_test(plan, sums, plan.width, budget)
    test.factorise()
    for j in range(plan.width):
        plan.offends[j] = test.aliased[j]
    return test.count_aliased() == 0


cdef void leave_out(Cholesky test, Py_ssize_t j) noexcept:
    cdef Py_ssize_t i
    for i in range(test.n_pivots):
        test.lower[HI, max(i, j), min(i, j)] = i == j


cdef bint levels_meet_budget(
    Plan plan, Sums sums, const Layout* layout, double budget, double least_share
) except -1:
    cdef Py_ssize_t factor, heaviest, j
    if not layout.n_factors:
        return True
    cdef Cholesky test = load_test(plan, sums, sums.width, budget)
    for factor in range(layout.n_factors):
        heaviest = heaviest_level(sums, layout, factor)
        for j in range(layout.factor_starts[factor], layout.factor_starts[factor + 1]):
            if j == heaviest or sums.origin[j] < least_share:
                leave_out(test, j)
            elif sums.origin[j] == 0.0 and sums.products[HI, j, j] == 0.0:  # it has no row
                leave_out(test, j)
            elif sums.origin[j] * min(sums.weight.hi, 1.0) < LEAST_WEIGHT:
                return False
            else:
                test.floors[j] = sums.origin[j] * sums.weight.hi / budget
                test.lower[HI, j, j] -= test.floors[j]
    test.factorise()
    return test.count_aliased() == 0


cdef inline dd.Pair other_terms(Plan plan, Py_ssize_t j, const double[:, ::1] row) noexcept:
    """Column j's residual without its last term, for one row of values."""
    cdef dd.Pair total = dd.of(0.0)
    cdef Py_ssize_t term
    for term in range(plan.n_terms[j] - 1):
        total = dd.add_product(total, dd.of(plan.slopes[j, term]), dd.item(row, plan.columns[j, term]))
    return total


cdef void restore_row(Plan plan, double[:, ::1] row) noexcept:
    """From packed values to differences from the origin."""
    cdef dd.Pair value
    cdef Py_ssize_t j
    for j in range(plan.width):
        if plan.n_terms[j]:
            value = dd.add(dd.item(row, j), dd.of(plan.offsets[j]))
            dd.set_item(row, j, dd.subtract(value, other_terms(plan, j, row)))


cdef dd.Pair less_other_terms(Plan plan, Sums sums, Py_ssize_t j, dd.Pair square) noexcept:
    cdef Py_ssize_t term
    for term in range(plan.n_terms[j] - 1):
        square = dd.add_product(
            square, dd.of(-plan.slopes[j, term]), product_of(sums, j, plan.columns[j, term])
        )
    return square


cdef void restore_column(Plan plan, Sums sums, Py_ssize_t j) noexcept:
    """Take the residual's other terms out of column j, and so twice out of its square."""
    cdef dd.Pair square = less_other_terms(plan, sums, j, product_of(sums, j, j))
    cdef dd.Pair slope
    cdef Py_ssize_t i, term, k
    for term in range(plan.n_terms[j] - 1):
        k = plan.columns[j, term]
        slope = dd.of(-plan.slopes[j, term])
        for i in range(sums.width):
            if i != j:
                set_product(sums, i, j, dd.add_product(product_of(sums, i, j), slope, product_of(sums, i, k)))
    set_product(sums, j, j, less_other_terms(plan, sums, j, square))


cdef int restore_sums(Plan plan, Sums sums) except -1:
    cdef double[::1] scale = new_vector(plan.arena, sums.stride)
    cdef dd.Pair mean, offset
    cdef Py_ssize_t j
    rescale(sums, plan.ones)
    for j in range(plan.width):
        dd.set_item(sums.offset, j, mean_of(sums, j))
        if plan.n_terms[j]:
            restore_column(plan, sums, j)
    restore_row(plan, sums.offset)
    for j in range(sums.width):
        scale[j] = power_of_two(sqrt(abs(sums.products[HI, j, j])))
    for j in range(plan.width):
        offset = dd.item(sums.offset, j)
        mean = dd.exact_sum(plan.origin[j], offset.hi)
        sums.origin[j] = mean.hi
        dd.set_item(sums.offset, j, dd.exact_sum(mean.lo, offset.lo))
    rescale(sums, scale)
    return 0


cdef void restore_edge(Plan plan, double[:, ::1] edge) noexcept:
    cdef Py_ssize_t j
    restore_row(plan, edge)
    for j in range(plan.width):
        dd.set_item(edge, j, dd.add(dd.item(edge, j), dd.of(plan.origin[j])))


cdef int restore(Plan plan, Moments moments) except -1:
    """Turn the moments of the packed columns into those of the caller's."""
    restore_sums(plan, moments.values)
    if moments.serial:
        restore_sums(plan, moments.steps)
        restore_edge(plan, moments.first)
        restore_edge(plan, moments.last)
    return 0


cdef double write_residual(Plan plan, Cholesky fit, Py_ssize_t j, double[::1] slopes) noexcept:
    """Express column j less its fit on the packed columns in the caller's. Returns its terms' squares."""
    cdef double least = SLACK * max(fit.pivots[j], FLOAT64_RESIDUAL * plan.rounded[j])
    cdef double squares = 0.0
    cdef double slope
    cdef Py_ssize_t k, term
    fill(slopes, 0, j + 1, 0.0)
    for k in range(j + 1):
        slope = fit.inverse[HI, k, j]
        if k < j and slope * slope * plan.rounded[k] * j <= least:
            continue  # all such terms together explain too little to be worth their cost
        for term in range(plan.n_terms[k]):
            slopes[plan.columns[k, term]] += slope * plan.slopes[k, term]
        if not plan.n_terms[k]:
            slopes[k] += slope
    plan.n_terms[j] = 0
    for k in range(j + 1):
        if slopes[k] != 0.0:
            plan.columns[j, plan.n_terms[j]] = k
            plan.slopes[j, plan.n_terms[j]] = slopes[k]
            plan.n_terms[j] += 1
            squares += slopes[k] ** 2 * plan.sizes[k]
    return squares


cdef void recentre(Plan plan, Sums restored) noexcept:
    """Move the origin to the mean, and give each residual the constant that centres it."""
    cdef dd.Pair at_origin
    cdef Py_ssize_t j, term
    plan.total_terms = 0
    for j in range(plan.width):
        plan.origin[j] = restored.origin[j]
        plan.total_terms += plan.n_terms[j]
        plan.offsets[j] = dd.add(other_terms(plan, j, restored.offset), dd.item(restored.offset, j)).hi
        at_origin = dd.of(plan.offsets[j])
        if plan.compensated:  # the block will be packed without an origin
            for term in range(plan.n_terms[j]):
                at_origin = dd.add_product(
                    at_origin, dd.of(plan.slopes[j, term]), dd.of(plan.origin[plan.columns[j, term]])
                )
        dd.set_item(plan.constants, j, dd.negated(at_origin))


cdef int revise(Plan plan, Sums sums) except -1:
    """Learn from sums of the packed columns that missed the budget. They are spent."""
    cdef Cholesky fit = load_gram(sums, plan.width, True)
    cdef double[::1] slopes = new_vector(plan.arena, plan.width)
    cdef Py_ssize_t j
    if not plan.slopes.shape[0]:
        plan.columns = new_index_matrix(plan.arena, plan.width, plan.width)
        plan.slopes = new_matrix(plan.arena, plan.width, plan.width)
        plan.constants = new_pair_vector(plan.arena, plan.width)
    for j in range(plan.width):
        fit.floors[j] = DBL_MAX if plan.offends[j] else UNSTABLE_PIVOT * plan.sizes[j]
    fit.factorise()
    restore_sums(plan, sums)
    for j in reversed(range(plan.width)):  # each reads the earlier columns' residuals as they were packed
        if plan.offends[j]:
            plan.compensated |= SLACK * write_residual(plan, fit, j, slopes) > fit.pivots[j] * BUDGET * BUDGET
    recentre(plan, sums)
    return 0


cdef bint is_worthwhile(Plan plan, Py_ssize_t n_rows) noexcept:
    """Is the plan quicker than the exact tile?"""
    cdef double width = plan.width
    cdef double per_term = COMPENSATED_TERM_COST if plan.compensated else TERM_COST
    return isfinite(plan.offsets[plan.width - 1]) and (
        plan.total_terms * (per_term + RESTORING_COST * width / n_rows)
        < width * (EXACT_PRODUCT_COST * width + EXACT_COLUMN_COST)
    )
