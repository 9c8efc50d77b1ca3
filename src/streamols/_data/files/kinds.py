"""What a column holds, by its declared type or by its values."""

from typing import Literal, NamedTuple

import polars as pl

from streamols._data.files import spellings

Kind = Literal["number", "date", "duration", "boolean", "text", "label", "other"]


class Likeliest(NamedTuple):
    kind: Kind
    values: frozenset[str] = frozenset()
    """Those that showed it, of text and dates."""
    date_orders: tuple[str, ...] = ("ymd",)
    """The orders that fit the dates equally well."""


def kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    return "boolean" if dtype == pl.Boolean else "other"


def likeliest(values: pl.Series, stated_order: str | None) -> Likeliest:
    """The kind of a column with these distinct values."""

    def most(pattern: str) -> bool:
        return 2 * values.str.contains(pattern).sum() > len(values)

    if values.cast(pl.Float64, strict=False).null_count() == 0:
        return Likeliest("number")
    if not values.str.contains(r"\d|^(?i:true|false|[-+]?inf)").any():
        return Likeliest("text", frozenset(values))
    if 2 * values.str.contains(spellings.DATE_LIKE).sum() >= len(values):
        orders = dict.fromkeys([stated_order, "ymd"] if stated_order else spellings.DATE_ORDERS)
        fits = {order: spellings.dates(values, order, order == stated_order).count() for order in orders}
        if 2 * (best := max(fits.values())) >= len(values):
            fitting = tuple(order for order in orders if fits[order] == best)
            return Likeliest("date", frozenset(values), fitting[:1] if stated_order else fitting)
    if most(r"^-?\d+ days? \+?\d+:\d\d:\d\d"):
        return Likeliest("duration")
    if values.str.contains(spellings.FULL_DATE).all():
        return Likeliest("date")
    if most("^(?i:true|false)$"):
        return Likeliest("boolean")
    # 12 kg and 15 kg are numbers with a unit; 1st and 2nd are not.
    units = values.str.extract(r"^[-−]?\d[\d.,]*\s?([^\d.,+]+[23]?)$").drop_nulls()
    has_unit = 2 * len(units) > len(values) > 1 and units.n_unique() == 1
    if has_unit or most(spellings.AMOUNT) or are_mostly_numbers(values):
        return Likeliest("number")
    return Likeliest("text", frozenset(values))


def are_mostly_numbers(values: pl.Series) -> bool:
    """A few numbers among many words are names too, as 911 is among cars.

    A band such as 1-19 or 20+ counts as three words: it is no slip, and stands beside numbers like 0.
    """
    n_numbers, n_bands = (
        int(values.str.contains(form).sum()) for form in (spellings.NUMBER_LIKE, spellings.BAND)
    )
    return 3 * n_numbers >= len(values) - n_numbers + 2 * n_bands
