"""Text as the levels of a factor. What is checked of them holds over the whole pass, however it is cut."""

import unicodedata
from collections.abc import Callable, Sequence

import polars as pl

from streamols._cached import cached
from streamols._data.batch import Series
from streamols._data.errors import MAX_TERMS
from streamols._data.files import coding, spellings
from streamols._data.files.cells import TextCells, blank, present
from streamols._data.files.kinds import Likeliest, are_mostly_numbers, likeliest
from streamols._data.files.part import Part, StoredRows
from streamols._data.files.spellings import GAPS, MISSING, MISSING_VALUE
from streamols._data.request import Request


class Vocabulary:
    """The words that one pass has met in a column."""

    def __init__(self, name: str, guess: Likeliest, parts: Sequence[Part], request: Request) -> None:
        self._name, self._guess, self._parts = name, guess, parts
        self._levels = frozenset(request.levels.get(name, ())) - {""}
        self._allows_slips = name in request.labels
        self._words = set(self._levels)
        self._by_stem = {} if self._allows_slips else {_stem(level): level for level in self._levels}
        self._plain: set[str] = set()  # cells that passed every check, and need no change
        self._na_place, self._is_na_doubtful = "", False
        self._are_codes, self._has_short_code = True, False
        self._note_codes(pl.Series(list(self._levels), dtype=pl.String))

    def read(self, rows: StoredRows) -> Series:
        stored, part = rows.frame[self._name], rows.part
        if (coded := coding.coded(stored)) is not None:
            cells = pl.Series(self._name, coded.dictionary.to_pylist(), pl.String)
        else:
            coded = stored.cast(pl.Categorical)
            cells = coded.unique(maintain_order=True).drop_nulls().cast(pl.String)
        if len(cells) <= MAX_TERMS and self._plain.issuperset(cells):
            return coded
        missing = {""} if part.key(self._name) is not None else MISSING - self._levels
        words = present(cells, part.options, missing).str.normalize("NFC")

        def refuse(word: str, *reason: str) -> None:
            TextCells(stored, rows, missing).refuse(stored == cells.filter(words == word)[0], *reason)

        if garbled := part.garbled(words, rows.text):
            refuse(garbled, "is garbled")
        if self._guess.kind == "label":
            words = self._as_labels(words)
        if self._are_codes:
            self._note_codes(words.drop_nulls())
        if self._are_codes:  # still
            self._note_na(cells, words, rows)
            if self._allows_slips and not self._levels and self._is_na_a_code():
                self._note_codes(self._all)  # a missing key would end the pass before `finish`
                self.finish()
        if not self._allows_slips and len(self._words) <= MAX_TERMS:
            self._check(words, refuse)
        if len(cells) <= MAX_TERMS and len(self._plain) <= MAX_TERMS:
            self._plain.update(cells.filter(cells == words))
        return coded if words.equals(cells) else stored.replace_strict(cells, words, return_dtype=pl.String)

    def finish(self) -> None:
        if self._is_na_a_code():
            raise ValueError(
                f"{self._na_place}, column {self._name!r}: 'NA' could be a code like the others or a "
                "missing value; add it to the read option text_values or missing_values"
            )

    def _is_na_a_code(self) -> bool:
        return bool(self._na_place and self._is_na_doubtful and self._are_codes and self._has_short_code)

    def _note_codes(self, words: pl.Series) -> None:
        self._are_codes = words.str.contains("^[A-Z]{2,5}$").all() and "YES" not in words
        self._has_short_code |= self._are_codes and (words.str.len_bytes() == 2).any()

    def _note_na(self, cells: pl.Series, words: pl.Series, rows: StoredRows) -> None:
        """R quotes all text, so that a bare NA among quoted codes is missing."""
        if not self._is_na_doubtful and words.count():
            self._is_na_doubtful = f'"{words.drop_nulls()[0]}"'.encode() not in rows.text
        gaps = cells.filter(words.is_null()).str.strip_chars()
        if "NA" in gaps and "NA" not in rows.part.options.missing_values:
            row = (rows.frame[self._name].str.strip_chars() == "NA").arg_true()[0]
            self._na_place = self._na_place or rows.part.locate(rows.lines, row)
            self._is_na_doubtful |= b'"NA"' in rows.text

    def _check(self, words: pl.Series, refuse: Callable[..., None]) -> None:
        """Each new word has to confirm that the column is text, and be no slip for another."""
        if len(new := [word for word in words.drop_nulls() if word not in self._words]) > MAX_TERMS:
            return
        self._words.update(new)
        unforeseen = [word for word in new if word not in self._guess.values and word not in MISSING_VALUE]
        if self._guess.kind == "text" and unforeseen:
            values = pl.Series(list((self._words | self._guess.values) - MISSING_VALUE))
            if (kind := likeliest(values, self._parts[0].options.date_order).kind) != "text":
                odd = max(unforeseen, key=lambda word: any(map(str.isdigit, word)))
                refuse(odd, f"is a {kind} in a column that starts as text")
        for word in new:
            # North may be a slip for north, but Aa and AA are two genotypes.
            if (first := self._by_stem.setdefault(_stem(word), word)) != word:
                fix = "correct it, or declare the column categorical to keep the two apart"
                is_case = first.casefold() == word.casefold()
                what = "letter case" if is_case else "a full stop, spaces or width"
                refuse(word, f"differs from {first[:60]!r} only in {what}", fix)

    def _as_labels(self, words: pl.Series) -> pl.Series:
        """Labels that are numbers, dates or booleans have other spellings, and a dot among them is a gap."""
        is_new, respelled = ~words.is_in(list(self._levels)), spellings.label(words)
        is_gap = is_new & words.is_in(list(MISSING_VALUE.difference(self._parts[0].options.text_values)))
        if not (is_gap | (is_new & (respelled != words))).any():
            return words
        are_values = len(self._all) and self._all.str.contains(spellings.VALUE).all()
        if are_values or are_mostly_numbers(self._all):
            words = respelled.zip_with(is_new, words)
        return blank(words, is_gap) if are_values else words

    @cached
    def _all(self) -> pl.Series:
        """The column's distinct values. That takes a pass of its own, unless a model knows them."""
        found = set(self._levels - GAPS)
        for part in () if self._levels else self._parts:
            for rows in () if part.is_typed(self._name) else part.batches([self._name]):
                found.update(present(rows.frame[self._name].unique(), part.options, GAPS).drop_nulls())
        return pl.Series(list(found), dtype=pl.String)


def _stem(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).casefold().rstrip(".。").split())
