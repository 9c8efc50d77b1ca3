"""Spellings of one level: a time or a duration as each format writes it, and a truth value as a word or a
digit.

A level keeps the spelling in which it first came.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np

from streamols._data.labels import as_date, spell

DIGITS = {"False": "0", "True": "1"}
_DURATION = re.compile(r"(-?\d{1,5}) days?,? \+?(\d\d?):(\d\d):(\d\d)(?:\.(\d{1,9}))?", re.ASCII)


def identity(level: str) -> str:
    """The same for all spellings of a level. A month is not its first day."""
    if " day" in level:
        return _as_duration(level)
    return _as_time(level) if level[7:8] == "-" and level[10:] else DIGITS.get(level, level)


@lru_cache(maxsize=1 << 16)
def _as_time(text: str) -> str:
    moment = as_date(text)
    return text if moment is None or text[-1] == " " else spell(moment)


@lru_cache(maxsize=1 << 16)
def _as_duration(text: str) -> str:
    """Of text such as 1 days 12:30:00, as pandas and Python write it."""
    if not (match := _DURATION.fullmatch(text)):
        return text
    days, hours, minutes, seconds = map(int, match.groups()[:4])
    seconds += 60 * (minutes + 60 * (hours + 24 * days))
    return spell(np.timedelta64(seconds * 10**9 + int((match[5] or "").ljust(9, "0")), "ns"))


def identities(levels: Sequence[str]) -> list[str]:
    """Of all the levels of a factor. Among other words, True is a word too."""
    found = list(map(identity, levels))
    if DIGITS.keys().isdisjoint(levels) or all(own.lstrip("-").isdecimal() for own in found):
        return found
    return [level if level in DIGITS else own for level, own in zip(levels, found, strict=True)]


def synonyms(levels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each of the levels that is known only by another spelling, that spelling."""
    if not (new := set(levels).difference(known)):
        return {}
    every = [*known, *sorted(new)]
    if (found := identities(every)) == every:
        return {}
    firsts: dict[str, str] = {}
    pairs = [(level, firsts.setdefault(own, level)) for level, own in zip(every, found, strict=True)]
    return {level: first for level, first in pairs[len(known) :] if level != first}


def require_clear(subject: str, levels: Collection[str]) -> None:
    """Of levels from which the synonyms are gone."""
    for word, digit in DIGITS.items():
        if word in levels and digit in levels:
            raise ValueError(
                f"{subject} has both {digit!r} and {word!r} among other levels, so they could be one level "
                "or two: spell them alike in every row, or rename one"
            )


def code_for_label(subject: str, code: str) -> ValueError:
    return ValueError(
        f"{subject} has the code {code} in some rows, and a file's label for that code in others: give all "
        "rows the labels or all the codes. A predictor or an absorbed factor that is named in numeric, and "
        "not in categorical, is read as its codes from the first file on"
    )


def kept_apart(subject: str) -> ValueError:
    return ValueError(
        f"{subject} has one level in two spellings, which an older fit has kept apart: fit its rows again"
    )
