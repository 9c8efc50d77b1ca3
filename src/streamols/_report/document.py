"""Headings, paragraphs and tables that print as text and render in a notebook."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from streamols._data.errors import printable
from streamols._report.formatting import checked_digits
from streamols._report.markup import as_html
from streamols._report.table import Table
from streamols._report.text import WIDTH, line_width, packed, paragraph, width_of

__all__ = ["WIDTH", "Document", "Heading", "Lines", "Part"]

_BEFORE_SIGN = re.compile(r" (?=[-+−=] )")


@dataclass(frozen=True)
class Heading:
    text: str
    unfolded: bool = False
    """Whether a page shows its section from the start."""

    def to_text(self, width: int | None = None) -> str:
        text = paragraph(printable(self.text), width)
        return text + "\n" + "=" * max(map(width_of, text.split("\n")))

    __str__ = to_text

    def _repr_html_(self) -> str:
        return f"<h3>{as_html(printable(self.text))}</h3>"


@dataclass(frozen=True)
class Lines:
    """Such as equations: indented, and broken only before a sign."""

    lines: Sequence[str]

    def pieces(self) -> list[list[str]]:
        """Of each line. One that is indented continues the line before it."""
        whole = re.sub(r"\n +", " ", "\n".join(map(printable, self.lines)))
        return [_BEFORE_SIGN.split(line) for line in whole.split("\n")]

    def to_text(self, width: int | None = None) -> str:
        room = min(line_width(width), WIDTH) - 2
        return "\n".join(f"  {line}" for pieces in self.pieces() for line in packed(pieces, room, "    "))

    __str__ = to_text

    def _repr_html_(self) -> str:
        lines = (
            " ".join(f'<span style="display:inline-block">{as_html(piece)}</span>' for piece in pieces)
            if len(pieces) > 4
            else as_html(" ".join(pieces))
            for pieces in self.pieces()
        )
        return '<pre style="white-space:pre-wrap">{}</pre>'.format("\n".join(lines))


Part = str | Table | Heading | Lines


class Document:
    """A string among the parts is a paragraph. Documents join with `+`. `digits` rounds every table."""

    def __init__(self, parts: Sequence[Part], digits: int | None = None) -> None:
        if digits is not None:
            digits = checked_digits(digits)
            parts = [part.rounded(digits) if isinstance(part, Table) else part for part in parts]
        self.parts = tuple(parts)

    def __add__(self, other: Document) -> Document:
        return Document(self.parts + other.parts) if isinstance(other, Document) else NotImplemented

    def __contains__(self, text: str) -> bool:
        """Wherever the lines happen to break."""
        return " ".join(text.split()) in " ".join(self.to_text(10 * WIDTH).split())

    def to_text(self, width: int | None = None) -> str:
        """In lines of at most `width` columns, by default the terminal's."""
        return "\n\n".join(_as_text(part, width) for part in self.parts)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *map(html_of, self.parts), "</div>"])


def html_of(part: Part) -> str:
    return f"<p>{as_html(printable(part))}</p>" if isinstance(part, str) else part._repr_html_()


def _as_text(part: Part, width: int | None) -> str:
    if isinstance(part, str):
        return paragraph(printable(part), width)
    return str(part) if width is None else part.to_text(width)
