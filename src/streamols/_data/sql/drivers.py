"""How each kind of connection runs a query without holding its rows."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from streamols._data.columns import is_a
from streamols._data.memory import InMemory, in_memory
from streamols._data.request import Request
from streamols._data.source import Schema
from streamols._data.sql import adbc_sqlite, postgres, psycopg_times, text
from streamols._data.sql.results import Result, from_arrow, from_rows, names_of
from streamols._extras import require

_DUCKDB_ROWS = 1 << 17
# Among the steps of a plan of DuckDB's. Its other words are the user's, such as a column `joined`.
_REORDERS = r'"name": "\w*(JOIN|GROUP_BY|CROSS_PRODUCT|WINDOW|SAMPLE)'


def is_duckdb(connection: Any) -> bool:
    return is_a(connection, "duckdb", "DuckDBPyConnection")


def is_sqlalchemy(connection: Any) -> bool:
    is_session = is_a(connection, "sqlalchemy.orm", "Session", "scoped_session")
    return is_session or is_a(connection, "sqlalchemy", "Engine", "Connection")


def execute(connection: Any, sql: Any, parameters: Any) -> AbstractContextManager[Result]:
    """Leaving it frees the connection, however many rows were read."""
    if is_sqlalchemy(connection):
        return _sqlalchemy(connection, sql, parameters)
    if is_a(connection, "sqlalchemy", "PoolProxiedConnection"):
        return execute(connection.driver_connection, sql, parameters)
    if is_duckdb(connection):
        return _duckdb(connection, sql, parameters)
    if postgres.is_postgres(connection):
        return postgres.stream(connection, sql, parameters)
    if postgres.is_adbc(connection) and _is_sqlite(connection):
        return adbc_sqlite.stream(connection, sql, parameters)
    return _dbapi(connection, sql, parameters)


def column_names(connection: Any, sql: Any, parameters: Any) -> tuple[str, ...]:
    """From a form of the query that costs nothing to run, where the database takes that form."""
    if postgres.is_postgres(connection):
        with postgres.fetched(connection, sql, parameters) as result:
            return result.names
    if isinstance(sql, str) and not is_duckdb(connection):
        with suppress(Exception), execute(connection, text.without_rows(sql), parameters) as result:
            if not any(re.search(r":\d+$", name) for name in result.names):  # SQLite's way to rename a repeat
                return result.names
    with execute(connection, sql, parameters) as result:
        return result.names


def keeps_order(connection: Any, sql: Any, parameters: Any) -> bool:
    """Whether each run gives the rows in the same order. A server promises that only after ORDER BY."""
    if text.has_order(str(sql)) or _is_sqlite(connection):
        return True
    if not is_duckdb(connection):
        return False
    [(is_set,)] = connection.sql("SELECT current_setting('preserve_insertion_order')").fetchall()
    plans = connection.execute(f"EXPLAIN (FORMAT JSON) {text.bare(sql)}", parameters).fetchall()
    # DuckDB 1.5 shows no plan for a PIVOT, which groups.
    return bool(is_set and plans) and not any(re.search(_REORDERS, plan) for _, plan in plans)


def _is_sqlite(connection: Any) -> bool:
    if is_sqlalchemy(connection):
        bind = connection.get_bind() if hasattr(connection, "get_bind") else connection
        return bool(bind.dialect.name == "sqlite")
    if postgres.is_adbc(connection) and not postgres.is_postgres(connection):
        with suppress(connection.Error):
            return bool(connection.adbc_get_info().get("vendor_name") == "SQLite")
    return is_a(connection, "sqlite3", "Connection")


def from_cursor(cursor: Any, is_guarded: bool = False) -> Result:
    """Of one that has executed its query."""
    if is_a(cursor, "sqlalchemy", "Result"):
        description = getattr(getattr(cursor, "cursor", None), "description", None)
        types = postgres.types_of(description) if description and cursor.dialect.name == "postgresql" else ()
        return from_rows(tuple(cursor.keys()), cursor.fetchmany, types, may_be_bent=not is_guarded)
    if is_a(cursor, "psycopg2.extensions", "cursor") and cursor.name and not cursor.description:
        cursor.fetchmany(0)  # a cursor on the server has no description until then
    names = names_of(cursor.description)
    if is_duckdb(cursor) or hasattr(cursor, "adbc_statement"):
        return from_arrow(names, _arrow_batches(cursor))
    has_types = is_a(cursor, "psycopg", "Cursor", "ServerCursor") or is_a(
        cursor, "psycopg2.extensions", "cursor"
    )
    types = postgres.types_of(cursor.description) if has_types else ()
    return from_rows(names, cursor.fetchmany, types, may_be_bent=True)


def _arrow_batches(cursor: Any) -> Iterator[Any]:
    with _arrow_reader(cursor) as reader:
        yield from reader


def _arrow_reader(cursor: Any, *n_rows: int) -> Any:
    require("pyarrow", "sql")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # DuckDB's advice to use a relation
        return (getattr(cursor, "to_arrow_reader", None) or cursor.fetch_record_batch)(*n_rows)


@contextmanager
def _dbapi(connection: Any, sql: str, parameters: Any) -> Iterator[Result]:
    with closing(connection.cursor()) as cursor:
        if is_a(cursor, "sqlite3", "Cursor"):
            cursor.row_factory = None
        cursor.execute(sql, *([] if parameters is None else [parameters]))
        yield from_cursor(cursor)


@contextmanager
def _duckdb(connection: Any, sql: str, parameters: Any) -> Iterator[Result]:
    """On the connection itself: its cursors see neither its transaction nor its temporary tables."""
    described = connection.execute(f"DESCRIBE {text.bare(sql)}", parameters).fetchall()
    names = tuple(column[0] for column in described)
    with ExitStack() as cleanup:

        def chunks(request: Request) -> Iterator[InMemory]:
            used = {*request.columns, *request.verbatim}
            Schema(names).require_unique(used)
            places = [place for place, name in enumerate(names) if name in used] or [0]
            mark = f"streamols_{id(cleanup)}_"
            chosen = ", ".join(f"#{place + 1} AS {mark}{place}" for place in places)
            # From DuckDB 2 on, only a relation streams. Before, only `execute` always does, and a later query
            # cuts its rows short.
            by_relation = not sys.modules["duckdb"].__version__.startswith("1.")
            query = f"SELECT {chosen} FROM ({text.bare(sql)})"
            rows = (
                connection.sql(query, params=parameters)
                if by_relation
                else connection.execute(query, parameters)
            )
            for batch in cleanup.enter_context(_arrow_reader(rows, _DUCKDB_ROWS)):
                yield in_memory(batch.rename_columns([names[place] for place in places]))
            if not (rows.description and rows.description[0][0].startswith(mark)):
                raise ValueError(
                    "the connection ran another query while this one was read: give each thread its own "
                    "cursor()"
                )

        yield Result(names, chunks)


@contextmanager
def _sqlalchemy(holder: Any, sql: Any, parameters: Any) -> Iterator[Result]:
    """SQLAlchemy runs it, since it knows its own statements' types, and each driver's way to stream."""
    with ExitStack() as cleanup:
        if is_a(holder, "sqlalchemy.orm", "scoped_session"):
            holder = holder()
        if is_a(holder, "sqlalchemy.orm", "Session"):
            holder = holder.connection() if holder.in_transaction() else holder.get_bind()
        connection = (
            cleanup.enter_context(holder.connect()) if is_a(holder, "sqlalchemy", "Engine") else holder
        )
        if not connection.in_transaction():
            cleanup.callback(connection.rollback)
        if postgres.is_postgres(driver := connection.connection.driver_connection):
            cleanup.enter_context(postgres.undone(driver))
            events = sys.modules["sqlalchemy.event"]
            listener = connection, "before_cursor_execute", lambda _, cursor, *__: psycopg_times.guard(cursor)
            events.listen(*listener)
            cleanup.callback(events.remove, *listener)
        options = {"stream_results": True, "no_parameters": isinstance(sql, str) and parameters is None}
        if isinstance(sql, str) and isinstance(parameters, Mapping) and "%(" not in sql:
            sql = sys.modules["sqlalchemy"].text(sql)  # it has :name for every driver
        run = connection.exec_driver_sql if isinstance(sql, str) else connection.execute
        values = tuple(parameters) if isinstance(parameters, list) else parameters  # a list means many runs
        yield from_cursor(cleanup.enter_context(run(sql, values, execution_options=options)), is_guarded=True)
