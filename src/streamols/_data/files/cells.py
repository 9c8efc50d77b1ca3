"""Cells stored as text, read as their column's kind or refused with their place."""

from collections.abc import Sequence, Set
from typing import NoReturn

import polars as pl

from streamols._data.files import spellings
from streamols._data.files.part import NOTE_FIX, StoredRows
from streamols._data.files.spellings import AMBIGUOUS_NUMBER, GAPS
from streamols._data.reading import ReadOptions

_TEXT_FIX = "correct it, add it to the read option missing_values, or declare the column categorical"
_MARK_FIX = "correct it, or set the read option decimal"


class TextCells:
    """One batch of a column that is stored as text."""

    def __init__(self, cells: pl.Series, rows: StoredRows, missing: Set[str] = GAPS) -> None:
        self.name, self.rows, self.part = cells.name, rows, rows.part
        self.cells = present(cells, rows.part.options, missing)

    def booleans(self) -> pl.Series:
        truths = self.cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
        return self._complete(truths, "is neither true nor false")

    def durations(self) -> pl.Series:
        return self._complete(spellings.durations(self.cells), "is not a duration, such as 36:30:00")

    def dates(self, orders: Sequence[str], allows_months: bool) -> pl.Series:
        cells = self.cells.str.replace(r"^\d{4}-\d\d$", "$0-01") if allows_months else self.cells
        first, *others = (spellings.dates(cells, o, o == self.part.options.date_order) for o in orders)
        for other in others:
            if (differ := first != other).any():
                fix = f"set the read option date_order to {' or '.join(orders)}"
                self.refuse(differ, "is a date whose order of day and month is ambiguous", fix)
        if not first.count():
            return self._complete(first, "is not a date in a known spelling, such as 2024-01-31 15:30")
        return self._complete(first, f"is not a date in the order of the others ({orders[0]})")

    def numbers(self, holds_text: bool) -> pl.Series:
        part, earlier = self.part, self.part.earlier.found(self.name) & {".", ","}
        mark = part.mark(self.name) or self._find_mark(earlier)
        # Unless told, take 1.234 for 1234 only where the dialect or an earlier file says so too.
        if mark == "," and not (
            part.options.decimal_mark or part.continental or self._inherited(earlier) == ","
        ):
            self._refuse_ambiguous("[.]")
        plain = spellings.plain_numbers(self.cells, mark)
        numbers = plain.cast(pl.Float64, strict=False)
        if (unread := numbers.is_null() & self.cells.is_not_null()).any():
            first, other = self.cells.filter(unread).head(1), "." if mark == "," else ","
            if other in first[0] and spellings.numbers(first, other).count():
                self.refuse(unread, f"has the decimal mark {other!r}", _MARK_FIX)
            fix = "the column holds text, which can only be a predictor" if holds_text else _TEXT_FIX
            self.refuse(unread, "is not a number", fix)
        if self.name in self.rows.numbers and (typed := self.rows.numbers[self.name]).count():
            return numbers.fill_null(typed)
        if exceeds_float(numbers):
            whole = plain.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
            return whole if whole.null_count() == numbers.null_count() else numbers
        return numbers

    def _find_mark(self, earlier: set[str]) -> str:
        """The column's decimal mark, which once found holds for the rest of the file."""
        part, marked = self.part, self.cells.filter(self.cells.str.contains("[.,]"))
        if marked.is_empty():
            return "."
        telling = marked.filter(~marked.str.contains(AMBIGUOUS_NUMBER)).head(100)
        counts = {mark: spellings.plain_numbers(telling, mark).count() for mark in ".,"}
        mark = None if counts["."] == counts[","] else max(counts, key=counts.__getitem__)
        doubts_points = part.doubts_points or "," in earlier
        if mark is None and (doubts_points or marked.str.contains(",").any()):
            mark = self._search_for_mark() or self._inherited(earlier)
        if mark is None:
            self._refuse_ambiguous("[.,]" if doubts_points else ",")
            mark, part.assumes_points = ".", True
        if mark == "," and part.assumes_points:
            self.refuse(self.cells.str.contains(","), "has the decimal mark ','", _MARK_FIX)
        part.marks[part.names.index(self.name)] = mark
        part.doubts_points |= mark == ","
        return mark

    def _inherited(self, earlier: set[str]) -> str | None:
        """The one mark of the earlier files, unless this file is of another dialect."""
        separator, found = self.part.separator, self.part.earlier.found(self.name)
        separators = {spelling[-1] for spelling in found if spelling.startswith("separator")}
        if len(earlier) != 1 or (separator and separators and separator not in separators):
            return None
        if separator == "," and earlier == {","}:  # whoever writes both has to quote the numbers
            marked = self.cells.filter(self.cells.str.contains("[.,]")).head(1)
            return "," if all(f'"{cell}"'.encode() in self.rows.text for cell in marked) else None
        return min(earlier)

    def _search_for_mark(self) -> str | None:
        """Read on until some number of the file shows its mark."""
        part = self.part
        names = [name for name in part.names if name and part.names.count(name) == 1]
        for rows in part.batches(names):
            part.learn_marks({part.names.index(name): rows.text_of(name).drop_nulls() for name in names})
            if part.mark(self.name):
                break
        return part.mark(self.name)

    def _refuse_ambiguous(self, mark: str) -> None:
        if (ambiguous := self.cells.str.contains(AMBIGUOUS_NUMBER) & self.cells.str.contains(mark)).any():
            fix = "set the read option decimal or thousands to that mark"
            self.refuse(ambiguous, "could have a decimal mark or a thousands separator", fix)

    def _complete(self, values: pl.Series, problem: str) -> pl.Series:
        if values.null_count() > self.cells.null_count():
            self.refuse(values.is_null() & self.cells.is_not_null(), problem)
        return values

    def refuse(self, where: pl.Series, problem: str, fix: str = _TEXT_FIX) -> NoReturn:
        row = where.arg_true()[0]
        cell = self.cells[row]
        if self.part.garbled(self.cells[row : row + 1], self.rows.text):
            problem, fix = "is garbled", "set the read option encoding, or save the file as UTF-8"
        elif cell == self.name:
            problem, fix = "repeats the header", "remove the line"
        elif fix == _TEXT_FIX and self.rows.is_first and row < 2 and where.sum() <= 2:
            fix += f"; {NOTE_FIX}"
        elif fix == _TEXT_FIX and self.rows.progress == 1 and row >= len(self.cells) - 3:
            fix += "; to leave out a footer, set the read option skip_footer"
        place = self.part.locate(self.rows.lines, row)
        raise ValueError(f"{place}, column {self.name!r}: {cell[:60]!r} {problem}; {fix}")


def exceeds_float(numbers: pl.Series) -> bool:
    """Whether any of `numbers` lies where float64 no longer holds every whole number."""
    return any(abs(end or 0) >= 2**53 for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type,operator]


def present(cells: pl.Series, options: ReadOptions, missing: Set[str]) -> pl.Series:
    """Trimmed cells, with null for those that mean missing."""
    cells = cells.str.strip_chars().str.strip_chars("\0")
    return blank(cells, cells.is_in(list((missing - {*options.text_values}) | {*options.missing_values})))


def blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(~where).then(cells)).to_series() if where.any() else cells
