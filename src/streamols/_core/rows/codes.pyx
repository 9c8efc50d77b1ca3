"""Whole columns of level codes, at the speed of memory."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

from streamols._core.threads import cut, fold

ctypedef fused whole:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused small:
    int8_t
    int16_t


cdef enum:
    GUESSING_ROWS = 1021


def in_place(codes):
    """The array itself, if the loops can read it."""
    return np.require(codes, codes.dtype.newbyteorder("="), "CA")


class Recoded:
    def __init__(self, stored, places):
        self.stored, self.places = in_place(stored), places

    def __getitem__(self, rows):
        stored = in_place(self.stored[rows])
        codes = np.empty(len(stored), np.int32)
        look_up(stored, self.places, codes)
        return codes


def look_up(const whole[::1] stored, const int32_t[::1] places, int32_t[::1] codes):
    cdef Py_ssize_t row
    with nogil:
        for row in range(stored.shape[0]):
            codes[row] = places[stored[row]] if <uint64_t>stored[row] < <uint64_t>places.shape[0] else -1


def find_firsts(const whole[::1] codes, int64_t[::1] firsts):
    cdef Py_ssize_t n_unmet = firsts.shape[0]
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            if <uint64_t>codes[row] < <uint64_t>firsts.shape[0] and firsts[codes[row]] < 0:
                firsts[codes[row]] = row
                n_unmet -= 1
                if not n_unmet:
                    break


def first_rows(codes, n_values):
    firsts = np.full(n_values, -1, np.int64)
    find_firsts(in_place(codes), firsts)
    return firsts


def subtract(const whole[::1] values, small[::1] codes, uint64_t origin):
    """Keeps the low bits of the differences, and returns the range of the values."""
    cdef whole least = values[0]
    cdef whole most = values[0]
    cdef Py_ssize_t row
    with nogil:
        for row in range(values.shape[0]):
            least = min(least, values[row])
            most = max(most, values[row])
            codes[row] = <small>(<uint64_t>values[row] - origin)
    return least, most


def widest(a, b):
    return min(a[0], b[0]), max(a[1], b[1])


def narrowed(values, n_threads):
    sample = values[:: max(len(values) // GUESSING_ROWS, 1)]
    least, most = int(sample.min()), int(sample.max())
    for _ in range(2):  # the first pass corrects a wrong guess
        if most - least >= 1 << 15:
            break
        values, origin = in_place(values), least
        codes = np.empty(len(values), np.int8 if most - least < 1 << 7 else np.int16)
        least, most = fold(
            lambda start, stop: subtract(values[start:stop], codes[start:stop], origin % 2**64),
            widest, cut(len(values), 1.0), n_threads,
        )
        if least == origin and most - least <= np.iinfo(codes.dtype).max:
            return codes, np.arange(most - least + 1).astype(values.dtype) + values.dtype.type(least)
    return None
