"""One kind for each column, settled before the first batch and enforced on every cell."""

import re
from collections.abc import Sequence

import polars as pl

from streamols._data.batch import Series
from streamols._data.files import coding, spellings
from streamols._data.files.cells import TextCells, blank, exceeds_float, present
from streamols._data.files.kinds import Likeliest, kind_of, likeliest
from streamols._data.files.part import Part, StoredRows
from streamols._data.files.spellings import GAPS
from streamols._data.files.words import Vocabulary
from streamols._data.reading import ReadOptions
from streamols._data.request import Request
from streamols._data.synonyms import code_for_label
from streamols._data.zones import OFFSET, unclear_zone

_DEFAULT_TYPES = {"date": pl.Datetime("us"), "duration": pl.Duration("us"), "boolean": pl.Boolean()}


class ColumnReader:
    """Reads one column from any part, for one pass. `dtype` is the type that the parts agree on, if any."""

    def __init__(
        self, name: str, guess: Likeliest, dtype: pl.DataType | None, parts: Sequence[Part], request: Request
    ) -> None:
        self.name, self.kind, self._guess, self._dtype = name, guess.kind, guess, dtype
        self._parts, self._request = parts, request
        if self.kind == "text" and name in request.numbers:
            self.kind, self._dtype = "number", None
        is_text = self.kind in ("text", "label") and not all(part.is_typed(name) for part in parts)
        self._vocabulary = Vocabulary(name, guess, parts, request) if is_text else None
        self._orders = guess.date_orders
        if len(self._orders) > 1 and len(known := parts[0].earlier.found(name) & {*self._orders}) == 1:
            self._orders = tuple(known)
        hidden = [part.hidden_codes(name, request) for part in parts]
        self.hidden_codes = set[str]().union(*hidden)
        self._are_labelled_alike = all(own == self.hidden_codes for own in hidden)
        # Codes go on as Arrow's, if nothing is left to do: polars's categories would cost two more passes.
        self._takes_codes = (
            self.kind in ("text", "label")
            and self._dtype in (None, pl.String)
            and name not in request.zoneless
            and not any(part.options.missing_values for part in parts)
        )

    def read(self, rows: StoredRows) -> Series:
        part = rows.part
        if not self._are_labelled_alike:
            self._require_labels(rows)
        if self._takes_codes and self.name in rows.coded:
            return rows.coded[self.name]
        cells = part.labelled(rows.column(self.name), self._request)
        if self.name in self._request.zoneless and (
            part.names.index(self.name) in part.zoned_places
            or (kind_of(cells.dtype) == "text" and cells.cast(pl.String).str.contains(OFFSET).any())
        ):
            raise unclear_zone(self.name)
        if cells.dtype == pl.String and not part.is_typed(self.name):
            found = self._from_text(rows)
            if self._takes_codes and not isinstance(found, pl.Series):
                return found
            cells = coding.as_polars(self.name, found)
        elif cells.null_count() < len(cells) and self.kind not in (kind_of(cells.dtype), "label"):
            stored = part.declared_type(self.name, self._request) or cells.dtype
            raise ValueError(
                f"column {self.name!r} holds {stored} values in {part.title}, where a {self.kind} is "
                "expected: give it the same type in every file, and a numeric one if it is the response"
            )
        elif self._takes_codes and cells.dtype == pl.String and (coded := coding.coded(cells)) is not None:
            return coded
        if codes := list(part.options.missing_values):
            codes += [code.replace(",", ".") for code in codes if part.mark(self.name) == ","]
            cells = _without(cells, codes)
        if self.kind == "label" and self._dtype is None:
            cells = part.spelled(cells)
        return self._conform(cells).alias(self.name)

    def finish(self) -> set[str]:
        """Make the checks that need every row, and tell which spellings the pass found."""
        if self._vocabulary:
            self._vocabulary.finish()
        if self.kind == "number":
            marks = {
                p: mark for p in self._parts if (mark := p.mark(self.name)) and not p.is_typed(self.name)
            }
            return {*marks.values(), *(f"separator {p.separator}" for p in marks if p.separator)}
        # A month's name or a leading year says nothing about 01/02/2024.
        is_telling = self.kind == "date" and any(re.match(r"\d\d?[-/. ]+\d", v) for v in self._guess.values)
        return set(self._orders) if is_telling and len(self._orders) == 1 else set()

    def _require_labels(self, rows: StoredRows) -> None:
        codes = self.hidden_codes - rows.part.hidden_codes(self.name, self._request)
        found = spellings.label(rows.column(self.name).unique().cast(pl.String).str.strip_chars())
        if bare := codes.intersection(found):
            raise code_for_label(f"column {self.name!r}", f"{min(bare)} ({rows.part.title})")

    def _from_text(self, rows: StoredRows) -> Series:
        if self._vocabulary:
            return self._vocabulary.read(rows)
        if self.kind == "number":
            holds_text = self._guess.kind == "text" and len(self._guess.values) > 1
            return TextCells(rows.text_of(self.name), rows).numbers(holds_text)
        cells = TextCells(rows.frame[self.name], rows)
        if self.kind == "date":
            return cells.dates(self._orders, allows_months=self.name in self._request.dates)
        return cells.durations() if self.kind == "duration" else cells.booleans()

    def _conform(self, cells: pl.Series) -> pl.Series:
        if self.kind == "number":
            if isinstance(cells.dtype, pl.Decimal):
                whole = cells.cast(pl.Int64, strict=False)
                is_whole = cells.dtype.scale == 0 and whole.null_count() == cells.null_count()
                cells = whole if is_whole else cells.cast(pl.String)  # the direct cast rounds wrongly
            if cells.dtype.is_integer() and exceeds_float(cells):
                return cells
            # The rank of a fit allows for rounding in float32, so that type has to stay visible.
            return cells if cells.dtype in (pl.Float32, pl.Float64) else cells.cast(pl.Float64)
        if self._dtype is None and cells.dtype == pl.Categorical:
            return cells
        if self._dtype is None and self.kind == "label" and kind_of(cells.dtype) != "text":
            cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
            return cells if cells.dtype == pl.Duration else spellings.label(cells.cast(pl.String))
        return cells.cast(self._dtype or _DEFAULT_TYPES.get(self.kind, pl.String()))


def settle(parts: Sequence[Part], request: Request) -> list[ColumnReader]:
    """Take the types that the parts declare, and for the other columns read on until the cells show one."""
    declared = {name: _declared(name, parts, request) for name in request.columns}
    guesses = {name: guess for name, (guess, _) in declared.items() if guess}
    seen = {name: pl.Series(dtype=pl.String) for name in request.columns if name not in guesses}
    for part in parts:
        names = [name for name in seen if not part.is_typed(name)]
        for frame in part.samples(names) if names else ():
            for name in _plain_numbers(frame, part.options) & {n for n in seen if not len(seen[n])}:
                del seen[name]
            for name in seen.keys() & names:
                missing = GAPS if part.key(name) is None else {""}
                values = present(frame[name].unique(), part.options, missing).drop_nulls()
                seen[name] = pl.concat([seen[name].head(1000), values]).unique(maintain_order=True)
                if len(seen[name]):
                    guesses[name] = guess = likeliest(seen[name], part.options.date_order)
                    # A lone word may stand for missing numbers, and 13/02/2024 may follow 01/02/2024.
                    if (guess.kind != "text" or len(guess.values) > 1) and len(guess.date_orders) == 1:
                        del seen[name]
            if seen.keys().isdisjoint(names):
                break
    for name in (request.dates | request.durations) - request.numeric:
        known = Likeliest("date" if name in request.dates else "duration")
        if name in declared and not declared[name][0] and guesses.get(name, known).kind != "date":
            guesses[name] = known
        guesses.setdefault(name, known)
    number = Likeliest("number")
    return [ColumnReader(n, guesses.get(n, number), declared[n][1], parts, request) for n in request.columns]


def stored_type(name: str, parts: Sequence[Part]) -> pl.DataType:
    """The type of an id: that which the parts share, or else whole numbers if nothing is lost, or text."""
    types = {part.declared_type(name, Request([], numeric=frozenset([name]))) for part in parts} - {pl.Null()}
    if None not in types:
        shared = types.pop() if len(types) == 1 else None
        return shared if shared and kind_of(shared) != "text" else pl.String()
    # Only all the rows can tell that none is like 007.
    texts = (as_stored(rows, name).cast(pl.String) for part in parts for rows in part.batches([name]))
    are_whole = all(text.cast(pl.Int64, strict=False).cast(pl.String).equals(text) for text in texts)
    return pl.Int64() if are_whole else pl.String()


def as_stored(rows: StoredRows, name: str) -> pl.Series:
    cells = rows.column(name)
    return cells if rows.part.is_typed(name) else cells.str.strip_chars().replace("", None)


def as_kept(rows: StoredRows, name: str, dtype: pl.DataType) -> Series:
    cells = as_stored(rows, name)
    return rows.part.zoned((rows.part.spelled(cells) if dtype == pl.String else cells).cast(dtype))


def _plain_numbers(frame: pl.DataFrame, options: ReadOptions) -> set[str]:
    """The columns of nothing but numbers as programs write them, found in one step for all."""
    if options.missing_values or not frame.height:
        return set()
    are_plain = frame.select(pl.all().cast(pl.Float64, strict=False).is_finite().fill_null(False).all())
    return {name for name, is_plain in are_plain.row(0, named=True).items() if is_plain}


def _declared(
    name: str, parts: Sequence[Part], request: Request
) -> tuple[Likeliest | None, pl.DataType | None]:
    """The kind, unless the cells have to show it, and the type if the parts agree on one."""
    types = [part.declared_type(name, request) for part in parts]
    declared = [dtype for dtype in types if dtype is not None and dtype != pl.Null]
    shared = declared[0] if None not in types and len(set(declared)) == 1 else None
    enums = [dtype for dtype in declared if isinstance(dtype, pl.Enum)]
    if len(enums) == len(types):
        orders = sorted((enum.categories for enum in enums), key=len, reverse=True)
        levels = pl.concat(orders).unique(maintain_order=True)
        shared = pl.Enum(levels.sort() if all(order.is_sorted() for order in orders) else levels)
    if name in request.labels or name in request.levels:
        return Likeliest("label"), shared
    # Dates written as text still have to show their order.
    if not declared or (None in types and kind_of(declared[0]) == "date"):
        return None, None
    return Likeliest(kind_of(declared[0])), shared


def _without(cells: pl.Series, missing_values: Sequence[str]) -> pl.Series:
    codes = pl.Series(missing_values)
    if cells.dtype.is_numeric():
        return blank(cells, cells.is_in(codes.cast(cells.dtype, strict=False).drop_nulls().implode()))
    if kind_of(cells.dtype) != "text":
        return cells
    values = cells.unique().cast(pl.String)
    gaps = values.filter(spellings.label(values).is_in(spellings.label(codes).implode()))
    return blank(cells, cells.cast(pl.String).is_in(gaps.implode())) if len(gaps) else cells
