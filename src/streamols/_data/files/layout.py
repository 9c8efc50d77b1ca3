"""Where the table stands among the rows that people put around it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from statistics import median_high

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamols._data.files.part import Part, tidy
from streamols._data.files.spellings import MISSING, MISSING_VALUE, NUMBER_LIKE, STATISTIC, TOTAL

Row = Sequence[str]

HEAD_ROWS = 200
_NUMBER_OR_DATE = re.compile(rf"{NUMBER_LIKE}|^\d+[-/.]\d+[-/.]\d+")
_ONLY_DIGITS = re.compile(r"[-.,0-9]*")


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
    if options.skip_rows is None and _is_data(names):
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


def _is_data(row: Row) -> bool:
    """Years may name columns, but not all of them, and fractions name none."""
    has_fraction = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in row)
    return has_fraction or all(is_value(cell) or cell in MISSING for cell in row)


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
        texts = {cell.strip() for cell in row if not is_value(cell)} - MISSING - MISSING_VALUE - {"?", "-"}
        has_values = any(map(is_value, row))
        scores[index] = len(texts), not has_values, index + 1 in filled
        # Notes such as "Exported, 2024-01-31" are as wide as a table of two columns.
        if extent(row) >= max(width, 3) and has_values:
            break
    return rows.index(rows[max(scores, key=scores.__getitem__)])


def refuse_totals(rows: Sequence[Row], locate: Callable[[int], str], part: Part) -> None:
    """Stop at a row of totals among the file's last `rows`: it would pass for one more observation."""
    n_skipped = part.options.skip_footer
    filled = [index for index, row in enumerate(rows) if extent(row)]
    if n_skipped == 0 or len(filled) < 3:
        return
    rows = [rows[index] for index in filled]
    labels = list(map(_label, rows))
    uses, numbers = Counter(labels), _numbers(rows)
    for at, label in enumerate(labels):
        if (n_left := len(rows) - at) > 5 and at and not label:
            continue
        # A label that recurs is a level, and so may be the rating Average anywhere but at the start of a row.
        is_lone = uses[label] == 1
        starts_row = "".join(rows[at]).lstrip().startswith(label)
        is_named = is_lone and re.fullmatch(f"{TOTAL}|{STATISTIC}" if starts_row else TOTAL, label, re.I)
        if n_left <= 5 and (is_named or _adds_up(numbers[:at], numbers[at])):
            fix = f"set the read option skip_footer to {n_left + (n_skipped or 0)} to leave it out, or"
        elif (
            re.match("sub.?total", label, re.I)
            or (is_lone and starts_row and re.fullmatch(".*[^,] total", label, re.I))
            or (at == 0 and _adds_up(numbers[1:], numbers[0]))
        ):
            fix = "remove it, or set the read option skip_footer"
        else:
            continue
        raise ValueError(f"{locate(filled[at])} looks like a totals row: {fix} to 0 if it is data")


def _label(row: Row) -> str:
    """The first cell that is neither empty nor a value."""
    if _ONLY_DIGITS.fullmatch("".join(row)):
        return ""
    return next((cell.strip() for cell in row if cell.strip() and not is_value(cell)), "")


def _numbers(rows: Sequence[Row]) -> NDArray[np.float64]:
    """The cells as a matrix, with 0 for those that are no finite number."""
    cells = pl.Series([cell for column in zip_longest(*rows) for cell in column], dtype=pl.String)
    numbers = cells.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, 0.0).reshape(-1, len(rows)).T


def _adds_up(terms: NDArray[np.float64], totals: NDArray[np.float64]) -> bool:
    """Whether most of `totals` are the sums of their columns of `terms`, with enough of those to tell."""
    with np.errstate(all="ignore"):
        is_sum = np.isclose(terms.sum(axis=0), totals, rtol=1e-6, atol=0)
    counts = np.count_nonzero(terms, axis=0)
    # A few terms, or small whole numbers of both signs, add up by chance.
    is_telling = (counts > 2) & ((totals % 1 != 0) | (terms >= 0).all(axis=0))
    is_summed = is_sum & is_telling
    return bool(counts[is_summed].sum() >= 8 and 2 * is_summed.sum() > np.count_nonzero(totals))
