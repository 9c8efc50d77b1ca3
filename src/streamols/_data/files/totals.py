"""Rows of totals, which would pass for observations."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamols._data.files import spellings
from streamols._data.files.layout import Row, extent, is_value
from streamols._data.files.part import Part

MAX_ROWS = 100_000
"""How far down a text file is searched for totals between its rows."""
_WORDS = "(sub)?totals?|totale|totaal|sum|summe|gesamt|insgesamt"
_TOTAL = rf"(grand )?({_WORDS})( ?\(.*\))?:?"
_LABEL = rf"(?i)^\s*({_WORDS})\b|\b({_WORDS}):?\s*$"
_STATISTIC = r"total .+|(grand )?(average|mean|median|std?\.? ?dev\.?|standard deviation)( ?\(.*\))?:?"
_ONLY_DIGITS = re.compile(r"[-.,0-9]*")


def refuse_at_ends(rows: Sequence[Row], lines: Sequence[int], part: Part, are_all: bool) -> None:
    """Stop at a row of totals among the file's last `rows`, or first among them."""
    n_skipped = part.options.skip_footer
    filled = {line: row for line, row in zip(lines, rows, strict=True) if extent(row)}
    if n_skipped == 0 or len(filled) < 3:
        return
    lines, rows = list(filled), list(filled.values())
    labels, numbers = list(map(_label, rows)), np.zeros((len(rows), 0))
    if are_all:  # sums show only among all of a file's rows
        numbers = _numbers(pl.DataFrame(list(zip_longest(*rows, fillvalue="")), orient="col"), part)
    uses = Counter(labels)
    for at, label in enumerate(labels):
        if (n_left := len(rows) - at) > 5 and at and not label:
            continue
        # A label that recurs is a level, and so may be the rating Average anywhere but at the start of a row.
        is_lone, starts_row = uses[label] == 1, "".join(rows[at]).lstrip().startswith(label)
        is_named = is_lone and re.fullmatch(f"{_TOTAL}|{_STATISTIC}" if starts_row else _TOTAL, label, re.I)
        if n_left <= 5 and (is_named or _adds_up(numbers[:at], numbers[at])):
            fix = f"set the read option skip_footer to {n_left + (n_skipped or 0)} to leave it out, or"
            raise _refusal(part.locate(lines, at), fix)
        subtotal = "sub.?total|.*[^,] total$" if is_lone and starts_row else "sub.?total"
        if re.match(subtotal, label, re.I) or (at == 0 and _adds_up(numbers[1:], numbers[0])):
            raise _refusal(part.locate(lines, at))
    for at in _running_totals(numbers):
        if uses[labels[at]] == 1 or (not labels[at] and 2 * uses[""] < len(rows)):
            raise _refusal(part.locate(lines, at))


def may_hold_totals(text: bytes) -> bool:
    """Whether lines of text are worth `refuse_within`. Numbers lack these letters, which is quick to see."""
    if not any(letter in text for letter in b"lLmM"):
        return False
    return pl.Series([text.decode(errors="replace")]).str.contains(rf"(?i-u)\b({_WORDS})\b").any()


def refuse_within(grid: pl.DataFrame, lines: Sequence[int], part: Part) -> None:
    """Stop at rows that are labelled as totals and add up as totals. A firm may be called Total too."""
    is_labelled = grid.select(pl.any_horizontal(pl.all().str.contains(_LABEL)).fill_null(False)).to_series()
    if part.options.skip_footer == 0 or not is_labelled.any():
        return
    numbers = _numbers(grid, part)
    rows = is_labelled.arg_true().to_numpy()
    claimed, numbers[rows] = numbers[rows], 0
    # A total sums the rows up to the one before it, or down to the next, or all above it, or all.
    edges, adds_up = [0, *rows, len(numbers) - 1], np.zeros(len(rows), bool)
    sums, counts = (np.cumsum(terms, axis=0)[edges] for terms in (numbers, numbers != 0))
    sums[0] = counts[0] = 0
    for start, stop in ((np.s_[:-2], np.s_[1:-1]), (np.s_[1:-1], np.s_[2:]), (0, np.s_[1:-1]), (0, -1)):
        n_terms = counts[stop] - counts[start]
        is_sum = np.isclose(sums[stop] - sums[start], claimed, rtol=2e-3, atol=0) & (claimed != 0)
        is_most = 2 * (is_sum & (n_terms > 1)).sum(axis=1) > np.count_nonzero(claimed, axis=1)
        adds_up |= is_most | (is_sum & (n_terms > 2)).any(axis=1)
    if 2 * adds_up.sum() >= len(rows):
        raise _refusal(part.locate(lines, rows[adds_up][0]))


def _refusal(place: str, fix: str = "remove it, or set the read option skip_footer") -> ValueError:
    return ValueError(f"{place} looks like a totals row: {fix} to 0 if it is data")


def _label(row: Row) -> str:
    """The first cell that is neither empty nor a value."""
    if _ONLY_DIGITS.fullmatch("".join(row)):
        return ""
    return next((cell.strip() for cell in row if cell.strip() and not is_value(cell)), "")


def _numbers(grid: pl.DataFrame, part: Part) -> NDArray[np.float64]:
    """The cells as a matrix, with 0 for those that are no finite number."""
    cells = pl.concat(grid.get_columns()).str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False)
    marks = ",." if part.continental or "," in part.marks.values() else ".,"
    if (is_spelled := cells.str.contains(r"\d") & (numbers.is_null() | (marks[0] == ","))).any():
        likely, other = (spellings.numbers(cells.filter(is_spelled), mark) for mark in marks)
        numbers = numbers.scatter(is_spelled.arg_true(), likely.fill_null(other))
    return np.where(np.isfinite(values := numbers.to_numpy()), values, 0.0).reshape(grid.width, -1).T


def _running_totals(numbers: NDArray[np.float64]) -> list[int]:
    """The rows that add up all those above them."""
    with np.errstate(all="ignore"):
        is_sum = np.abs(numbers.cumsum(axis=0) - 2 * numbers) < 1e-6 * np.abs(numbers)
    return [at for at in np.flatnonzero(is_sum.any(axis=1)).tolist() if _adds_up(numbers[:at], numbers[at])]


def _adds_up(terms: NDArray[np.float64], totals: NDArray[np.float64]) -> bool:
    """Whether most of `totals` are the sums of their columns of `terms`, with enough of those to tell."""
    with np.errstate(all="ignore"):
        is_sum = np.isclose(terms.sum(axis=0), totals, rtol=1e-6, atol=0)
    counts = np.count_nonzero(terms, axis=0)
    # A few terms, or small whole numbers of both signs, add up by chance.
    is_telling = (counts > 2) & ((totals % 1 != 0) | (terms >= 0).all(axis=0))
    is_summed = is_sum & is_telling
    return bool(counts[is_summed].sum() >= 8 and 2 * is_summed.sum() > np.count_nonzero(totals))
