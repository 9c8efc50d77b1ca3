"""Cutting lines into fields, and finding the separator that does it."""

import re
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec
from typing import Any

from streamols._data.files import layout

_ONE_COLUMN = re.compile(r"[^,;|\t\n]+(\n+-?[\d.]+(,\d+)?)+\s*")
_QUOTED = re.compile(r'(?<![^\t;|, \n])"(?:[^"]++|"")*+(?:"(?![^\t;|, \n])|\Z)')

# A copy of the csv module's core, so that lifting its limit on fields does not lift the whole process's.
_spec: Any = find_spec("_csv")
_csv = module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2**31 - 1)
QuotingError = _csv.Error


def likeliest_separator(lines: Sequence[str], expects_commas: bool) -> str:
    """The separator that cuts the most lines, and a line of names among them, into equally many fields."""
    if lines and (stated := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0])):
        return stated[1]
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):
        return " "  # The header of R's write.table, whose text may well hold commas.
    if expects_commas and _ONE_COLUMN.fullmatch("".join(lines[:60])):
        return ";"  # One column, in which a comma is part of a number.
    # A quoted field may hold any separator, and whole lines that one would cut evenly.
    lines = list(filter(str.strip, _QUOTED.sub("text", "".join(lines)).split("\n")[:60]))
    fitting = {separator: _evenly_cut(lines, separator) for separator in "\t;|,"}

    def score(separator: str) -> tuple[int, bool]:
        cut = fitting[separator]
        return len(cut), bool(cut) and not any(map(_is_plain_number, re.split("[\t;|,]", cut[0])))

    best = max(fitting, key=score)
    n_cut, spaced = len(fitting[best]), _evenly_cut(lines, " ")
    # Spaces also stand inside text and dates, so they separate only where they set numbers apart.
    has_head = any(line == lines[0] or not any(map(_is_plain_number, line.split())) for line in spaced)
    if has_head and any(map(_is_plain_number, lines[-1].split())):
        aligned = [line for line in lines if "\t" in line or "  " in line]
        fits_better = n_cut < len(aligned) or all(re.search(r"\S  +\S", line) for line in aligned)
        if not n_cut or (n_cut == len(fitting["\t"]) and len(spaced) >= len(aligned) and fits_better):
            return " "
    return best if n_cut else ","


def _evenly_cut(lines: Sequence[str], separator: str) -> list[str]:
    """The lines of the commonest number of fields, unless they are too few to tell."""
    rows = [
        (line, re.split("[ \t]+", line.strip()) if separator == " " else line.split(separator))
        for line in lines
    ]
    rows = [(line, row) for line, row in rows if layout.extent(row)]
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return [line for line, row in rows if len(row) == width] if 3 * count > len(rows) or width > 2 else []


def _is_plain_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) is not None


def row_reader(lines: Sequence[str], separator: str, *, strict: bool) -> Any:
    trimmed = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines) if separator == " " else lines
    return _csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def lenient_rows(lines: Sequence[str], separator: str) -> dict[int, list[str]]:
    """The rows, by the number of their last line."""
    reader = row_reader(lines, separator, strict=False)
    return {reader.line_num: row for row in reader}  # noqa: B035 (line_num moves with each row)
