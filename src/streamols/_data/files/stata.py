"""Stata's data files."""

from datetime import date
from types import MappingProxyType

import polars as pl

from streamols._data.files.labelled import Format, Labelled, pyreadstat, ticks

_EPOCH = date(1960, 1, 1)


def _periods(per_year: int) -> Format:
    """Each is the day on which it starts. Every year has 52 weeks, of which the last is long."""

    def convert(counts: pl.Series) -> pl.Series:
        count = pl.lit(counts.floor().cast(pl.Int32, strict=False))
        year, period = _EPOCH.year + count // per_year, count % per_year
        if per_year == 52:
            return pl.select(pl.date(year, 1, 1) + pl.duration(weeks=period)).to_series()
        return pl.select(pl.date(year, 1 + period * (12 // per_year), 1)).to_series()

    return Format(pl.Date(), convert)


def _refuse_leap_seconds(counts: pl.Series) -> pl.Series:
    raise ValueError(
        f"column {counts.name!r} counts leap seconds (%tC): convert it to %tc with Stata's cofC()"
    )


class Stata(Labelled):
    ROW = "observation"
    # A year (%ty) is its own number, and a business date (%tb) a count whose calendar is in another file.
    FORMATS = MappingProxyType(
        {
            "%-?t?d.*": ticks(pl.Date(), 86_400, _EPOCH),
            "%-?tc.*": ticks(pl.Datetime("us"), 1e-3, _EPOCH),
            "%-?tC.*": Format(pl.Datetime("us"), _refuse_leap_seconds),
            "%-?tw.*": _periods(52),
            "%-?tm.*": _periods(12),
            "%-?tq.*": _periods(4),
            "%-?th.*": _periods(2),
        }
    )
    _parse = staticmethod(pyreadstat.read_dta)
