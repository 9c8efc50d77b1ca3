"""Levels that are probably one, spelled in two ways. The cost follows the levels, not the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import Dictionary
from streamols._data.labels import Labels, as_date, spell
from streamols._data.levels import Codes, key_column
from streamols._data.respelling import Places, code_of
from streamols._data.synonyms import DIGITS

_MAX_PADDING = 40


class _Texts(NamedTuple):
    """Some keys of a dictionary, as spans of its bytes."""

    codes: Places
    starts: Places
    stops: Places
    text: NDArray[np.uint8]

    def are(self, places: Places, character: str) -> NDArray[np.bool_]:
        return np.asarray(self.text.take(places, mode="clip") == ord(character))

    def are_digits(self, places: Places) -> NDArray[np.bool_]:
        return np.asarray(self.text.take(places, mode="clip") - np.uint8(ord("0")) < 10)

    def only(self, chosen: NDArray[np.bool_]) -> _Texts:
        return _Texts(self.codes[chosen], self.starts[chosen], self.stops[chosen], self.text)

    def number(self, dictionary: Dictionary, grow: bool) -> Codes:
        """The bytes between two spans pass for a missing key."""
        offsets = np.column_stack([self.starts, self.stops]).ravel()
        between = np.zeros(len(offsets) - 1, bool)
        between[1::2] = True
        return dictionary.number(offsets, self.text, between, grow)[::2]


def spelled_twice(dictionary: Dictionary) -> list[str]:
    """Two keys that differ only by outer spaces, leading zeros or ".0", or are the same truth value or
    time."""
    words, offsets, text = dictionary.keys()
    if not len(text):
        return []
    codes = np.flatnonzero(np.diff(offsets))
    texts = _Texts(codes, offsets[codes], offsets[codes + 1], text)
    numbers = words[offsets[1:] == offsets[:-1]]
    for pair in chain(
        _truth_values(dictionary), _padded(dictionary, texts, numbers), _times(dictionary, texts)
    ):
        spelled = (text[offsets[c] : offsets[c + 1]].tobytes() or b"%d" % words[c] for c in pair)
        return sorted(own.decode(errors="replace") for own in spelled)
    return []


@lru_cache(maxsize=64)
def labelled_twice(labels: tuple[str, ...]) -> Sequence[str]:
    """The same, of levels that are already spelled."""
    dictionary = Dictionary()
    key_column(Labels(np.arange(len(labels), dtype=np.int32), labels)).number(dictionary, True, 1)
    return spelled_twice(dictionary)


@lru_cache(maxsize=64)
def cased_twice(labels: tuple[str, ...]) -> Sequence[str]:
    """Two that differ only in letter case."""
    seen: dict[str, str] = {}
    for label in labels:
        if (first := seen.setdefault(label.casefold(), label)) != label:
            return first, label
    return ()


def _truth_values(dictionary: Dictionary) -> Iterator[tuple[int, int]]:
    for word, digit in DIGITS.items():
        if min(pair := (code_of(dictionary, word), code_of(dictionary, digit))) >= 0:
            yield pair


def _padded(dictionary: Dictionary, texts: _Texts, numbers: Places) -> Iterator[tuple[int, int]]:
    first, last, lengths = texts.starts, texts.stops - 1, texts.stops - texts.starts
    is_odd = texts.are(first, " ") | texts.are(last, " ") | texts.are(last - 1, ".")
    has_short_number = len(numbers) and len(str(max(numbers.min(), 0))) < lengths[0]
    if not (is_odd.any() or np.ptp(lengths) or has_short_number):
        return  # zeros that pad all keys to one width make no two alike
    texts = texts.only(is_odd | texts.are(first, "0"))
    bare = _trimmed(texts)
    bare = bare.only(bare.stops - bare.starts < texts.stops - texts.starts)
    if not len(bare.codes):
        return
    plain = bare.number(dictionary, False)
    for i in np.flatnonzero(plain >= 0):
        yield int(bare.codes[i]), int(plain[i])
    fresh = bare.number(Dictionary(), True)  # in order, until one recurs
    for i in np.flatnonzero(fresh != np.arange(len(fresh)))[:1]:
        yield int(bare.codes[i]), int(bare.codes[fresh[i]])


def _trimmed(texts: _Texts) -> _Texts:
    """At least one byte stays."""
    starts, stops = texts.starts.copy(), texts.stops.copy()
    for _ in range(_MAX_PADDING):
        is_padding = texts.are(starts, " ") | (texts.are(starts, "0") & texts.are_digits(starts + 1))
        starts += (ahead := is_padding & (stops - starts > 1))
        stops -= (behind := texts.are(stops - 1, " ") & (stops - starts > 1))
        if not (ahead.any() or behind.any()):
            break
    stops -= 2 * ((stops - starts > 2) & texts.are(stops - 2, ".") & texts.are(stops - 1, "0"))
    return texts._replace(starts=starts, stops=stops)


def _times(dictionary: Dictionary, texts: _Texts) -> Iterator[tuple[int, int]]:
    """Only where some are spelled as `spell` does, and others as files do."""
    texts = texts.only(texts.are(texts.starts + 4, "-") & texts.are(texts.starts + 7, "-"))
    lengths, last = texts.stops - texts.starts, texts.stops - 1
    has_tail = texts.are(last, "Z") | ((lengths > 16) & texts.are(last, "0") & texts.are(last - 1, "0"))
    is_foreign = (lengths > 10) & (texts.are(texts.starts + 10, " ") | has_tail)
    if is_foreign.all():
        return
    for code, start, stop in zip(*texts.only(is_foreign)[:3], strict=True):
        moment = as_date(texts.text[start:stop].tobytes().decode(errors="replace"))
        if moment is not None and 0 <= (other := code_of(dictionary, spell(moment))) != code:
            yield int(code), other
