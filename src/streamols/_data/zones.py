"""Times are read in UTC, so text such as '2024-01-31' cannot stand for a time in another zone."""

import re
from datetime import datetime

import numpy as np

from streamols._data.batch import Batch
from streamols._data.errors import UnusableType
from streamols._data.labels import Labels, as_date

OFFSET = r":\d\d(\.\d+)? ?[-+][0:]*[1-9]"
"""In text, of a time that is not in UTC."""


def lacks_offset(constant: object) -> bool:
    """Whether it is the text of a date that does not tell its zone."""
    is_date = isinstance(constant, str) and as_date(constant) is not None
    return is_date and not re.search(r"\d[ T]\d.*[-+Z]", str(constant))


def is_zoned(dtype: object) -> bool:
    """Whether a type of pandas, polars or Arrow has a zone other than UTC."""
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
    return zone is not None and str(zone) not in ("UTC", "Etc/UTC", "+00:00")


def holds_zoned(batch: Batch, name: str) -> bool:
    """By the column's type, or else by its objects or its text."""
    series = batch.columns[name]
    if is_zoned(series.dtype if hasattr(series, "dtype") else series.type):
        return True
    if isinstance(series, np.ndarray) and series.dtype == object:
        return any(map(_has_offset, series))
    column = batch.column(name, as_labels=True)
    return isinstance(column, Labels) and any(_has_offset(column.values[code]) for code in column.used())


def unclear_zone(name: str) -> UnusableType:
    return UnusableType(
        f"column {name!r} has a time zone, so a date that it is compared with needs a time and an offset: "
        "write it as '2024-01-31T00:00-05:00', or as '2024-01-31T00:00Z' for UTC"
    )


def _has_offset(cell: object) -> bool:
    if isinstance(cell, datetime):
        return cell.tzinfo is not None and bool(cell.utcoffset())
    return isinstance(cell, str) and re.search(OFFSET, cell) is not None
