"""Reads text such as "2*a - b = 1, c = 0" as weights on the coefficients."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from streamols._data.errors import unknown_name
from streamols._inference.arithmetic import Floats

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_END = r"(?=\s*(?:[-−+*/=,)]|$))"
_UNKNOWN = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^-−+*/=,)])+")


class Restriction(NamedTuple):
    """That `weights · params + constant` equals `value`, which is None if none is stated."""

    text: str
    weights: Floats
    constant: float = 0.0
    value: float | None = None


class _Side(NamedTuple):
    text: str
    sum: Floats
    """A weight for each term, one that baselines share, and a constant."""


def read_equations(text: str, places: Mapping[str, int], n_terms: int) -> list[Restriction]:
    """`places` has the position of each name. That of a baseline, whose coefficient is 0, is `n_terms`."""
    try:
        with np.errstate(all="ignore"):
            return list(_Reader(text, places, n_terms).restrictions())
    except RecursionError:
        raise ValueError("the text has too many brackets or signs within each other") from None


class _Reader:
    """By recursive descent. Names may hold anything, so it takes the longest that the model knows."""

    def __init__(self, text: str, places: Mapping[str, int], n_terms: int) -> None:
        self._text, self._places, self._width, self._at = text, places, n_terms + 2, 0
        names = sorted((name for name in places if name in text), key=len, reverse=True)
        self._name = f"({'|'.join(map(re.escape, names)) or '(?!)'}){_END}"

    def restrictions(self) -> Iterator[Restriction]:
        while True:
            sides = [self._side()]
            while self._take("==?"):
                sides.append(self._side())
            if len(sides) == 1:
                yield Restriction(sides[0].text, sides[0].sum[:-2], sides[0].sum[-1])
            for left, right in pairwise(sides):
                weights = (left.sum - right.sum)[:-2]
                yield Restriction(f"{left.text} = {right.text}", weights, left.sum[-1], right.sum[-1])
            if self._take("$"):
                return
            if not self._take(","):
                self._refuse("an operator or a comma is missing")

    def _side(self) -> _Side:
        start, total = self._at, self._sum()
        if not np.isfinite(total).all():
            self._refuse("a number is not finite")
        return _Side(self._text[start : self._at].strip(), total)

    def _sum(self) -> Floats:
        total = self._product()
        while sign := self._take("[-−+]"):
            total = total + self._product() * (1 if sign[0] == "+" else -1)
        return total

    def _product(self) -> Floats:
        left = self._factor()
        while operator := self._take("[*/]"):
            right = self._factor()
            if not right[:-1].any():
                left = left * right[-1] if operator[0] == "*" else left / right[-1]
            elif operator[0] == "*" and not left[:-1].any():
                left = left[-1] * right
            else:
                self._refuse("it is not linear, since a term can only be multiplied or divided by a number")
        return left

    def _factor(self) -> Floats:
        if name := self._take(self._name):
            if re.fullmatch(f"[-+]?{_NUMBER}", name[1]):
                self._refuse(
                    f"{name[1]} may be a term or a number; put the term in backticks, or spell the number "
                    "another way, as 1.0 for 1"
                )
            return self._term(name[1])
        if quoted := self._take("`([^`]*)`"):
            return self._term(quoted[1])
        if number := self._take(f"({_NUMBER}){_END}"):
            return np.append(np.zeros(self._width - 1), float(number[1]))
        if sign := self._take("[-−+]"):
            return self._factor() * (1 if sign[0] == "+" else -1)
        if self._take(r"\("):
            inner = self._sum()
            if not self._take(r"\)"):
                self._refuse("a bracket is not closed")
            return inner
        if not (word := _UNKNOWN.match(self._text, self._at)):
            self._refuse("a term or a number is missing")
        return self._term(word[0].strip())

    def _term(self, name: str) -> Floats:
        if name not in self._places:
            if level := next((known for known in self._places if known.startswith(f"{name}[")), None):
                self._refuse(f"{name!r} is a factor; name its levels, such as {level!r}")
            raise unknown_name("term", name, list(self._places))
        return np.eye(1, self._width, self._places[name]).ravel()

    def _take(self, pattern: str) -> re.Match[str] | None:
        """If it comes next, after any spaces. A name may start with one."""
        while not (found := re.compile(pattern).match(self._text, self._at)):
            if not self._text[self._at : self._at + 1].isspace():
                return None
            self._at += 1
        self._at = found.end()
        return found

    def _refuse(self, cause: str) -> NoReturn:
        raise ValueError(f"cannot read {self._text!r} at character {self._at}: {cause}")
