"""psycopg and psycopg2 bend the times that Python has no value for: a month to 30 days, infinity to 9999.

Only the server's text tells, so a cursor is made to look at that first.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from streamols._data.columns import is_a
from streamols._data.errors import COUNTS_MONTHS
from streamols._data.sql.results import INFINITE_DATE, Unreadable

TYPES = {1082: "date", 1083: "time", 1114: "timestamp", 1184: "timestamptz", 1186: "interval"}
_DAYS_AND_TIME = re.compile(r"(-?\d+ days? ?)?([-+]?\d+:[\d:.]+)?")


def guard(cursor: Any) -> None:
    """Before it executes. Its connection's other cursors stay as they are."""
    if is_a(cursor, "psycopg", "Cursor", "ServerCursor"):
        for oid in TYPES:
            cursor.adapters.register_loader(oid, _loader())
    elif is_a(cursor, "psycopg2.extensions", "cursor"):
        library = sys.modules["psycopg2.extensions"]
        for oid in TYPES:
            usual = cursor.connection.string_types.get(oid, library.string_types[oid])
            library.register_type(library.new_type((oid,), "GUARDED", partial(_cast, oid, usual)), cursor)


def _cast(oid: int, usual: Callable[..., Any], text: str | None, cursor: Any) -> Any:
    return None if text is None else _read(oid, text, usual, text, cursor)


@cache  # psycopg remembers each class for good
def _loader() -> type:
    class Guarded(sys.modules["psycopg.adapt"].Loader):  # type: ignore[misc]
        def __init__(self, oid: int, context: Any) -> None:
            super().__init__(oid, context)
            self._usual = self.connection.adapters.get_loader(oid, self.format)(oid, context).load

        def load(self, data: Any) -> Any:
            return _read(self.oid, str(data, "ascii"), self._usual, data)

    return Guarded


def _read(oid: int, text: str, usual: Callable[..., Any], *arguments: Any) -> Any:
    """A fault is a cell like any other, since its column may not be used."""
    if text.endswith("infinity"):
        return Unreadable(INFINITE_DATE)
    if TYPES[oid] == "interval" and not _DAYS_AND_TIME.fullmatch(text):
        if "mon" in text or "year" in text:
            return Unreadable(COUNTS_MONTHS)
        return Unreadable(f"the driver cannot read the interval {text!r}: SET IntervalStyle TO postgres")
    if not (TYPES[oid] == "time" and text.startswith("24")):
        with suppress(Exception):  # the drivers share no class of errors
            return usual(*arguments)
    return Unreadable(f"the driver cannot read {text!r}: convert the column to a number in the query")
