"""Where the table stands among the rows that people put around it."""

import re
from collections.abc import Sequence
from statistics import median_high

from streamols._data.files.part import Part, tidy
from streamols._data.files.spellings import GAPS, MISSING, NUMBER_LIKE

Row = Sequence[str]

HEAD_ROWS = 200
_YEAR_OR_DATE = re.compile(r"(1[89]|20)\d\d|\d+[-/.]\d+[-/.]\d+.*")
_NUMBER_OR_DATE = re.compile(rf"{NUMBER_LIKE}|^\d+[-/.]\d+[-/.]\d+")


def extent(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return length


def is_value(cell: str) -> bool:
    return _NUMBER_OR_DATE.match(cell.strip()) is not None


def find_header(rows: Sequence[Row], part: Part) -> tuple[list[str], int]:
    """The column names, and the index of the first row below them."""
    options = part.options
    filled = [index for index, row in enumerate(rows) if extent(row)]
    if not filled:
        raise ValueError(f"{part.title} is empty" + (" below the skipped rows" if options.skip_rows else ""))
    if options.column_names:
        return list(options.column_names), filled[0]
    at = filled[0] if options.skip_rows is not None else _likeliest_header(rows, filled)
    names = [tidy(cell) for cell in rows[at]]
    if options.skip_rows is None and _is_data(names, rows[at + 1 :]):
        raise ValueError(
            f"{part.title} has no header, as it starts with the value {max(names, key=is_value)[:40]!r}: "
            f"give the read option column_names, or set skip_rows to {at} if those are the names"
        )
    if options.skip_rows is None and _are_data(rows[:at]):
        raise ValueError(
            f"{part.title} has rows of data above the header in row {at + 1}: save each table "
            f"as a file of its own, or set the read option skip_rows to {at} to leave them out"
        )
    # A nameless first column holds the row labels that pandas and R write.
    for index in range(1, len(names)):
        if not names[index] and any(extent(row[index : index + 1]) for row in rows[at + 1 :]):
            names[index] = f"column {index + 1}"
    return names, at + 1


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Fractions name no columns. Other numbers do if they are years, or beside a name that heads numbers."""
    if any(re.fullmatch(r"-?\d*[.,]\d+", c) for c in row) or all(is_value(c) or c in MISSING for c in row):
        return True
    if not any(map(is_value, row)):
        return False
    columns = [{cells[at].strip() for cells in below if at < len(cells)} - GAPS for at in range(len(row))]
    heads = [(name, cells) for name, cells in zip(row, columns, strict=True) if cells and name not in GAPS]
    if any(not is_value(name) and all(map(is_value, cells)) for name, cells in heads):
        return False
    return any(
        is_value(name) and (not _YEAR_OR_DATE.fullmatch(name) or all(map(_YEAR_OR_DATE.fullmatch, cells)))
        for name, cells in heads
    )


def _are_data(rows: Sequence[Row]) -> bool:
    """Notes have values too, but each starts with a word, and they are few."""
    counts = [(sum(map(is_value, row)), extent(row)) for row in rows]
    return sum(n == width > 1 for n, width in counts) > 2 or sum(n > 0 for n, _ in counts) > 30


def _likeliest_header(rows: Sequence[Row], filled: Sequence[int]) -> int:
    """Of the wide rows down to the first of data, the one with the most distinct words."""
    width = median_high(extent(rows[index]) for index in filled[len(filled) // 2 :])
    scores = {}
    for index in filled:
        row = rows[index]
        if extent(row) < max(width / 2, min(width, 2)):
            continue
        texts = {cell.strip() for cell in row if not is_value(cell)} - GAPS - {"?", "-"}
        has_values = any(map(is_value, row))
        scores[index] = len(texts), not has_values, index + 1 in filled
        # Notes such as "Exported, 2024-01-31" are as wide as a table of two columns.
        if extent(row) >= max(width, 3) and has_values:
            break
    return rows.index(rows[max(scores, key=scores.__getitem__)])
