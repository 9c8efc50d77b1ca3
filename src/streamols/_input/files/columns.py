"""One type for each column, settled before the first batch and enforced on every cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

import polars as pl

from streamols._input.files import spellings
from streamols._input.files.options import ReadOptions
from streamols._input.files.part import FileBatch, Part, Request
from streamols._input.files.spellings import MISSING, MISSING_VALUE, NUMBER_LIKE

Kind = Literal["number", "date", "boolean", "text", "label", "other"]

_TEXT_FIX = "correct it, add it to the read option missing_values, or declare the column categorical"
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Column:
    """How to read one column from any part."""

    name: str
    kind: Kind
    dtype: pl.DataType | None = None
    """The type that the parts declare, where they agree."""
    date_orders: tuple[str, ...] = ("ymd",)
    """The orders that fit the dates equally well."""
    n_words: int = 0
    """How many distinct words showed that the column is text."""

    def read(self, batch: FileBatch, part: Part, request: Request) -> pl.Series:
        cells = batch.frame[self.name]
        if cells.dtype == pl.String and part.declared_type(self.name, request) is None:
            cells = _TextCells(self, batch, part).read()
        elif cells.null_count() < len(cells) and self.kind not in (_kind_of(cells.dtype), "label"):
            raise ValueError(
                f"column {self.name!r} holds {cells.dtype} values in {part.title}, where a {self.kind} is "
                "expected: give it the same type in every file, and a numeric one if it is the response"
            )
        if part.options.missing_values:
            cells = _without(cells, part.options.missing_values)
        return self._conform(cells).alias(self.name)

    def _conform(self, cells: pl.Series) -> pl.Series:
        if self.kind == "number":
            if cells.dtype.is_decimal() and cells.dtype.scale == 0:  # type: ignore[attr-defined]
                whole = cells.cast(pl.Int64, strict=False)
                cells = whole if whole.null_count() == cells.null_count() else cells
            if cells.dtype.is_integer() and exceeds_float(cells):
                return cells
            # The rank of a fit allows for rounding in float32, so that type has to stay visible.
            return cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
        if self.kind == "label" and self.dtype is None:
            return _respell(
                (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String), _label
            )
        fallback = {"date": pl.Datetime("us"), "boolean": pl.Boolean()}.get(self.kind, pl.String())
        return cells.cast(self.dtype or fallback)


def _label(text: pl.Series) -> pl.Series:
    """One spelling for what writers spell differently: 1.0 and 1, TRUE and true, a day and its midnight."""
    text = text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
    return text.str.replace(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?$", "${1}${2}")


def _respell(cells: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change(cells)`, which is quick for a few distinct values that need no change."""
    values = cells.unique()
    return cells if change(values).equals(values) else change(cells)


def exceeds_float(numbers: pl.Series) -> bool:
    """Whether any of `numbers` lies where float64 no longer holds every whole number."""
    return any(abs(end or 0) >= 2**53 for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type,operator]


def settle(name: str, parts: Sequence[Part], request: Request) -> Column:
    """Take the type that the parts declare, or else read on until their cells show one."""
    types = [part.declared_type(name, request) for part in parts]
    declared = [dtype for dtype in types if dtype is not None and dtype != pl.Null]
    shared = declared[0] if None not in types and len(set(declared)) == 1 else None
    enums = [dtype for dtype in declared if isinstance(dtype, pl.Enum)]
    if len(enums) == len(types):
        orders = sorted((enum.categories for enum in enums), key=len, reverse=True)
        levels = pl.concat(orders).unique(maintain_order=True)
        shared = pl.Enum(levels.sort() if all(order.is_sorted() for order in orders) else levels)
    if name in request.labels:
        return Column(name, "label", shared)
    kind = _kind_of(declared[0]) if declared else None
    if kind is None or (kind == "date" and None in types):
        untyped = [part for part, dtype in zip(parts, types, strict=True) if dtype is None]
        column = _infer(name, untyped)
    else:
        column = Column(name, kind, shared)
    return Column(name, "number") if name in request.numbers and column.kind == "text" else column


def _kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "date" if dtype in (pl.Date, pl.Datetime) else "boolean" if dtype == pl.Boolean else "other"


def _infer(name: str, parts: Sequence[Part]) -> Column:
    column, seen = Column(name, "number"), pl.Series(dtype=pl.String)
    for part in parts:
        for cells in part.samples(name):
            values = _present(cells.unique(), part.options, MISSING | MISSING_VALUE).drop_nulls()
            seen = pl.concat([seen.head(1000), values]).unique(maintain_order=True)
            if len(seen):
                column = _likeliest(name, seen, part.options)
                # A lone word may stand for missing numbers, and 13/02/2024 may follow 01/02/2024.
                if column.n_words != 1 and len(column.date_orders) == 1:
                    return column
    return column


def _likeliest(name: str, values: pl.Series, options: ReadOptions) -> Column:
    """The kind of a column with these distinct values."""
    n_numbers = int(values.str.contains(NUMBER_LIKE).sum())
    if values.cast(pl.Float64, strict=False).null_count() == 0:
        return Column(name, "number")
    stated = options.date_order
    if 2 * values.str.contains(r"^\w+[-/. ]+\w+[-/., ]+\d").sum() >= len(values):
        orders = dict.fromkeys([stated, "ymd"] if stated else spellings.DATE_ORDERS)
        fits = {order: spellings.dates(values, order, is_stated=order == stated).count() for order in orders}
        if 2 * (best := max(fits.values())) >= len(values):
            likeliest = tuple(order for order in orders if fits[order] == best)
            return Column(name, "date", date_orders=likeliest[:1] if stated else likeliest)
    if 2 * values.str.to_lowercase().is_in(list(_BOOLEANS)).sum() > len(values):
        return Column(name, "boolean")
    # 12 kg and 15 kg are numbers with a unit; 1st and 2nd are not.
    units = values.str.extract(r"^[-−]?\d[\d.,]*\s?([^\d.,+]+[23]?)$")
    has_unit = 2 * units.count() > len(values) > 2 and units.drop_nulls().n_unique() == 1
    if has_unit or _are_mostly_numbers(n_numbers, len(values) - n_numbers):
        return Column(name, "number")
    return Column(name, "text", n_words=len(values))


def _are_mostly_numbers(n_numbers: int, n_words: int) -> bool:
    """A few numbers among many words are names too, as 911 is among cars."""
    return 3 * n_numbers >= n_words


def _present(cells: pl.Series, options: ReadOptions, missing: frozenset[str]) -> pl.Series:
    """Trimmed cells, with null for those that mean missing."""
    cells = cells.str.strip_chars().str.strip_chars("\0")
    return _blank(cells, cells.is_in(list((missing - {*options.text_values}) | {*options.missing_values})))


def _without(cells: pl.Series, missing_values: Sequence[str]) -> pl.Series:
    codes = pl.Series(missing_values)
    if cells.dtype.is_numeric():
        return _blank(cells, cells.is_in(codes.cast(cells.dtype, strict=False).drop_nulls().implode()))
    return (
        _blank(cells, cells.cast(pl.String).is_in(codes.implode()))
        if _kind_of(cells.dtype) == "text"
        else cells
    )


def _blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(~where).then(cells)).to_series() if where.any() else cells


class _TextCells:
    """One batch of a column that is stored as text."""

    def __init__(self, column: Column, batch: FileBatch, part: Part) -> None:
        self.column, self.batch, self.part = column, batch, part
        self.stored = batch.frame[column.name]
        if column.kind in ("text", "label"):
            self.cells = _respell(
                self.stored, lambda text: _present(text, part.options, MISSING).str.normalize("NFC")
            )
        else:
            self.cells = _present(self.stored, part.options, MISSING | MISSING_VALUE)

    def read(self) -> pl.Series:
        match self.column.kind:
            case "text" | "label":
                return self._text()
            case "date":
                return self._dates()
            case "boolean":
                truths = self.cells.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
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
            self._refuse_ambiguous("[.,]" if self.part.continental else ",")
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
        return self._complete(
            first, f"is not a date in the order of the others ({self.column.date_orders[0]})"
        )

    def _text(self) -> pl.Series:
        cells, options = self.cells, self.part.options
        values = cells.drop_nulls().unique()
        if options.encoding is None and values.str.contains("\ufffd").any():
            self._refuse(cells.str.contains("\ufffd"), "")
        is_open = "NA" not in {*options.missing_values, *options.text_values}
        are_codes = values.str.contains("^[A-Z]{2,5}$").all() and values.str.contains("^..$").any()
        if (
            is_open
            and are_codes
            and "YES" not in values
            and (is_na := self.stored.str.strip_chars() == "NA").any()
        ):
            fix = "add it to the read option text_values or missing_values"
            self._refuse(is_na, "could be a code like the others or a missing value", fix)
        n_numbers = int(values.str.contains(NUMBER_LIKE).sum())
        n_words = max(len(values) - n_numbers, self.column.n_words)
        if self.column.kind == "text" and n_numbers and _are_mostly_numbers(n_numbers, n_words):
            self._refuse(cells.str.contains(NUMBER_LIKE), "is a number in a column that starts as text")
        return cells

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
        elif fix == _TEXT_FIX and self.batch.progress == 1 and len(self.cells) - row <= 3:
            fix += "; to leave out a footer, set the read option skip_footer"
        raise ValueError(
            f"{self.batch.locate(row)}, column {self.column.name!r}: {cell[:60]!r} {problem}; {fix}"
        )
