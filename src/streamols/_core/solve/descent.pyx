"""Least squares under the elastic net's penalty. The method and the contract are in descent.pxd."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign

from streamols._core.arena cimport new_arena, open_pair_vector, open_vector
from streamols._core.arithmetic cimport vdd
from streamols._core.arithmetic.simd cimport (
    HI, LANES, LO, PADDING, round_up, vec, vload, vmuladd, vsplat, vstore, vsum, vzero,
)
from streamols._core.kernels.rank cimport add_noise, is_aliased
from streamols._core.solve.active_set cimport new_active_set


cdef extern from *:
    # Below these pivots, the pull and then the factor too are worked out in double-double.
    const double PULL_IS_EXACT_BELOW "1e-3"
    const double FACTOR_IS_EXACT_BELOW "1e-8"
    # Shares of the terms that cancel in a pull.
    const double FLOAT64_TOLERANCE "0x1p-50"
    const double LEAST_TOLERANCE "0x1p-96"
    const double TIE "1e-12"  # the share by which equal penalties may differ
    const double LEAST_GAIN "1e-3"  # of a step, in imbalance; with less, rounding is in the way


cdef enum:
    ROWS_AT_ONCE = 4
    FEW_COLUMNS = 128  # their Gram matrix stays in cache
    # A new ridge would need a new factor. The old one still gives steps that descend, only shorter ones.
    MOST_STALENESS = 16
    STALE_STEPS_EXPECTED = 3
    COLUMNS_PER_STALE_STEP = 64  # a new factor costs as much as a step for every so many
    MAX_ROUNDS_PER_COLUMN = 100
    WORK_PER_TURN = 1 << 27  # between looks for Ctrl-C


cdef Descent new_descent(
    const double[:, :, ::1] gram, const double[:, ::1] right, const double[::1] sizes,
    const double[::1] noise, bint positive,
):
    cdef Descent descent = Descent.__new__(Descent)
    cdef Arena arena = new_arena()
    cdef Py_ssize_t width = noise.shape[0]
    cdef Py_ssize_t stride = round_up(width + 1, PADDING)
    descent.arena, descent.width, descent.positive = arena, width, positive
    descent.gram, descent.right, descent.sizes, descent.noise = gram, right, sizes, noise
    descent.active = new_active_set(gram, width)
    descent.least_pivot = 1.0
    open_vector(descent.lasso, arena, width)
    open_vector(descent.ridge, arena, width)
    open_vector(descent.signs, arena, width)
    open_vector(descent.refused, arena, width)
    open_pair_vector(descent.slopes, arena, stride)
    open_pair_vector(descent.pull, arena, stride)
    open_pair_vector(descent.imbalance, arena, stride)
    open_pair_vector(descent.step, arena, stride)
    descent.update_pull()
    return descent


cdef inline void subtract_rows(Descent descent, const Py_ssize_t[::1] rows) noexcept nogil:
    """Take up to ROWS_AT_ONCE rows of G, times their slopes, from the pull in float64."""
    cdef double[::1] pull = descent.pull[HI]
    cdef const double* values[ROWS_AT_ONCE]
    cdef vec[ROWS_AT_ONCE] slopes
    cdef vec total
    cdef Py_ssize_t j, k
    for k in range(ROWS_AT_ONCE):
        values[k] = &descent.gram[HI, rows[min(k, rows.shape[0] - 1)], 0]
        slopes[k] = vsplat(-descent.slopes[HI, rows[k]] if k < rows.shape[0] else 0.0)
    for j from 0 <= j < descent.width by LANES:
        total = vload(&pull[j])
        for k in range(ROWS_AT_ONCE):
            total = vmuladd(slopes[k], vload(values[k] + j), total)
        vstore(&pull[j], total)


cdef inline void subtract_listed(Descent descent, Py_ssize_t first) noexcept nogil:
    """Bring the slopes of the listed columns from `first` on into the pull."""
    cdef const Py_ssize_t[::1] rows = descent.active.columns[first:descent.active.n_listed]
    cdef dd.Pair slope
    cdef Py_ssize_t i
    if descent.least_pivot < PULL_IS_EXACT_BELOW:
        for i in range(rows.shape[0]):
            slope = dd.item(descent.slopes, rows[i])
            vdd.add_multiple(descent.pull, dd.negated(slope), descent.gram[:, rows[i]], descent.width)
    else:
        for i from 0 <= i < rows.shape[0] by ROWS_AT_ONCE:
            subtract_rows(descent, rows[i:i + ROWS_AT_ONCE])


@cython.final
cdef class Descent:
    cdef int run(self) except -1 nogil:
        cdef double before, imbalance
        cdef Py_ssize_t work = 0
        cdef Py_ssize_t _
        cdef bint is_smooth = False  # the last move was a whole step, by a factor that is up to date
        cdef bint is_complete = False  # no column asked to join after it
        self.n_stale_steps = STALE_STEPS_EXPECTED
        before = imbalance = self.weigh_imbalance()
        for _ in range(MAX_ROUNDS_PER_COLUMN * (self.width + 1)):
            if imbalance > self.tolerance:
                is_smooth = self.take_newton_step(is_complete)
                self.follow_step()
                before, imbalance = imbalance, self.weigh_imbalance()
            is_complete = not self.admit()
            if not is_complete:
                is_smooth = False
            elif is_smooth and imbalance > max(self.tolerance, LEAST_GAIN * before):
                if self.active.exact:
                    return 0  # only the rounding of double-double is left
                self.expect_pivot(min(self.least_pivot, PULL_IS_EXACT_BELOW) * LEAST_GAIN)
                self.factorise()
            elif imbalance <= self.tolerance and not self.break_ties():
                return 0
            imbalance = self.weigh_imbalance()
            work += self.width * (self.active.size + 1)
            if work > WORK_PER_TURN:
                work = 0
                with gil:
                    PyErr_CheckSignals()
        with gil:
            raise ArithmeticError("the penalized fit did not settle: its columns are too nearly collinear")

    cdef bint expect_pivot(self, double share) noexcept nogil:
        """True if that changes the precision. The active set may then need factorising."""
        cdef bint pull_changes = share < PULL_IS_EXACT_BELOW <= self.least_pivot
        cdef bint factor_changes = share < FACTOR_IS_EXACT_BELOW and not self.active.exact
        self.least_pivot = min(self.least_pivot, share)
        if pull_changes:
            self.update_pull()
        if factor_changes:
            self.active.exact = True
            self.active.restart()
        return pull_changes or factor_changes

    cdef void update_pull(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            dd.set_item(self.pull, j, dd.item(self.right, j))
        subtract_listed(self, 0)

    cdef void follow_step(self) noexcept nogil:
        """`update_pull`. Where few columns are idle only their rows are read, since a step knows the rest."""
        cdef vec total, other
        cdef Py_ssize_t i, j
        if self.least_pivot < PULL_IS_EXACT_BELOW or 2 * self.active.size < max(self.width, FEW_COLUMNS):
            self.update_pull()
            return
        for i in range(self.active.size):
            j = self.active.columns[i]
            self.pull[HI, j] = self.imbalance[HI, i] + self.ridge[j] * self.slopes[HI, j]
            dd.set_item(self.pull, j, dd.exact_sum(self.pull[HI, j], self.signs[j] * self.lasso[j]))
        for j in range(self.width):
            if not self.signs[j]:
                total = other = vzero()
                for i from 0 <= i < self.width by LANES:
                    total = vmuladd(vload(&self.gram[HI, j, i]), vload(&self.slopes[HI, i]), total)
                    total, other = other, total
                dd.set_item(self.pull, j, dd.of(self.right[HI, j] - vsum(total + other)))

    cdef double weigh_imbalance(self) noexcept nogil:
        """By how much each active column misses its optimality condition. Returns the most."""
        cdef double terms = 1.0
        cdef double most = 0.0
        cdef dd.Pair missed
        cdef Py_ssize_t i, j
        for i in range(self.active.size):
            j = self.active.columns[i]
            missed = dd.subtract(dd.item(self.pull, j), dd.of(self.signs[j] * self.lasso[j]))
            missed = dd.add_product(missed, dd.of(-self.ridge[j]), dd.item(self.slopes, j))
            dd.set_item(self.imbalance, i, missed)
            most = max(most, abs(missed.hi))
            terms += abs(self.slopes[HI, j])
        self.tolerance = terms * max(
            FLOAT64_TOLERANCE * min(1.0, self.least_pivot / PULL_IS_EXACT_BELOW), LEAST_TOLERANCE
        )
        return most

    cdef bint can_afford_step(self) noexcept nogil:
        """One more by a stale factor, until they have cost this run as much as a new one."""
        self.n_stale_steps += 1
        return self.n_stale_steps * COLUMNS_PER_STALE_STEP < self.active.size

    cdef bint stays_stale(self) noexcept nogil:
        """Whether the factor is of an earlier ridge, after bringing it up to date if that pays."""
        cdef Py_ssize_t i, j
        for i in range(self.active.size):
            j = self.active.columns[i]
            if self.active.ridge[j] != self.ridge[j]:
                if self.active.ridge[j] < MOST_STALENESS * self.ridge[j] and self.can_afford_step():
                    return True
                self.refactorise()
                self.weigh_imbalance()
                break
        return False

    cdef void refactorise(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            self.active.ridge[j], self.refused[j] = self.ridge[j], 0.0
        self.active.restart()
        if self.factorise():
            self.update_pull()

    cdef void leave(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t j = self.active.columns[position]
        self.signs[j] = 0.0
        dd.set_item(self.slopes, j, dd.of(0.0))
        if position < self.active.size:
            for j in range(self.width):
                self.refused[j] = 0.0
        self.active.remove(position)

    cdef Py_ssize_t advance(self, Py_ssize_t count, dd.Pair* length, bint all_block) noexcept nogil:
        """Move `count` slopes by `length` steps, or until one reaches zero. Returns its position, or -1."""
        cdef Py_ssize_t blocker = -1
        cdef Py_ssize_t i, j
        cdef dd.Pair slope, step
        for i in range(count):
            j = self.active.columns[i]
            slope, step = dd.item(self.slopes, j), dd.item(self.step, i)
            if self.signs[j] * step.hi < 0.0 and (all_block or self.positive or self.lasso[j]):
                if self.signs[j] * slope.hi <= length.hi * abs(step.hi):
                    blocker = i
                    length[0] = dd.negated(dd.divide(slope, step))
        for i in range(count):
            j = self.active.columns[i]
            slope = dd.add_product(dd.item(self.slopes, j), length[0], dd.item(self.step, i))
            dd.set_item(self.slopes, j, slope if self.least_pivot < PULL_IS_EXACT_BELOW else dd.of(slope.hi))
            if not (self.positive or self.lasso[j]):
                self.signs[j] = copysign(1.0, slope.hi)
        return blocker

    cdef bint take_newton_step(self, bint is_thorough) noexcept nogil:
        """True if the step was whole, and the factor up to date. If `is_thorough`, short ones repeat."""
        cdef bint is_whole = True
        cdef bint is_stale = self.stays_stale()
        cdef double most, surplus
        cdef dd.Pair length, left, missed
        cdef Py_ssize_t i, j, blocker
        while True:
            self.active.solve(self.imbalance, self.step)
            length = dd.of(1.0)
            blocker = self.advance(self.active.size, &length, False)
            most, left = 0.0, dd.subtract(dd.of(1.0), length)
            for i in range(self.active.size):
                j = self.active.columns[i]
                surplus = length.hi * (self.active.ridge[j] - self.ridge[j]) * self.step[HI, i]
                if i != blocker:
                    missed = dd.add_product(dd.of(surplus), left, dd.item(self.imbalance, i))
                    dd.set_item(self.imbalance, i - (0 <= blocker < i), missed)
                    most = max(most, abs(missed.hi))
            if blocker >= 0:
                self.leave(blocker)
                is_whole = False
            elif not (is_stale and is_thorough and 2 * most > self.tolerance and self.can_afford_step()):
                return is_whole and not is_stale

    cdef double excess(self, Py_ssize_t j, double* sign) noexcept nogil:
        """Of an idle column's pull over its penalty, in the direction that it would take."""
        sign[0] = 1.0 if self.positive else copysign(1.0, self.pull[HI, j])
        if self.signs[j] or self.refused[j] == sign[0] or self.ridge[j] == INFINITY or not self.sizes[j]:
            return -INFINITY
        return (sign[0] * self.pull[HI, j] - self.lasso[j]) + sign[0] * self.pull[LO, j]

    cdef bint admit(self) noexcept nogil:
        """One sweep of coordinate descent over the idle columns. True if any moved."""
        cdef double sign, excess
        cdef Py_ssize_t j
        for j in range(self.width):
            excess = self.excess(j, &sign)
            if excess > self.tolerance:
                self.signs[j] = sign
                self.slopes[HI, j] = sign * excess / (self.gram[HI, j, j] + self.ridge[j])
                self.active.push(j)
                subtract_listed(self, self.active.n_listed - 1)
        if self.active.n_listed == self.active.size:
            return False
        if not self.active.size:
            self.refactorise()
        elif self.factorise():
            self.update_pull()
        return True

    cdef bint break_ties(self) noexcept nogil:
        """Try the idle columns that could stand in for active ones at no cost. True if anything changed."""
        cdef double sign
        cdef Py_ssize_t j
        for j in range(self.width):
            if self.active.size and self.excess(j, &sign) > -(self.tolerance + TIE * self.lasso[j]):
                self.signs[j] = sign
                self.active.push(j)
                if self.factorise():
                    self.update_pull()
                    return True
        return False

    cdef bint factorise(self) noexcept nogil:
        """Bring the listed columns into the factor. True if that moved a slope, or changed the precision."""
        cdef bint has_changed = False
        cdef dd.Pair pivot
        cdef double share
        cdef Py_ssize_t j
        while self.active.size < self.active.n_listed:
            j = self.active.columns[self.active.size]
            pivot = self.active.next_pivot()
            share = pivot.hi / (self.sizes[j] ** 2 + self.active.ridge[j])
            if share < FACTOR_IS_EXACT_BELOW and not self.active.exact:
                has_changed = self.expect_pivot(0.5 * FACTOR_IS_EXACT_BELOW)
            elif share < FACTOR_IS_EXACT_BELOW and self.is_spanned(pivot.hi):
                has_changed |= self.trade()
            else:
                has_changed |= self.expect_pivot(share)
                if self.slopes[HI, j]:
                    self.active.accept(pivot)
                else:
                    self.leave(self.active.size)
        return has_changed

    cdef bint is_spanned(self, double pivot) noexcept nogil:
        """The rank rule, for the next listed column. It leaves that column's coefficients in `step`."""
        cdef const Py_ssize_t[::1] columns = self.active.columns
        cdef Py_ssize_t size = self.active.size
        cdef double noise = self.noise[columns[size]]
        cdef Py_ssize_t i
        for i in range(size):
            dd.set_item(self.imbalance, i, dd.entry(self.gram, columns[size], columns[i]))
        self.active.solve(self.imbalance, self.step)
        for i in range(size):
            noise = add_noise(noise, self.step[HI, i], self.noise[columns[i]])
        for i in range(size):
            if abs(self.step[HI, i]) <= noise:
                dd.set_item(self.step, i, dd.of(0.0))
        return is_aliased(pivot, noise, 0.0)

    cdef bint trade(self) noexcept nogil:
        """Shift between a spanned column and those that span it, until one leaves. True if a slope moved.

        The fitted values stay, so the penalty decides the direction.
        """
        cdef const Py_ssize_t[::1] columns = self.active.columns
        cdef Py_ssize_t size = self.active.size
        cdef Py_ssize_t spanned = columns[size]
        cdef Py_ssize_t latest = size
        cdef double rise = 0.0
        cdef double total = 0.0
        cdef dd.Pair length = dd.of(INFINITY)
        cdef Py_ssize_t i, blocker
        dd.set_item(self.step, size, dd.of(-1.0))
        for i in range(size + 1):
            if self.step[HI, i]:
                rise += self.lasso[columns[i]] * self.signs[columns[i]] * self.step[HI, i]
                total += self.lasso[columns[i]] * abs(self.step[HI, i])
                latest = i if columns[i] > columns[latest] else latest
        if abs(rise) <= TIE * total:
            rise = self.signs[columns[latest]] * self.step[HI, latest]
        for i in range(size + 1):
            dd.set_item(self.step, i, dd.scaled(dd.item(self.step, i), -copysign(1.0, rise)))
        blocker = self.advance(size + 1, &length, True)
        if blocker == size:
            self.refused[spanned] = self.signs[spanned]
        self.leave(blocker)
        return length.hi > 0.0
