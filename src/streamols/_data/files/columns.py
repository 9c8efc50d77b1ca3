"""One type for each column, settled before the first batch and enforced on every cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from streamols._data.files import spellings
from streamols._data.files.cells import (
    BOOLEANS,
    TextCells,
    are_mostly_numbers,
    blank,
    count_numbers_and_words,
    exceeds_float,
    present,
    respell,
)
from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part, Request
from streamols._data.files.spellings import MISSING, MISSING_VALUE

Kind = Literal["number", "date", "boolean", "text", "label", "other"]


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
    missing: frozenset[str] = MISSING
    """The spellings of missing among its text or labels."""
    words: dict[str, str] = field(default_factory=dict)
    """The text that this pass has met so far, by its case-folded form."""

    def read(self, batch: FileBatch, part: Part, request: Request) -> pl.Series:
        cells = batch.frame[self.name]
        if cells.dtype == pl.String and part.declared_type(self.name, request) is None:
            cells = TextCells(self, batch, part).read()
        elif cells.null_count() < len(cells) and self.kind not in (_kind_of(cells.dtype), "label"):
            raise ValueError(
                f"column {self.name!r} holds {cells.dtype} values in {part.title}, where a {self.kind} is "
                "expected: give it the same type in every file, and a numeric one if it is the response"
            )
        if codes := list(part.options.missing_values):
            codes += [code.replace(",", ".") for code in codes if part.decimal == ","]
            cells = _without(cells, codes)
        return self._conform(cells, request.levels.get(self.name, ())).alias(self.name)

    def _conform(self, cells: pl.Series, levels: Sequence[str]) -> pl.Series:
        def label(text: pl.Series) -> pl.Series:
            return text if self.n_words else text.zip_with(text.is_in(levels), _label(text))

        if self.kind == "number":
            if cells.dtype.is_decimal() and cells.dtype.scale == 0:  # type: ignore[attr-defined]
                whole = cells.cast(pl.Int64, strict=False)
                cells = whole if whole.null_count() == cells.null_count() else cells
            if cells.dtype.is_integer() and exceeds_float(cells):
                return cells
            # The rank of a fit allows for rounding in float32, so that type has to stay visible.
            return cells if cells.dtype in (pl.Float32, pl.Float64) else cells.cast(pl.Float64)
        if self.dtype is None and cells.dtype == pl.Categorical:
            return respell(cells, label) if self.kind == "label" else cells
        if self.dtype is None and self.kind == "label":
            cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
            return respell(cells.cast(pl.String), label)
        fallback = {"date": pl.Datetime("us"), "boolean": pl.Boolean()}.get(self.kind, pl.String())
        return cells.cast(self.dtype or fallback)


def _label(text: pl.Series) -> pl.Series:
    """One spelling for what writers spell differently: 1.0 and 1, TRUE and true, a day and its midnight."""
    text = text.replace(["true", "TRUE", "false", "FALSE"], ["True", "True", "False", "False"])
    return text.str.replace(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?$", "${1}${2}")


def settle(parts: Sequence[Part], request: Request) -> list[Column]:
    """Take the types that the parts declare, and for the other columns read on until the cells show one."""
    columns = {name: _declared(name, parts, request) for name in request.columns}
    seen = {name: pl.Series(dtype=pl.String) for name, column in columns.items() if column is None}
    for part in parts:
        names = [name for name in seen if part.declared_type(name, request) is None]
        for frame in part.samples(names) if names else ():
            for name in _plain_numbers(frame, part.options) & {n for n in seen if not len(seen[n])}:
                columns[name] = Column(name, "number")
                del seen[name]
            for name in seen.keys() & names:
                values = present(frame[name].unique(), part.options, MISSING | MISSING_VALUE).drop_nulls()
                seen[name] = pl.concat([seen[name].head(1000), values]).unique(maintain_order=True)
                if len(seen[name]):
                    columns[name] = column = _likeliest(name, seen[name], part.options)
                    # A lone word may stand for missing numbers, and 13/02/2024 may follow 01/02/2024.
                    if column.n_words != 1 and len(column.date_orders) == 1:
                        del seen[name]
            if seen.keys().isdisjoint(names):
                break
    return [
        replace(column, kind="number", dtype=None)
        if column and column.kind == "text" and name in request.numbers
        else column or Column(name, "number")
        for name, column in columns.items()
    ]


def _plain_numbers(frame: pl.DataFrame, options: ReadOptions) -> set[str]:
    """The columns of nothing but numbers as programs write them, found in one step for all."""
    if options.missing_values or not frame.height:
        return set()
    are_plain = frame.select(pl.all().cast(pl.Float64, strict=False).is_finite().fill_null(False).all())
    return {name for name, is_plain in are_plain.row(0, named=True).items() if is_plain}


def _declared(name: str, parts: Sequence[Part], request: Request) -> Column | None:
    types = [part.declared_type(name, request) for part in parts]
    declared = [dtype for dtype in types if dtype is not None and dtype != pl.Null]
    shared = declared[0] if None not in types and len(set(declared)) == 1 else None
    enums = [dtype for dtype in declared if isinstance(dtype, pl.Enum)]
    if len(enums) == len(types):
        orders = sorted((enum.categories for enum in enums), key=len, reverse=True)
        levels = pl.concat(orders).unique(maintain_order=True)
        shared = pl.Enum(levels.sort() if all(order.is_sorted() for order in orders) else levels)
    if name in request.labels:
        return (
            _labels(name, parts[types.index(None)], request)
            if None in types
            else Column(name, "label", shared)
        )
    # Dates written as text still have to show their order.
    if not declared or (None in types and _kind_of(declared[0]) == "date"):
        return None
    return Column(name, _kind_of(declared[0]), shared)


def _labels(name: str, part: Part, request: Request) -> Column:
    """Labels that are numbers, dates or booleans have other spellings, and a dot among them is a gap."""
    gaps = MISSING | MISSING_VALUE
    samples = (
        present(frame[name].unique(), part.options, gaps).drop_nulls() for frame in part.samples([name])
    )
    if (values := next(filter(len, samples), None)) is None:
        return Column(name, "label")
    if values.str.contains(rf"{spellings.NUMBER_LIKE}|^\d{{4}}-\d\d-\d\d|^(?i:true|false)$").all():
        return Column(name, "label", missing=MISSING | MISSING_VALUE.difference(request.levels.get(name, ())))
    n_numbers, n_words = count_numbers_and_words(values)
    return Column(name, "label", n_words=0 if are_mostly_numbers(n_numbers, n_words) else n_words)


def _kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "date" if dtype in (pl.Date, pl.Datetime) else "boolean" if dtype == pl.Boolean else "other"


def _likeliest(name: str, values: pl.Series, options: ReadOptions) -> Column:
    """The kind of a column with these distinct values."""
    if values.cast(pl.Float64, strict=False).null_count() == 0:
        return Column(name, "number")
    n_numbers, n_words = count_numbers_and_words(values)
    stated = options.date_order
    if 2 * values.str.contains(spellings.DATE_LIKE).sum() >= len(values):
        orders = dict.fromkeys([stated, "ymd"] if stated else spellings.DATE_ORDERS)
        fits = {order: spellings.dates(values, order, is_stated=order == stated).count() for order in orders}
        if 2 * (best := max(fits.values())) >= len(values):
            likeliest = tuple(order for order in orders if fits[order] == best)
            return Column(name, "date", date_orders=likeliest[:1] if stated else likeliest)
    if values.str.contains(spellings.FULL_DATE).all():
        return Column(name, "date")
    if 2 * values.str.to_lowercase().is_in(list(BOOLEANS)).sum() > len(values):
        return Column(name, "boolean")
    # 12 kg and 15 kg are numbers with a unit; 1st and 2nd are not.
    units = values.str.extract(r"^[-−]?\d[\d.,]*\s?([^\d.,+]+[23]?)$")
    has_unit = 2 * units.count() > len(values) > 2 and units.drop_nulls().n_unique() == 1
    is_amount = 2 * values.str.contains(spellings.AMOUNT).sum() > len(values)
    if has_unit or is_amount or are_mostly_numbers(n_numbers, n_words):
        return Column(name, "number")
    return Column(name, "text", n_words=n_words)


def _without(cells: pl.Series, missing_values: Sequence[str]) -> pl.Series:
    codes = pl.Series(missing_values)
    if cells.dtype.is_numeric():
        return blank(cells, cells.is_in(codes.cast(cells.dtype, strict=False).drop_nulls().implode()))
    if _kind_of(cells.dtype) != "text":
        return cells
    return blank(cells, respell(cells, _label).cast(pl.String).is_in(_label(codes).implode()))
