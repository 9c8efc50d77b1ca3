"""Headings, paragraphs and tables that print as text and render in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill

from streamols._data.errors import printable
from streamols._report.table import Table, as_html

WIDTH = 100


@dataclass(frozen=True)
class Heading:
    text: str

    def __str__(self) -> str:
        text = printable(self.text)
        return f"{text}\n{'=' * min(len(text), WIDTH)}"

    def _repr_html_(self) -> str:
        return f"<h3>{as_html(printable(self.text))}</h3>"


@dataclass(frozen=True)
class Lines:
    """Such as equations: indented, and never wrapped."""

    lines: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(f"  {printable(line)}" for line in self.lines)

    def _repr_html_(self) -> str:
        return f"<pre>{as_html(str(self))}</pre>"


Part = str | Table | Heading | Lines


class Document:
    """A string among the parts is a paragraph. Documents join with `+`."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = tuple(parts)

    def __add__(self, other: Document) -> Document:
        return Document(self.parts + other.parts) if isinstance(other, Document) else NotImplemented

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __repr__(self) -> str:
        return "\n\n".join(_wrapped(part) if isinstance(part, str) else str(part) for part in self.parts)

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{as_html(printable(part))}</p>" if isinstance(part, str) else part._repr_html_()
            for part in self.parts
        )
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _wrapped(paragraph: str) -> str:
    return fill(printable(paragraph), WIDTH, break_long_words=False, break_on_hyphens=False)
