"""The synonyms among the keys of a dictionary. The cost follows the levels, not the rows."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import Dictionary, from_keys
from streamols._data.synonyms import DIGITS

Places = NDArray[np.integer[Any]]
_CLOCK = re.compile(rb" days?,? \+?\d+:")
_UNIT = re.compile(rb" (day|hour|minute|[a-z]{0,5}second)")
_DAY = len("2024-01-31")


class Spellings:
    """A dictionary's keys, as they are now."""

    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary
        self._words, self._offsets, self._text = dictionary.keys()
        self._starts, self._lengths = self._offsets[:-1], np.diff(self._offsets)
        long = np.flatnonzero(self._lengths >= _DAY)
        self._times: Places = long[self._bytes(long, 7) == ord("-")]
        """The codes of the keys that may be times."""

    @property
    def has_times(self) -> bool:
        """Or durations."""
        return bool(len(self._times) or _UNIT.search(self._text.data))

    def of(self, codes: Places) -> list[str]:
        if not len(self._offsets):
            return list(map(str, self._words[codes].tolist()))
        text, parts = self._text.data, (self._offsets[codes], self._offsets[codes + 1], self._words[codes])
        spans = zip(*(part.tolist() for part in parts), strict=True)
        return [str(text[a:b], "utf-8", "surrogatepass") or str(word) for a, b, word in spans]

    def doubtful(self) -> Places:
        """The codes of the keys that may have a synonym, and of enough others to judge that."""
        has = partial(code_of, self._dictionary)
        has_truth = len(self._offsets) and any(has(word) >= 0 <= has(digit) for word, digit in DIGITS.items())
        if has_truth or _CLOCK.search(self._text.data):
            return np.arange(len(self._words))
        return self._times[:0] if self._are_times_alike() else self._times

    def without(self, codes: Places) -> Dictionary:
        lengths, kept = self._lengths, np.ones(len(self._words), bool)
        kept[codes] = False
        offsets = np.concatenate([[0], lengths[kept].cumsum()])
        text = self._text[kept.repeat(lengths)]
        return from_keys(self._words[kept], offsets if len(text) else offsets[:0], text)

    def _bytes(self, codes: Places, places: Any) -> NDArray[np.uint8]:
        return np.asarray(self._text.take(self._starts[codes] + places, mode="clip"))

    def _are_times_alike(self) -> bool:
        """Whether all are in one layout with one offset, or all as `spell` has them."""
        if len(times := self._times) < 2:
            return True
        lengths = self._lengths[times]
        times, lengths = times[lengths > _DAY], lengths[lengths > _DAY]
        if not len(times):
            return True
        marks, tail = self._bytes(times, _DAY), [self._bytes(times, lengths - k) for k in range(1, 7)]
        has_offset = any(((own == ord("+")) | (own == ord("-")) | (own == ord("Z"))).any() for own in tail)
        if len(times) == len(self._times) and not (np.ptp(lengths) or np.ptp(marks)):
            return not (has_offset and any(map(np.ptp, tail)))
        is_round = (tail[0] == ord("0")) & (tail[1] == ord("0"))
        is_midnight = is_round & (tail[3] == ord("0")) & (tail[4] == ord("0"))
        is_shortest = ((lengths == 16) & ~is_midnight) | ((lengths == 19) & ~is_round)
        is_shortest |= np.isin(lengths, (23, 26, 29)) & ~(is_round & (tail[2] == ord("0")))
        return not has_offset and bool((is_shortest & (marks == ord("T"))).all())


def code_of(dictionary: Dictionary, key: str) -> int:
    """Negative if it has none."""
    text = np.frombuffer(key.encode(), np.uint8)
    return int(dictionary.number(np.array([0, len(text)]), text, None, False)[0])
