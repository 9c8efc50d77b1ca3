"""Text measured in the columns of a terminal."""

from __future__ import annotations

import shutil
import unicodedata
from collections.abc import Iterable, Iterator

WIDTH = 100  # a longer line of prose is hard to read
_NARROWEST = 30


def line_width(width: int | None = None) -> int:
    """By default the terminal's, or 80 without one."""
    return max(shutil.get_terminal_size().columns if width is None else width, _NARROWEST)


def width_of(text: str) -> int:
    """An ideograph takes two columns, and an accent none."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def wrapped(text: str, width: int, hanging: str = "") -> list[str]:
    """Lines after the first start with `hanging`."""
    return [text] if width_of(text) <= width else packed(text.split(" "), width, hanging)


def paragraph(text: str, width: int | None = None, indent: str = "") -> str:
    room = min(line_width(width), WIDTH) - len(indent)
    return "\n".join(indent + line for line in wrapped(text, room))


def packed(pieces: Iterable[str], width: int, hanging: str = "") -> list[str]:
    """As many pieces on a line as fit. One is cut only if no line can hold it."""
    lines: list[str] = []
    room = width - len(hanging)
    for piece in pieces:
        if lines and width_of(lines[-1]) + 1 + width_of(piece) <= width:
            lines[-1] += f" {piece}"
        else:
            parts = wrapped(piece, room) if " " in piece else _cut(piece, room)
            lines.extend(hanging * bool(lines) + part for part in parts)
    return [line.rstrip() for line in lines]


def _cut(word: str, width: int) -> Iterator[str]:
    start = used = 0
    for at, size in enumerate(map(_character_width, word)):
        if used and used + size > width:
            yield word[start:at]
            start, used = at, 0
        used += size
    yield word[start:]


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf") or "\u1160" <= character <= "\u11ff":
        return 0  # the range holds the vowels and endings of decomposed Hangul
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
