"""Numbering keys in the order in which they first come. A key is a whole number or a text.

Text that spells a whole number as Python would is that number, so that a file's ids are a frame's.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from streamols._core.arithmetic.simd cimport fetch_beyond, prefetch

import numpy as np

from streamols._core.threads import cut, fold

ctypedef fused whole:
    int32_t
    int64_t


cpdef enum:
    MISSING = -1
    UNKNOWN = -2


cdef enum:
    WORD = 8  # bytes; a text up to this long is its own word, and a longer one has a hash
    MAX_DIGITS = 19
    STRETCH = 64  # keys whose slots are fetched together
    HEAD = 1 << 14  # rows that show whether most keys are known
    ALL_NEW_FROM = 1 << 16  # rows
    FEW_NEW = HEAD // 16
    WINDOW_PER_KEY = 4
    LEAST_WINDOW = 1 << 12
    LEAST_SLOTS = 64
    CACHED_SLOTS = 1 << 14  # a smaller table is kept sparse, since there a collision costs more than a miss
    MAX_KEYS = (1 << 31) - 2 * STRETCH


ctypedef struct Key:
    int64_t word
    int32_t length  # of a text; 0 for a whole number
    int32_t number  # in a slot, from 1; 0 if it is free


cdef inline uint64_t scramble(uint64_t word) noexcept nogil:
    word = (word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL
    return (word ^ (word >> 29)) * 0xD6E8FEB86659FD93ULL


cdef inline bint spells_number(const uint8_t* text, Py_ssize_t length, int64_t* number) noexcept nogil:
    cdef bint negative = text[0] == c"-"
    cdef uint64_t size = 0
    cdef Py_ssize_t k
    if not 0 < length - negative <= MAX_DIGITS or (text[negative] == c"0" and length > 1):
        return False
    for k in range(negative, length):
        if <uint8_t>(text[k] - 48) > 9:
            return False
        size = 10 * size + (text[k] - 48)
    number[0] = <int64_t>(0 - size if negative else size)
    return size <= <uint64_t>INT64_MAX + negative


cdef inline Key key_of(const uint8_t* text, Py_ssize_t length, Py_ssize_t readable) noexcept nogil:
    cdef Key key = Key(0, 0, 0)
    cdef uint64_t word = 0
    cdef uint64_t part
    cdef Py_ssize_t k
    if text[0] <= c"9" and spells_number(text, length, &key.word):
        return key
    if length > WORD:
        for k in range((length + WORD - 1) // WORD):
            memcpy(&part, text + min(k * WORD, length - WORD), WORD)
            word = scramble(word ^ part)
    elif readable >= WORD:
        memcpy(&word, text, WORD)
        word &= ~0ULL >> 8 * (WORD - length)
    else:
        memcpy(&word, text, length)
    return Key(<int64_t>word, <int32_t>length, 0)


@cython.final
cdef class Column:
    """Whole numbers; or with `text`, its offsets."""

    cdef const int32_t[::1] narrow
    cdef const int64_t[::1] wide
    cdef const uint8_t[::1] text, missing
    cdef bint is_wide, is_text, has_gaps
    cdef Py_ssize_t n_rows
    cdef int32_t[::1] codes
    cdef object array

    def __cinit__(self, values, text, missing):
        self.is_wide = not np.can_cast(values.dtype, np.int32)
        values = np.require(values, np.int64 if self.is_wide else np.int32, "CA")
        if self.is_wide:
            self.wide = values
        else:
            self.narrow = values
        self.is_text = text is not None
        self.n_rows = len(values) - self.is_text
        if self.is_text:
            self.text = text
            if values[0] < 0 or values[self.n_rows] > len(text):
                raise ValueError("the offsets lie outside the text")
        self.has_gaps = missing is not None
        if self.has_gaps:
            self.missing = np.ascontiguousarray(np.broadcast_to(missing, self.n_rows)).view(np.uint8)
        self.codes = self.array = np.empty(self.n_rows, np.int32)

    cdef inline int64_t value(self, Py_ssize_t row) noexcept nogil:
        return self.wide[row] if self.is_wide else self.narrow[row]

    cdef inline Key key(self, Py_ssize_t row) noexcept nogil:
        """With a negative length if it is missing, as empty text is."""
        cdef int64_t start = self.value(row)
        if self.has_gaps and self.missing[row]:
            return Key(0, MISSING, 0)
        if not self.is_text:
            return Key(start, 0, 0)
        if not 0 <= start < self.value(row + 1) <= self.text.shape[0]:
            return Key(0, MISSING, 0)
        return key_of(&self.text[start], self.value(row + 1) - start, self.text.shape[0] - start)


cdef void widen_range(const whole[::1] values, Column column, Py_ssize_t start, Py_ssize_t stop,
                      int64_t* ends) noexcept nogil:
    cdef int64_t least = ends[0]
    cdef int64_t most = ends[1]
    cdef Py_ssize_t row
    if column.has_gaps:
        for row in range(start, stop):
            if not column.missing[row]:
                least, most = min(least, values[row]), max(most, values[row])
    else:
        for row in range(start, stop):
            least, most = min(least, values[row]), max(most, values[row])
    ends[0], ends[1] = least, most


cdef bint look_in_window(
    Dictionary self, const whole[::1] values, Column column, Py_ssize_t start, Py_ssize_t stop, bint grow
) noexcept nogil:
    """Is every key known? To grow, the window and the list of keys must have room."""
    cdef int32_t[::1] window = self.window
    cdef int32_t[::1] codes = column.codes
    cdef uint64_t least = self.least
    cdef bint has_gaps = column.has_gaps
    cdef bint all_known = True
    cdef uint64_t at
    cdef int32_t number
    cdef Py_ssize_t row
    for row in range(start, stop):
        fetch_beyond(&values[row])
        if has_gaps and column.missing[row]:
            codes[row] = MISSING
            continue
        at = <uint64_t><int64_t>values[row] - least
        number = window[at] if at < <uint64_t>window.shape[0] else 0
        if number == 0:
            if grow:
                self.words[self.count] = values[row]
                self.count += 1
                number = window[at] = <int32_t>self.count
            else:
                all_known, number = False, UNKNOWN + 1
        codes[row] = number - 1
    return all_known


cdef enlarged(array, Py_ssize_t n_used, Py_ssize_t size):
    larger = np.empty(size, array.dtype)
    larger[:n_used] = array[:n_used]
    return larger


@cython.final
cdef class Dictionary:
    """Whole numbers that lie close together are looked up in a window, and all else in a hash table."""

    cdef Py_ssize_t count
    cdef int64_t[::1] words
    cdef int64_t[::1] offsets  # of each key in `text`; empty until there is text
    cdef uint8_t[::1] text
    cdef bint is_hashed
    cdef int32_t[::1] window  # each whole number's code + 1, from `least` on
    cdef int64_t least
    cdef int64_t[2] ends  # the least and the greatest key
    cdef int64_t[::1] slots  # a `Key` in each two
    cdef int shift  # that leaves the bits of a slot's place

    def __cinit__(self):
        self.words = self.offsets = self.slots = np.empty(0, np.int64)
        self.text = np.empty(0, np.uint8)
        self.window = np.empty(0, np.int32)
        self.ends[0], self.ends[1] = INT64_MAX, INT64_MIN

    def __len__(self):
        return self.count

    def __reduce__(self):
        return from_keys, self.keys()

    def keys(self):
        words = np.asarray(self.words[:self.count])
        if not self.offsets.shape[0] or not self.offsets[self.count]:
            return words, np.empty(0, np.int64), np.empty(0, np.uint8)
        offsets = np.asarray(self.offsets[:self.count + 1])
        return np.where(np.diff(offsets), 0, words), offsets, np.asarray(self.text[:offsets[self.count]])

    def number(self, values, text=None, missing=None, bint grow=True, n_threads=None):
        cdef Column column = Column(values, text, missing)
        cdef Py_ssize_t start = min(<Py_ssize_t>HEAD, column.n_rows) if grow else 0
        cdef Py_ssize_t n_before = self.count
        if column.is_text and not self.is_hashed and not grow:  # a look-up must change nothing
            return from_keys(*self.keys(), True).number(values, text, missing, False, n_threads)
        if grow:
            self.add(column, 0, start)
        if self.count - n_before <= FEW_NEW:
            bounds = cut(column.n_rows - start, 12 if self.is_hashed else 3)
            if fold(lambda a, b: self.find(column, start + a, start + b), min, bounds, n_threads) or not grow:
                return column.array
            start += (column.array[start:] == UNKNOWN).argmax()
        self.add(column, start, column.n_rows)
        return column.array

    def number_keys(self, words, offsets, text):
        if not len(offsets):
            return self.number(words)
        is_text = np.diff(offsets) != 0
        if len(is_text) != len(words):
            raise ValueError("each key needs an offset")
        cdef Column texts = Column(offsets, text, None)
        cdef Column numbers = Column(words, None, None)
        cdef Py_ssize_t start = 0
        for stop in [*(np.flatnonzero(np.diff(is_text)) + 1).tolist(), len(words)] if len(words) else []:
            self.add(texts if is_text[start] else numbers, start, stop)
            start = stop
        return np.where(is_text, texts.array, numbers.array)

    cdef bint find(self, Column column, Py_ssize_t start, Py_ssize_t stop):
        cdef bint all_known = True
        with nogil:
            if not self.is_hashed:
                all_known = self.in_window(column, start, stop, False)
            while self.is_hashed and start < stop:
                all_known &= self.in_table(column, start, min(start + STRETCH, stop), False)
                start += STRETCH
        return all_known

    cdef int add(self, Column column, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t first = start
        cdef Py_ssize_t n_before = self.count
        cdef Py_ssize_t room, n_more
        if start == stop:
            return 0
        if not (self.is_hashed or column.is_text) and self.open_window(column, start, stop):
            with nogil:
                self.in_window(column, start, stop, True)
            return 0
        if column.is_text:
            self.open_text(max(column.value(stop) - column.value(start), 0))
        while start < stop:
            # Where nearly every row has brought a new key, so will the rest.
            is_all_new = start - first >= ALL_NEW_FROM and 16 * (self.count - n_before) > 15 * (start - first)
            n_more = stop - start if is_all_new else min(stop - start, 3 * self.count)
            room = self.open_table(self.count + STRETCH, self.count + n_more)
            with nogil:
                while start < stop and self.count + STRETCH <= room:
                    self.in_table(column, start, min(start + STRETCH, stop), True)
                    start += STRETCH
        return 0

    cdef inline bint in_window(
        self, Column column, Py_ssize_t start, Py_ssize_t stop, bint grow
    ) noexcept nogil:
        if column.is_wide:
            return look_in_window(self, column.wide, column, start, stop, grow)
        return look_in_window(self, column.narrow, column, start, stop, grow)

    cdef inline Key* home(self, Key key) noexcept nogil:
        return <Key*>&self.slots[2 * (scramble(key.word) >> self.shift)]

    cdef inline Key* after(self, Key* slot) noexcept nogil:
        cdef Key* first = <Key*>&self.slots[0]
        return first + ((slot - first + 1) & (self.slots.shape[0] // 2 - 1))

    cdef inline bint holds(self, const Key* slot, Key key, Column column, Py_ssize_t row) noexcept nogil:
        return slot.word == key.word and slot.length == key.length and (key.length <= WORD or not memcmp(
            &self.text[self.offsets[slot.number - 1]], &column.text[column.value(row)], key.length
        ))

    cdef bint in_table(self, Column column, Py_ssize_t start, Py_ssize_t stop, bint grow) noexcept nogil:
        cdef Key[STRETCH] keys
        cdef Key* slots[STRETCH]
        cdef Key* slot
        cdef bint all_known = True
        cdef Py_ssize_t k
        for k in range(stop - start):
            keys[k] = column.key(start + k)
            slots[k] = self.home(keys[k])
            prefetch(slots[k], 0, 3)
        for k in range(stop - start):
            slot = slots[k]
            while slot.number and not self.holds(slot, keys[k], column, start + k):
                slot = self.after(slot)
            if slot.number:
                column.codes[start + k] = slot.number - 1
            elif keys[k].length < 0:
                column.codes[start + k] = MISSING
            elif grow:
                column.codes[start + k] = <int32_t>self.count
                self.append(keys[k], column, start + k)
                slot[0] = Key(keys[k].word, keys[k].length, <int32_t>self.count)
            else:
                all_known, column.codes[start + k] = False, UNKNOWN
        return all_known

    cdef inline void append(self, Key key, Column column, Py_ssize_t row) noexcept nogil:
        self.words[self.count] = key.word
        if key.length:
            memcpy(&self.text[self.offsets[self.count]], &column.text[column.value(row)], key.length)
        if self.offsets.shape[0]:
            self.offsets[self.count + 1] = self.offsets[self.count] + key.length
        self.count += 1

    cdef int reserve(self, Py_ssize_t n_keys) except -1:
        if n_keys > MAX_KEYS:
            raise ValueError(f"a column may have at most {MAX_KEYS // 10 ** 9} billion distinct values")
        if n_keys > self.words.shape[0]:
            self.words = enlarged(np.asarray(self.words), self.count, max(n_keys, 3 * self.count // 2))
        if 0 < self.offsets.shape[0] <= self.words.shape[0]:
            self.offsets = enlarged(np.asarray(self.offsets), self.count + 1, self.words.shape[0] + 1)
        return 0

    cdef int open_text(self, Py_ssize_t n_bytes) except -1:
        if not self.offsets.shape[0]:
            self.offsets = np.zeros(self.words.shape[0] + 1, np.int64)
        cdef Py_ssize_t n_used = self.offsets[self.count]
        if n_used + n_bytes > self.text.shape[0]:
            self.text = enlarged(np.asarray(self.text), n_used, 2 * n_used + n_bytes)
        return 0

    cdef bint open_window(self, Column column, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Make room for these rows' keys. False if they lie too far apart."""
        cdef Py_ssize_t k
        with nogil:
            if column.is_wide:
                widen_range(column.wide, column, start, stop, self.ends)
            else:
                widen_range(column.narrow, column, start, stop, self.ends)
        least, most, first = self.ends[0], self.ends[1], self.least
        if most - least > LEAST_WINDOW + WINDOW_PER_KEY * (self.count + column.n_rows):
            return False
        self.reserve(max(min(self.count + stop - start, most - least + 1), 0))
        if least <= most and not first <= least <= most < first + self.window.shape[0]:
            spare = (most - least) // 4 if self.count > HEAD else 0
            self.least = max(least - spare, INT64_MIN)
            self.window = np.zeros(min(most + spare, INT64_MAX) - <object>self.least + 1, np.int32)
            for k in range(self.count):
                self.window[self.words[k] - self.least] = <int32_t>k + 1
        return True

    cdef Py_ssize_t open_table(self, Py_ssize_t n_keys, Py_ssize_t n_expected) except -1:
        """Make room for `n_keys` at least, and return for how many."""
        cdef Py_ssize_t n_slots = self.slots.shape[0] // 2
        if n_keys > room_in(n_slots):
            n_slots = LEAST_SLOTS
            while room_in(n_slots) < max(n_keys, n_expected):
                n_slots *= 2
            self.slots = np.zeros(2 * n_slots, np.int64)
            self.shift = 65 - (<object>n_slots).bit_length()
            self.is_hashed = True
            self.window = np.empty(0, np.int32)
            with nogil:
                self.refill()
        self.reserve(room_in(n_slots))
        return room_in(n_slots)

    cdef void refill(self) noexcept nogil:
        cdef Key key
        cdef Key* slot
        cdef Py_ssize_t k
        for k in range(self.count):
            prefetch(self.home(Key(self.words[min(k + STRETCH // 2, self.count - 1)], 0, 0)), 1, 3)
            key = Key(self.words[k], 0, <int32_t>k + 1)
            if self.offsets.shape[0]:
                key.length = <int32_t>(self.offsets[k + 1] - self.offsets[k])
            slot = self.home(key)
            while slot.number:
                slot = self.after(slot)
            slot[0] = key


cdef inline Py_ssize_t room_in(Py_ssize_t n_slots) noexcept:
    return n_slots // (2 if n_slots > CACHED_SLOTS else 8)


def from_keys(words, offsets, text, bint is_hashed=False):
    cdef Dictionary dictionary = Dictionary()
    if is_hashed:
        dictionary.open_table(len(words) + STRETCH, 0)
    if len(offsets) and (np.diff(offsets) < 0).any():
        raise ValueError("the offsets of the keys must not fall")
    dictionary.number_keys(words, offsets, text)
    if dictionary.count != len(words):
        raise ValueError("the keys are not distinct")
    return dictionary
