"""A query, which runs again for each pass, and a cursor, which serves one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from streamols._data.errors import UnusableType, printable
from streamols._data.memory import frame_schema
from streamols._data.request import Request
from streamols._data.source import Source
from streamols._data.sql import drivers
from streamols._data.sql.addresses import connected, file_of
from streamols._data.streams import Stream


@dataclass(frozen=True, eq=False)
class Query:
    """What to run, and where. It holds nothing open, so each call sees the database as it is then."""

    connection: Any = field(repr=False)
    sql: Any
    parameters: Any = field(repr=False)


def open_rows(data: Any) -> Source:
    return QueryRows(data) if isinstance(data, Query) else Cursor(data)


class QueryRows(Stream):
    def __init__(self, query: Query) -> None:
        self._query = query
        with _naming_faults(), connected(query.connection) as connection:
            self.schema = frame_schema(drivers.column_names(connection, query.sql, query.parameters))
            self.is_ordered = drivers.keeps_order(connection, query.sql, query.parameters)
        if isinstance(query.connection, str) and (path := file_of(query.connection)):
            self.paths = (path,)

    def _chunks(self, request: Request) -> Iterator[Source]:
        with (
            _naming_faults(),
            connected(self._query.connection) as connection,
            drivers.execute(connection, self._query.sql, self._query.parameters) as result,
        ):
            yield from result.chunks(request)


class Cursor(Stream):
    """One that has executed its query."""

    replayable = False

    def __init__(self, cursor: Any) -> None:
        with _naming_faults():
            self._cursor, self._result = cursor, drivers.from_cursor(cursor)
        self.schema = frame_schema(self._result.names)

    def _chunks(self, request: Request) -> Iterator[Source]:
        try:
            with _naming_faults():
                yield from self._result.chunks(request)
        except BaseException:
            if not drivers.is_duckdb(self._cursor):  # which is a connection too, and has dropped its rows
                with suppress(Exception):
                    self._cursor.close()  # or another call would fit the rows that are left
            raise


@contextmanager
def _naming_faults() -> Iterator[None]:
    """Drivers share no class of errors."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        if type(error) in (ValueError, UnusableType):
            raise
        cause = " ".join(
            str(getattr(error, "orig", None) or error).split()
        )  # SQLAlchemy lists the parameters
        raise ValueError(f"the query failed: {printable(cause)}") from error
