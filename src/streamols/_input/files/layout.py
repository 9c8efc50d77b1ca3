"""Where the table stands among the rows that people put around it."""

import re
from collections.abc import Callable, Sequence
from math import isclose
from statistics import median_high

import polars as pl

from streamols._input.files.part import Part, tidy
from streamols._input.files.spellings import MISSING, NUMBER_LIKE, SUBTOTAL, TOTAL

Row = Sequence[str]

HEAD_ROWS = 200
_NUMBER_OR_DATE = re.compile(rf"{NUMBER_LIKE}|^\d+[-/.]\d+[-/.]\d+")


def extent(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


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
    if options.skip_rows is None and _is_data(names):
        raise ValueError(
            f"{part.title} has no header, as it starts with the value {max(names, key=is_value)[:40]!r}: "
            f"give the read option column_names, or set skip_rows to {at} if those are the names"
        )
    # A nameless first column holds the row labels that pandas and R write.
    for index in range(1, len(names)):
        if not names[index] and any(extent(row[index : index + 1]) for row in rows[at + 1 :]):
            names[index] = f"column {index + 1}"
    return names, at + 1


def _is_data(row: Row) -> bool:
    """Years may name columns, but not all of them, and fractions name none."""
    has_fraction = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in row)
    return has_fraction or all(is_value(cell) or cell in MISSING for cell in row)


def _likeliest_header(rows: Sequence[Row], filled: Sequence[int]) -> int:
    """Of the wide rows down to the first of data, the one with the most distinct words."""
    width = median_high(extent(rows[index]) for index in filled[len(filled) // 2 :])
    scores = {}
    for index in filled:
        row = rows[index]
        if extent(row) < max(width / 2, min(width, 2)):
            continue
        words = {cell.strip() for cell in row if not is_value(cell)} - MISSING
        scores[index] = len(words), index + 1 in filled
        # Notes such as "Exported, 2024-01-31" are as wide as a table of two columns.
        if extent(row) >= max(width, 3) and any(map(is_value, row)):
            break
    return rows.index(rows[max(scores, key=scores.__getitem__)])


def refuse_totals(rows: Sequence[Row], locate: Callable[[int], str], part: Part) -> None:
    """Stop at a row of totals among the file's last `rows`: it would pass for one more observation."""
    n_skipped = part.options.skip_footer
    filled = [index for index, row in enumerate(rows) if extent(row)]
    if n_skipped == 0 or len(filled) < 3:
        return
    starts = [next(cell.strip() for cell in rows[index] if cell.strip()) for index in filled]
    for n_left, index, start in zip(range(len(filled), 0, -1), filled, starts, strict=True):
        # A label that recurs, such as the rating Average, is a level.
        is_total = n_left <= 5 and re.fullmatch(TOTAL, start, re.I) and starts.count(start) == 1
        if is_total or (n_left == 1 and _sums_the_rest([rows[at] for at in filled])):
            fix = f"set the read option skip_footer to {n_left + (n_skipped or 0)} to leave it out, or"
        elif re.fullmatch(SUBTOTAL, start, re.I):
            fix = "remove it, or set the read option skip_footer"
        else:
            continue
        raise ValueError(f"{locate(index)} looks like a totals row: {fix} to 0 if it is data")


def _sums_the_rest(rows: Sequence[Row]) -> bool:
    """Whether each number in the last row is the sum of those above it, with enough of them to tell."""
    n_summed = 0
    for index, cell in enumerate(rows[-1]):
        if is_value(cell):
            cells = pl.Series([row[index] if index < len(row) else "" for row in rows])
            numbers = cells.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
            above, last = numbers[:-1].fill_nan(None), numbers[-1]
            if last is None or not isclose(above.sum(), last, rel_tol=1e-6):
                return False
            # Small whole numbers of both signs add up to the last one by chance.
            if last % 1 or (above >= 0).all():
                n_summed += int((above != 0).sum())
    return n_summed >= 8
