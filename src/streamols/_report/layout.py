"""Printed cells, laid out as text of a given width or as HTML."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from streamols._report.markup import as_html
from streamols._report.text import width_of, wrapped

_GUTTER = "  "
_NARROW_TEXT = 20  # a column of text is not squeezed below this
_NUMBER = re.compile(r"([(<-]*\d[\d,]*)((?:\.\d+)?(?:e[-+]\d+)?[)*%]*)")


class Column(NamedTuple):
    header: str
    cells: Sequence[str]
    is_numeric: bool


def text_table(columns: Sequence[Column], width: int, n_keys: int = 1, rules: Sequence[int] = ()) -> str:
    """Headers take two lines, then text wraps, and then the table splits into blocks, until it fits.

    Each block repeats the first `n_keys` columns. The rows in `rules` have a line above them.
    """
    columns = [_aligned(column, width // 4) if column.is_numeric else column for column in columns]
    sizes = _sizes(columns, width)
    if _total(sizes[:n_keys]) > width // 2:
        n_keys = 1
    blocks = (
        _block([columns[j] for j in block], [sizes[j] for j in block], rules)
        for block in _blocks(sizes, width, n_keys)
    )
    return "\n\n".join("\n".join(line.rstrip() for line in lines) for lines in blocks)


def html_table(columns: Sequence[Column], caption: str, rules: Sequence[int] = (), note: str = "") -> str:
    headers = "".join(f'<th style="{_side(c)}">{as_html(c.header)}</th>' for c in columns)
    headers = headers.replace("[", "<wbr/>[")  # a level may go below its factor's name
    rows = [
        ('<tr style="border-top:2px solid #888">' if i in rules else "<tr>") + f"{''.join(cells)}</tr>\n"
        for i, cells in enumerate(zip(*map(_html_cells, columns), strict=True))
    ]
    footer = f'<tr><td colspan="{len(columns)}" style="text-align:left">{as_html(note)}</td></tr>'
    return (
        '<table class="tex2jax_ignore mathjax_ignore">\n'
        + (f"<caption>{as_html(caption)}</caption>\n" if caption else "")
        + f"<thead><tr>{headers}</tr>\n</thead>\n<tbody>\n{''.join(rows)}</tbody>\n"
        + (f"<tfoot>{footer}</tfoot>\n" if note else "")
        + "</table>"
    )


def _fraction(cell: str) -> str | None:
    """What follows the whole part of a number. None for a word."""
    return match[2] if (match := _NUMBER.fullmatch(cell)) else None


def _aligned(column: Column, longest_word: int) -> Column:
    """Padded on the right, so that the points line up. A long phrase among the numbers will wrap."""
    fractions = list(map(_fraction, column.cells))
    longest = max(map(len, filter(None, fractions)), default=0)
    cells = [
        "\n".join(wrapped(cell, max(longest_word, 12)))
        if fraction is None
        else cell + " " * (longest - len(fraction))
        for cell, fraction in zip(column.cells, fractions, strict=True)
    ]
    return column._replace(cells=cells)


def _total(sizes: Sequence[int]) -> int:
    return sum(sizes) + len(_GUTTER) * (len(sizes) - 1)


def _sizes(columns: Sequence[Column], width: int) -> list[int]:
    bodies = [max(map(width_of, "\n".join(column.cells).split("\n"))) or 1 for column in columns]
    sizes = [max(body, width_of(column.header)) for body, column in zip(bodies, columns, strict=True)]
    if _total(sizes) <= width:
        return sizes
    half = (width - len(_GUTTER)) // 2
    sizes = [max(body, min(_in_two_lines(c.header), half)) for body, c in zip(bodies, columns, strict=True)]

    def squeezed(limit: int) -> list[int]:
        return [size if c.is_numeric else min(size, limit) for size, c in zip(sizes, columns, strict=True)]

    words = (word for c in columns if not c.is_numeric for cell in c.cells for word in cell.split(" "))
    least = min(max(_NARROW_TEXT, *map(width_of, words), 0), half)
    fitting = (limit for limit in range(width, least - 1, -1) if _total(squeezed(limit)) <= width)
    return squeezed(next(fitting, half))


def _in_two_lines(header: str) -> int:
    breaks = (at for at, character in enumerate(header) if character == " ")
    widths = (max(width_of(header[:at]), width_of(header[at + 1 :])) for at in breaks)
    return min(widths, default=width_of(header))


def _blocks(sizes: Sequence[int], width: int, n_keys: int) -> list[list[int]]:
    keys = list(range(n_keys))

    def fits(block: Sequence[int]) -> bool:
        return _total([sizes[j] for j in (*keys, *block)]) <= width

    blocks: list[list[int]] = [[]]
    for j in range(n_keys, len(sizes)):
        if blocks[-1] and not fits([*blocks[-1], j]):
            blocks.append([])
        blocks[-1].append(j)
    # The last column is not left alone: it is often an upper limit.
    if (
        len(blocks) > 1
        and len(blocks[-1]) == 1
        and len(blocks[-2]) > 2
        and fits([blocks[-2][-1], *blocks[-1]])
    ):
        blocks[-1].insert(0, blocks[-2].pop())
    return [keys + block for block in blocks]


def _block(columns: Sequence[Column], sizes: Sequence[int], rules: Sequence[int]) -> Iterator[str]:
    def line(cells: Sequence[str]) -> str:
        gaps = (" " * (size - width_of(cell)) for cell, size in zip(cells, sizes, strict=True))
        padded = zip(cells, gaps, columns, strict=True)
        return _GUTTER.join(gap + cell if c.is_numeric else cell + gap for cell, gap, c in padded)

    rule = _GUTTER.join("-" * size for size in sizes)
    headers = [wrapped(c.header, size)[::-1] for c, size in zip(columns, sizes, strict=True)]
    yield from reversed([line(cells) for cells in zip_longest(*headers, fillvalue="")])
    yield rule
    for i, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
        if i in rules:
            yield rule
        parts = (
            cell.split("\n") if c.is_numeric else wrapped(cell, size)
            for cell, size, c in zip(row, sizes, columns, strict=True)
        )
        yield from map(line, zip_longest(*parts, fillvalue=""))


def _side(column: Column) -> str:
    return f"text-align:{'right' if column.is_numeric else 'left'}"


def _html_cells(column: Column) -> Iterator[str]:
    """A margin makes up for the decimals that a number lacks."""
    fractions = [_fraction(cell) if column.is_numeric else None for cell in column.cells]
    lengths = [sum(0.5 if c in ".-)" else 0.8 if c == "*" else 1 for c in f or "") for f in fractions]
    longest = max(lengths, default=0)
    for cell, fraction, length in zip(column.cells, fractions, lengths, strict=True):
        margin = f";white-space:nowrap;padding-right:{1 + longest - length:g}ch" * (fraction is not None)
        yield f'<td style="{_side(column)}{margin}">{as_html(cell)}</td>'
