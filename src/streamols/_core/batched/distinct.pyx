"""Numbering the distinct values of a column of 64-bit words, by hashing."""

from libc.stdint cimport int64_t, uint64_t

from streamols._core.arithmetic.simd cimport prefetch

import numpy as np


cdef enum:
    AHEAD = 16
    CACHED_SLOTS = 1 << 16


ctypedef struct Slot:
    uint64_t word
    int64_t number  # from 1; 0 in a free slot


cdef inline size_t scramble(uint64_t word) noexcept nogil:
    word = (word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL
    word = (word ^ (word >> 29)) * 0xD6E8FEB86659FD93ULL
    return word >> 32


cdef inline Slot* find(Slot* slots, size_t mask, uint64_t word) noexcept nogil:
    cdef size_t at = scramble(word) & mask
    while slots[at].word != word and slots[at].number:
        at = (at + 1) & mask
    return &slots[at]


def number_words(const uint64_t[:] words):
    cdef Py_ssize_t n_rows = words.shape[0]
    codes, firsts = np.empty(n_rows, dtype=np.int32), np.empty(n_rows, dtype=np.intp)
    cdef int[::1] code_of = codes
    cdef Py_ssize_t[::1] first_of = firsts
    cdef uint64_t[::1] memory
    cdef Slot* slots
    cdef Slot* slot
    cdef Py_ssize_t n_slots = 64
    cdef Py_ssize_t row = 0
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t k, room
    if n_rows >= 1 << 31:
        raise ValueError("too many keys at once")
    while row < n_rows:
        n_slots *= 4
        # A small hash table is kept sparse, since a collision costs more there than a miss of the cache.
        room = n_slots // (2 if n_slots > CACHED_SLOTS else 4)
        memory = np.zeros(2 * n_slots, dtype=np.uint64)
        slots = <Slot*>&memory[0]
        with nogil:
            for k in range(count):
                find(slots, n_slots - 1, words[first_of[k]])[0] = Slot(words[first_of[k]], k + 1)
            while row < n_rows and count < room:
                prefetch(&slots[scramble(words[min(row + AHEAD, n_rows - 1)]) & (n_slots - 1)], 0, 3)
                slot = find(slots, n_slots - 1, words[row])
                if not slot.number:
                    first_of[count] = row
                    count += 1
                    slot[0] = Slot(words[row], count)
                code_of[row] = <int>slot.number - 1
                row += 1
    return codes, firsts[:count]
