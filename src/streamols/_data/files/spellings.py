"""Numbers and dates as people write them. Each reader gives null for a cell that it cannot read."""

import re
from collections.abc import Iterable

import polars as pl

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"})
# These could be the name of a level, so they are missing only among numbers, dates and booleans.
MISSING_VALUE = frozenset({".", "None", "none", "na", "Na", "N/a", "NAN", "Null"})
GAPS = MISSING | MISSING_VALUE
NUMBER_LIKE = r"^[-+−–(]?[$€£¥]?\s?[-−–]?([.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?|(?i:inf|infinity))\s?[$€£¥%)-]?$"
# Such as USD 12, <0.5 and 1.2k: not readable, and no levels of a factor either.
AMOUNT = (
    r"""^([A-Z]{3} |[A-Z]{0,2}\p{Sc} ?|kr\.? ?|'|=")-?\d[\d.,]*"?$"""
    r"|^[-<>~]?\d+[.,]\d+( ?[^\d.,-]+|D[-+]\d+)?$"
)
VALUE = rf"{NUMBER_LIKE}|^\d{{4}}-\d\d-\d\d|^(?i:true|false)$"
BAND = r"^\d+(\+| ?[-–] ?\d+)$"
DATE_LIKE = r"^(\w+,? )?\w+[-/. ]+\w+[-/., ]+\d|^\d\d[A-Za-z]{3}\d{4}"
# Such as 3. März 2024, or a time in a named zone: no levels of a factor, even where they cannot be read.
FULL_DATE = r"^\d\d?\.? (de )?\p{L}{3,}\.? (de )?(19|20)\d\d$|(19|20)\d\d.*[T ]\d\d?:\d\d"
AMBIGUOUS_NUMBER = r"^[-+−–]?[$€£¥]?\s?[1-9][0-9]{0,2}[.,][0-9]{3}\s?[$€£¥]?$"

_SPACERS = "'’ \u00a0\u202f\u2009"
# Groups are of three digits, or of two before the last as in India.
_NUMBER = {
    mark: rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}(([{other}{_SPACERS}][0-9]{{3}})+|(,[0-9]{{2}})+,[0-9]{{3}}))"
    rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?$|^[-+]?(?i:inf|infinity)$"
    for mark, other in [(".", ","), (",", ".")]
}

_DATE = r"^(\d{1,4}|[A-Za-z]{3,9})([-/. ])\s*(\d{1,2}|[A-Za-z]{3,9})[-/., ]+(\d{1,4})(?:[T, ]+(\d+:.*))?$"
_DAYS = {"ymd": ["%Y-%m-%d", "%Y-%B-%d"], "dmy": ["%d-%m-%Y", "%d-%B-%Y"], "mdy": ["%m-%d-%Y", "%B-%d-%Y"]}
_TIMES = ["", "%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p"]
_DATE_RESPELLINGS = {
    r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"(\d)(?:st|nd|rd|th)\b": "$1",
    r"\b(?i:sept)\b": "Sep",
    r" ?(?:UTC|GMT)$": "",
    r"^(\d\d)([A-Za-z]{3})(\d{4})\b:?": "$1 $2 $3 ",  # SAS and Stata
    r"^([A-Za-z]{3} +\d+) (\d+:\S+) (\d{4})$": "$1 $3 $2",  # C's ctime
}
DATE_ORDERS = tuple(_DAYS)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that can read every one of `cells`."""
    bare = {cell.strip().strip("$€£¥−–").strip() for cell in cells} - GAPS
    return {mark for mark, pattern in _NUMBER.items() if all(map(re.compile(pattern).match, bare))}


def plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Numbers respelled as a program writes them: without grouping or currency, and with a decimal point."""
    if decimal == "." and cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return cells
    cells = cells.str.replace_all("[−–]", "-")
    if currency := cells.str.extract(r"([$€£¥])").drop_nulls().first():
        cells = cells.str.replace(rf"^(-?)[{currency!s}]\s?|\s?[{currency!s}]$", "$1")
    grouping = f"[{',' if decimal == '.' else '.'}{_SPACERS}]"
    plain = cells.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    return pl.select(pl.when(cells.str.contains(_NUMBER[decimal])).then(plain)).to_series()


def numbers(cells: pl.Series, decimal: str) -> pl.Series:
    return plain_numbers(cells, decimal).cast(pl.Float64, strict=False)


def label(text: pl.Series) -> pl.Series:
    """One spelling for what writers spell differently: 1.0 and 1, TRUE and true, a day and its midnight."""
    text = text.replace(["true", "TRUE", "false", "FALSE"], ["True", "True", "False", "False"])
    return text.str.replace(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?$", "${1}${2}")


def durations(cells: pl.Series) -> pl.Series:
    """Such as 36:30, or 1 days 12:30:00 as pandas writes it."""
    fields = cells.str.extract_groups(r"^(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$")
    days, hours, minutes, seconds = fields.struct.unnest().cast(pl.Float64, strict=False)
    seconds = 86400 * days.fill_null(0) + 3600 * hours + 60 * minutes + seconds.fill_null(0)
    return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _plain_dates(cells: pl.Series) -> pl.Series:
    """Dates as three fields and a time, without a weekday or the like."""
    if cells.str.contains("[A-Za-z]{2}").any():
        for pattern, plain in _DATE_RESPELLINGS.items():
            cells = cells.str.replace(pattern, plain)
    return cells.str.strip_chars()


def dates(cells: pl.Series, order: str, is_stated: bool = False) -> pl.Series:
    """Dates in one order of day, month and year, with or without a time. An offset is converted to UTC."""
    if 0 < 4 * len(values := cells.unique()) < len(cells):
        return cells.replace_strict(values, dates(values, order, is_stated))
    if order == "ymd" and cells.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d[^ ]*)?$").all():
        text = cells.str.replace("T", " ", literal=True)
    else:
        first, mark, second, third, time = (pl.col(str(group)) for group in range(1, 6))
        year = first if order == "ymd" else third
        century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
        # Two digits are a year only in the forms that people write, so that version 1.2.10 is no date.
        is_padded = (first.str.len_chars() > 1) & (second.str.len_chars() > 1)
        is_iso_like = (mark == "-") & is_padded & (second.str.len_chars() == 2)
        is_usual = is_iso_like if order == "ymd" else (mark != ".") | is_padded
        is_short = (year.str.len_chars() == 2) & (is_usual | is_stated)
        year = pl.when(year.str.len_chars() == 4).then(year).when(is_short).then(century + year)
        day = pl.concat_str([year, second, third] if order == "ymd" else [first, second, year], separator="-")
        groups = _plain_dates(cells).str.extract_groups(_DATE).struct.unnest()
        text = groups.select(day + (" " + time).fill_null("")).to_series()
    parsed = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))
    for spelling in (f"{day} {time}".strip() for day in _DAYS[order] for time in _TIMES):
        if parsed.null_count() > text.null_count():
            attempt = text.str.to_datetime(spelling, time_unit="us", strict=False)
            parsed = parsed.fill_null(attempt.dt.replace_time_zone(None))
    return parsed
