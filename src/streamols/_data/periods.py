"""pandas's Periods, as their first moments. The dtype notes their frequency, so that they can be spelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MONTHS, _WEEKDAYS = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC", "SUNMONTUEWEDTHUFRISAT"
_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def from_starts(starts: NDArray[Any], frequency: str) -> NDArray[np.datetime64]:
    return starts.view(np.dtype(starts.dtype, metadata={"frequency": frequency}))


def from_ordinals(
    ordinals: NDArray[Any], missing: NDArray[np.bool_], frequency: str
) -> NDArray[np.datetime64]:
    """pandas stores Periods as counts of their unit from 1970."""
    unit, end = _parsed(frequency)
    if n_months := {"Y": 12, "A": 12, "Q": 3, "M": 1}.get(unit[0]):
        ordinals, unit = n_months * ordinals - _months_early(end), "M"
    elif unit == "W":
        ordinals, unit = 7 * ordinals + _WEEKDAYS.index(end or "SUN") // 3 - 10, "D"
    elif unit == "B":
        ordinals, unit = ordinals + 2 * ((ordinals + 3) // 5), "D"  # day 0 is a Thursday
    starts = ordinals.astype(f"M8[{unit}]").astype(np.promote_types(f"M8[{unit}]", "M8[s]"))
    starts[missing] = np.datetime64("NaT")
    return from_starts(starts, frequency)


def frequency_of(series: Any) -> str | None:
    return (series.dtype.metadata or {}).get("frequency") if isinstance(series, np.ndarray) else None


def spelled(starts: NDArray[Any], frequency: str) -> list[str | None]:
    """As pandas spells them."""
    unit, end = _parsed(frequency)
    if unit[0] in "YAQ":
        months = (starts.astype("M8[M]") + _months_early(end)).astype(np.int64).tolist()
        texts = [f"{1970 + n // 12}" + f"Q{n % 12 // 3 + 1}" * (unit[0] == "Q") for n in months]
    elif unit == "W":
        texts = [f"{day}/{day + 6}" for day in starts.astype("M8[D]")]
    else:
        finest = {"B": "D", "h": "m", "ME": "M"}.get(unit, unit)
        shown = starts.astype(f"M8[{finest}]")
        texts = [text.replace("T", " ") for text in np.datetime_as_string(shown).tolist()]
    return [None if is_missing else text for text, is_missing in zip(texts, np.isnat(starts), strict=True)]


def _parsed(frequency: str) -> tuple[str, str]:
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    return _UNITS.get(unit, unit), end


def _months_early(end: str) -> int:
    """A fiscal year is named for its last month, and so starts before the calendar's."""
    return 11 - _MONTHS.index(end or "DEC") // 3
