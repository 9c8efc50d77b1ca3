"""Cells stored as text, read as their column's kind or refused with their place."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import polars as pl

from streamols._data.errors import MAX_TERMS
from streamols._data.files import spellings
from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part
from streamols._data.files.spellings import MISSING, MISSING_VALUE, NUMBER_LIKE

if TYPE_CHECKING:
    from streamols._data.files.columns import Column

_TEXT_FIX = "correct it, add it to the read option missing_values, or declare the column categorical"
BOOLEANS = {"true": True, "false": False}


class TextCells:
    """One batch of a column that is stored as text."""

    def __init__(self, column: Column, batch: FileBatch, part: Part) -> None:
        self.column, self.batch, self.part = column, batch, part
        self.stored = batch.frame[column.name]

    @cached_property
    def cells(self) -> pl.Series:
        """Trimmed, with null for those that mean missing."""
        if self.column.kind in ("text", "label"):
            return self._words.cast(pl.String)
        return present(self.stored, self.part.options, MISSING | MISSING_VALUE)

    @cached_property
    def _coded(self) -> pl.Series:
        """As categories, so that each row is hashed only once."""
        return self.stored.cast(pl.Categorical)

    @cached_property
    def _words(self) -> pl.Series:
        options, missing = self.part.options, self.column.missing
        return respell(self._coded, lambda text: present(text, options, missing).str.normalize("NFC"))

    def read(self) -> pl.Series:
        match self.column.kind:
            case "text" | "label":
                return self._text()
            case "date":
                return self._dates()
            case "boolean":
                truths = self.cells.str.to_lowercase().replace_strict(BOOLEANS, default=None)
                return self._complete(truths, "is neither true nor false")
            case _:
                return self._numbers()

    def _numbers(self) -> pl.Series:
        stated = self.part.options.decimal_mark
        decimal = stated or self.part.decimal
        if decimal is None:
            marked = self.cells.filter(self.cells.str.contains("[.,]"))
            telling = marked.filter(~marked.str.contains(spellings.AMBIGUOUS_NUMBER)).head(100)
            counts = {mark: spellings.plain_numbers(telling, mark).count() for mark in ".,"}
            decimal = None if counts["."] == counts[","] else max(counts, key=counts.__getitem__)
        # Unless told, take 1.234 for 1234 only where the dialect and the other numbers both say so.
        if decimal is None:
            self._refuse_ambiguous("[.,]" if self.part.doubts_points else ",")
        elif decimal == "," and not (stated or self.part.continental):
            self._refuse_ambiguous("[.]")
        plain = spellings.plain_numbers(self.cells, decimal or ".")
        numbers = plain.cast(pl.Float64, strict=False)
        if (unread := numbers.is_null() & self.cells.is_not_null()).any():
            other = "." if decimal == "," else ","
            first = self.cells.filter(unread).head(1)
            if (
                other in first[0]
                and spellings.plain_numbers(first, other).cast(pl.Float64, strict=False).count()
            ):
                self._refuse(
                    unread, f"has the decimal mark {other!r}", "correct it, or set the read option decimal"
                )
            self._refuse(unread, "is not a number")
        if exceeds_float(numbers):
            whole = plain.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
            return whole if whole.null_count() == numbers.null_count() else numbers
        return numbers

    def _refuse_ambiguous(self, mark: str) -> None:
        ambiguous = self.cells.str.contains(spellings.AMBIGUOUS_NUMBER) & self.cells.str.contains(mark)
        if ambiguous.any():
            fix = "set the read option decimal or thousands to that mark"
            self._refuse(ambiguous, "could have a decimal mark or a thousands separator", fix)

    def _dates(self) -> pl.Series:
        stated = self.part.options.date_order
        first, *others = (
            spellings.dates(self.cells, order, is_stated=order == stated) for order in self.column.date_orders
        )
        for other in others:
            if (differ := first != other).any():
                fix = f"set the read option date_order to {' or '.join(self.column.date_orders)}"
                self._refuse(differ, "is a date whose order of day and month is ambiguous", fix)
        if not first.count():
            return self._complete(first, "is not a date in a known spelling, such as 2024-01-31 15:30")
        return self._complete(
            first, f"is not a date in the order of the others ({self.column.date_orders[0]})"
        )

    def _text(self) -> pl.Series:
        if self.column.words and self._are_known(self._coded.unique()):
            return self._coded
        values = self._words.unique().drop_nulls().cast(pl.String)
        if self.part.options.encoding is None and values.str.contains("\ufffd").any():
            self._refuse(self.cells.str.contains("\ufffd"), "")
        self._refuse_na_among_codes(values)
        n_numbers, n_words = count_numbers_and_words(values)
        n_words = max(n_words, self.column.n_words)
        if self.column.kind == "text" and n_numbers and are_mostly_numbers(n_numbers, n_words):
            self._refuse(self.cells.str.contains(NUMBER_LIKE), "is a number in a column that starts as text")
        if self.column.kind == "text" and len(values) <= MAX_TERMS:
            self._refuse_other_case(values)
        return self._words

    def _refuse_na_among_codes(self, values: pl.Series) -> None:
        options = self.part.options
        is_stated = "NA" in {*options.missing_values, *options.text_values}
        are_codes = values.str.contains("^[A-Z]{2,5}$").all() and values.str.contains("^..$").any()
        if is_stated or not are_codes or "YES" in values:
            return
        is_na = self.stored.str.strip_chars() == "NA"
        # R quotes all text, so that a bare NA is missing.
        if is_na.any() and (self.batch.quotes("NA") or not self.batch.quotes(values.sort()[0])):
            fix = "add it to the read option text_values or missing_values"
            self._refuse(is_na, "could be a code like the others or a missing value", fix)

    def _are_known(self, values: pl.Series) -> bool:
        """Whether earlier batches had each of these, spelled just so."""
        return all(word is None or self.column.words.get(word.casefold()) == word for word in values)

    def _refuse_other_case(self, values: pl.Series) -> None:
        """North may be a slip for north, but Aa and AA are two genotypes."""
        words = self.column.words
        if self._are_known(values):
            return
        for word in self.cells.drop_nulls().unique(maintain_order=True):
            if (first := words.setdefault(word.casefold(), word)) != word:
                fix = "correct it, or declare the column categorical to keep the two apart"
                self._refuse(self.cells == word, f"differs from {first[:60]!r} only in letter case", fix)

    def _complete(self, values: pl.Series, problem: str) -> pl.Series:
        if values.null_count() > self.cells.null_count():
            self._refuse(values.is_null() & self.cells.is_not_null(), problem)
        return values

    def _refuse(self, where: pl.Series, problem: str, fix: str = _TEXT_FIX) -> NoReturn:
        row = where.arg_true()[0]
        cell = self.cells[row] or self.stored[row]
        if "\ufffd" in cell:
            problem, fix = "is not UTF-8 text", "set the read option encoding, for example to cp1252"
        elif cell == self.column.name:
            problem, fix = "repeats the header", "remove the line"
        elif fix == _TEXT_FIX and self.column.kind == "number" and self.column.n_words > 1:
            fix = "the column holds text, which can only be a predictor"
        elif fix == _TEXT_FIX and self.batch.progress == 1 and row >= max(1, len(self.cells) - 3):
            fix += "; to leave out a footer, set the read option skip_footer"
        raise ValueError(
            f"{self.batch.locate(row)}, column {self.column.name!r}: {cell[:60]!r} {problem}; {fix}"
        )


def exceeds_float(numbers: pl.Series) -> bool:
    """Whether any of `numbers` lies where float64 no longer holds every whole number."""
    return any(abs(end or 0) >= 2**53 for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type,operator]


def count_numbers_and_words(values: pl.Series) -> tuple[int, int]:
    """A band such as 1-19 or 20+ counts as three words: it is no slip, and stands beside numbers like 0."""
    n_numbers = int(values.str.contains(NUMBER_LIKE).sum())
    return n_numbers, len(values) - n_numbers + 2 * int(values.str.contains(spellings.BAND).sum())


def are_mostly_numbers(n_numbers: int, n_words: int) -> bool:
    """A few numbers among many words are names too, as 911 is among cars."""
    return 3 * n_numbers >= n_words


def present(cells: pl.Series, options: ReadOptions, missing: frozenset[str]) -> pl.Series:
    """Trimmed cells, with null for those that mean missing."""
    cells = cells.str.strip_chars().str.strip_chars("\0")
    return blank(cells, cells.is_in(list((missing - {*options.text_values}) | {*options.missing_values})))


def blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(~where).then(cells)).to_series() if where.any() else cells


def respell(cells: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change` applied to the cells as text. It is quick for a few distinct values that need no change."""
    values = cells.unique().cast(pl.String)
    return cells if change(values).equals(values) else change(cells.cast(pl.String))
