"""Numbering text that lies in Arrow's string views.

A view is two words. The first holds the length and four bytes of the text. The second holds the other eight
of a short text, padded with zeros; or else the number of a buffer and an offset into it.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np


cdef enum:
    SHORT = 12
    SLOT_BITS = 15
    N_SLOTS = 1 << SLOT_BITS

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL


cdef inline const uint8_t* text_of(uint64_t tail, const uint64_t[::1] addresses) noexcept nogil:
    return <const uint8_t*>addresses[<uint32_t>tail] + (tail >> 32)


cdef inline uint64_t digest(const uint8_t* text, uint32_t length) noexcept nogil:
    """Of a long text. Its last word may overlap the one before."""
    cdef uint64_t word, mixed = 0
    cdef uint32_t start
    for start in range(4, length, 8):
        memcpy(&word, text + min(start, length - 8), 8)
        mixed = (mixed ^ (mixed >> 29) ^ word) * GOLDEN
    return mixed


cdef inline bint are_alike(
    uint64_t tail, uint64_t other, uint32_t length, const uint64_t[::1] addresses
) noexcept nogil:
    return not memcmp(text_of(tail, addresses), text_of(other, addresses), length)


def number_views(
    const uint64_t[:, ::1] views, const uint64_t[::1] addresses, const uint8_t[::1] missing, Py_ssize_t limit
):
    codes_array, firsts_array = np.empty(views.shape[0], np.int32), np.empty(limit, np.int64)
    cdef int32_t[::1] codes = codes_array
    cdef int64_t[::1] firsts = firsts_array
    cdef uint64_t[:, ::1] keys = np.empty((limit, 2), np.uint64)
    cdef int32_t[::1] slots = np.full(N_SLOTS, -1, np.int32)
    cdef bint has_gaps = missing is not None
    cdef Py_ssize_t row, slot, n_values = 0
    cdef uint64_t head, tail, key
    cdef uint32_t length
    cdef int32_t code
    if 2 * limit > N_SLOTS:
        raise ValueError("the limit is more than the table holds")
    with nogil:
        for row in range(views.shape[0]):
            if has_gaps and missing[row]:
                codes[row] = 0
                continue
            head, tail = views[row, 0], views[row, 1]
            length = <uint32_t>head
            key = tail if length <= SHORT else digest(text_of(tail, addresses), length)
            slot = ((head ^ (key * GOLDEN) ^ (key >> 31)) * GOLDEN) >> (64 - SLOT_BITS)
            while True:
                code = slots[slot]
                if code < 0 or (
                    keys[code, 0] == head
                    and keys[code, 1] == key
                    and (length <= SHORT or are_alike(tail, views[firsts[code], 1], length, addresses))
                ):
                    break
                slot = (slot + 1) & (N_SLOTS - 1)
            if code < 0:
                if n_values == limit:
                    with gil:
                        return None
                code = slots[slot] = n_values
                keys[code, 0], keys[code, 1], firsts[code] = head, key, row
                n_values += 1
            codes[row] = code
    return codes_array, firsts_array[:n_values]
