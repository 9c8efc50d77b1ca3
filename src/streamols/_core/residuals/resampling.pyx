"""The normal equations of bootstrap samples: the rows' products, times a matrix of Poisson counts."""

cimport cython
from libc.stdint cimport intptr_t, uint64_t

from streamols._core.arena cimport copy_vector, new_matrix
from streamols._core.arithmetic.mixing cimport random_bits
from streamols._core.arithmetic.simd cimport LANES, round_up, vabs, vec, vload, vstore, vsum, vzero
from streamols._core.kernels.tiles cimport HELD, Operands, fast_strip
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.measures cimport gains_of
from streamols._core.residuals.poisson cimport (
    TABLED_MEAN, Poisson, large_count, set_mean, stream_of, tabled_count,
)
from streamols._core.residuals.whitened cimport Whitened, new_whitened, whiten
from streamols._core.rows.block cimport fill
from streamols._core.rows.lookahead cimport Lookahead, idle_lookahead
from streamols._core.rows.rows cimport Rows


cpdef Py_ssize_t count_entries(Basis basis):
    return basis.n_numbers + basis.n_levels + 2


def count_products(Basis basis not None):
    return round_up(count_entries(basis) * (count_entries(basis) + 1) // 2, HELD)


@cython.final
cdef class Resampler:
    cdef Whitened rows  # its block's arena holds the views below too
    cdef uint64_t seed, first_row, first_sample
    cdef Poisson poisson
    cdef double[:, ::1] counts  # sample × row
    cdef double[:, ::1] entries  # v without its spare slot, and then the residual
    cdef double[:, ::1] products  # those that the tiles hold

    def __cinit__(
        self, Whitened rows, uint64_t seed, uint64_t first_row, uint64_t first_sample, Py_ssize_t n_samples
    ):
        self.rows, self.seed, self.first_row, self.first_sample = rows, seed, first_row, first_sample
        self.counts = new_matrix(rows.block.arena, n_samples, rows.block.stride)
        self.entries = new_matrix(rows.block.arena, count_entries(rows.basis), rows.block.stride)
        self.products = new_matrix(rows.block.arena, HELD, rows.block.stride)
        set_mean(&self.poisson, 1.0)

    cdef void draw_counts(self, Whitened rows) noexcept nogil:
        """A row that does not count keeps older ones, but its entries are zeros."""
        cdef double[:, ::1] counts = self.counts
        cdef uint64_t stream
        cdef uint64_t first = self.first_sample
        cdef double mean
        cdef Py_ssize_t row, sample
        for row in range(rows.block.count):
            mean = rows.count[row]
            if not mean:
                continue
            if mean != self.poisson.mean:
                set_mean(&self.poisson, mean)
            stream = stream_of(self.seed, self.first_row + rows.block.start + row)
            if mean > TABLED_MEAN:
                for sample in range(counts.shape[0]):
                    counts[sample, row] = large_count(mean, random_bits(stream, first + sample))
            else:
                for sample in range(counts.shape[0]):
                    counts[sample, row] = tabled_count(&self.poisson, random_bits(stream, first + sample))

    cdef void set_entries(self, Whitened rows) noexcept nogil:
        cdef Py_ssize_t one = rows.n_numbers
        cdef Py_ssize_t last = self.entries.shape[0] - 1
        cdef Py_ssize_t j, factor, row
        for j in range(one + 1):
            for row from 0 <= row < rows.block.length by LANES:
                vstore(&self.entries[j, row], vload(&rows.z[j, row]))
        for j in range(one + 1, last):
            fill(self.entries[j], 0, rows.block.length, 0.0)
        for factor in range(rows.n_factors):
            for row in range(rows.block.count):
                self.entries[one + rows.slots[factor, row], row] = rows.z[one, row]
        for row from 0 <= row < rows.block.length by LANES:  # over the spare slot
            vstore(&self.entries[last, row], vload(&rows.residual[row]))

    cdef bint multiply(self, Whitened rows, Py_ssize_t i, Py_ssize_t j, Py_ssize_t held) noexcept nogil:
        """False if the product is zero in every row, as that of two levels of a factor is."""
        cdef const double[::1] first = self.entries[i]
        cdef const double[::1] second = self.entries[j]
        cdef double[::1] out = self.products[held]
        cdef vec sizes = vzero()
        cdef vec product
        cdef Py_ssize_t row
        for row from 0 <= row < rows.block.length by LANES:
            product = gains_of(rows, vload(&rows.share[row])) * vload(&first[row]) * vload(&second[row])
            vstore(&out[row], product)
            sizes = sizes + vabs(product)
        return vsum(sizes) != 0.0

    cdef void add_products(self, Whitened rows, double[:, ::1] out) noexcept nogil:
        cdef intptr_t nowhere
        cdef Lookahead idle = idle_lookahead(&nowhere)
        cdef Operands counts = Operands(&self.counts[0, 0], NULL, NULL, rows.block.stride, rows.block.length)
        cdef Py_ssize_t last = self.entries.shape[0] - 1
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t j = 0
        cdef Py_ssize_t first, held
        cdef bint is_needed
        for first from 0 <= first < out.shape[1] by HELD:
            is_needed = False
            for held in range(HELD):
                is_needed |= self.multiply(rows, min(i, last), j, held)
                j += 1
                if j > i:
                    i, j = i + 1, 0
            if is_needed:
                fast_strip(
                    &self.products[0, 0], &counts, 0, out.shape[0], &out[0, first], out.shape[1], &idle
                )


def add_samples(
    Rows data not None, Basis basis not None, uint64_t seed, uint64_t first_row, double[:, ::1] sums not None,
    Py_ssize_t first_sample, Py_ssize_t stop_sample,
):
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stop = data.layout.n_rows
    if not 0 <= first_sample < stop_sample <= sums.shape[0] or sums.shape[1] != count_products(basis):
        raise ValueError("the sums need a place for each sample and product")
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef Resampler job = Resampler(rows, seed, first_row, first_sample, stop_sample - first_sample)
    with nogil:
        while start < stop and whiten(rows, start, stop, True):
            job.draw_counts(rows)
            job.set_entries(rows)
            job.add_products(rows, sums[first_sample:stop_sample])
            start += rows.block.count
    if start < stop:
        data.raise_fault(True)
    return copy_vector(rows.totals)
