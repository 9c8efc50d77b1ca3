"""PostgreSQL's drivers hold a whole result in memory, and after an error its transaction takes no more."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from streamols._data.columns import is_a
from streamols._data.sql import psycopg_times
from streamols._data.sql.results import Result, from_arrow, from_rows, names_of, rows_per_fetch
from streamols._data.sql.text import bare

_TYPES = {700: "float4", 790: "money", 1042: "bpchar", 1266: "timetz", **psycopg_times.TYPES}
_ADBC_STATUS = "adbc.postgresql.transaction_status"
# Otherwise a scan may start where another left off, and a cursor's plan favours its first rows.
_SETTINGS = """
    SELECT set_config(name, CASE name WHEN 'synchronize_seqscans' THEN 'off' ELSE '1' END, true)
    FROM pg_settings WHERE name IN ('synchronize_seqscans', 'cursor_tuple_fraction')
"""


def is_adbc(connection: Any) -> bool:
    return hasattr(connection, "adbc_connection")


def is_postgres(connection: Any) -> bool:
    if is_adbc(connection):
        with suppress(connection.Error):
            return bool(connection.adbc_connection.get_option(_ADBC_STATUS))
    return is_a(connection, "psycopg", "Connection") or is_a(connection, "psycopg2.extensions", "connection")


def stream(connection: Any, sql: str, parameters: Any) -> AbstractContextManager[Result]:
    """ADBC streams by COPY, which takes no parameters."""
    by_copying = is_adbc(connection) and parameters is None
    return _copied(connection, sql) if by_copying else fetched(connection, sql, parameters)


@contextmanager
def _copied(connection: Any, sql: str) -> Iterator[Result]:
    was_idle = _is_idle(connection)
    with undone(connection), closing(connection.cursor()) as cursor:
        reader = cursor.execute(bare(sql)).fetch_record_batch()
        try:
            yield from_arrow(reader.schema.names, reader)
        except BaseException:
            if was_idle:  # it saves waiting for the other rows, but would abort a transaction of the user's
                with suppress(connection.Error):
                    cursor.adbc_cancel()
            raise


@contextmanager
def fetched(connection: Any, sql: str, parameters: Any) -> Iterator[Result]:
    """Through a cursor on the server, which computes no row until one is asked for."""
    with undone(connection), _executor(connection) as execute:
        execute(f"DECLARE streamols_rows NO SCROLL CURSOR FOR\n{sql}", parameters)

        def fetch(n_rows: int) -> Any:
            return execute(f"FETCH FORWARD {n_rows} FROM streamols_rows")

        names = names_of(description := fetch(0).description)
        if is_adbc(connection):
            tables = iter(lambda: fetch(4 * rows_per_fetch(names)).fetch_arrow_table() or None, None)
            yield from_arrow(names, (batch for table in tables for batch in table.to_batches()))
        else:
            yield from_rows(names, lambda n_rows: fetch(n_rows).fetchall(), types_of(description))


def types_of(description: Any) -> list[str]:
    return [_TYPES.get(column[1], "") for column in description]


@contextmanager
def undone(connection: Any) -> Iterator[None]:
    """A transaction, or a savepoint in the user's own, that is always rolled back.

    After an error of the server's, ADBC sends no more statements, so the user's transaction stays aborted.
    """
    with ExitStack() as cleanup:

        def execute(sql: str) -> None:
            with _executor(connection) as run:
                run(sql)

        def finally_(step: Callable[..., object], *arguments: object) -> None:
            def leave(failure: object, *_: object) -> None:
                with suppress(*(Exception,) * bool(failure)):  # a lost connection has its error already
                    step(*arguments)

            cleanup.push(leave)

        if not _is_idle(connection):
            execute("SAVEPOINT streamols")
            finally_(execute, "RELEASE SAVEPOINT streamols")
            finally_(execute, "ROLLBACK TO SAVEPOINT streamols")
        else:
            if getattr(connection, "autocommit", False):
                connection.autocommit = False
                finally_(setattr, connection, "autocommit", True)
            finally_(connection.rollback)
            execute("SELECT 1")
            if _is_idle(connection):  # ADBC does not tell whether it commits each statement
                execute("BEGIN")
                finally_(execute, "ROLLBACK")
        execute(_SETTINGS)
        yield


def _is_idle(connection: Any) -> bool:
    if is_adbc(connection):
        return bool(connection.adbc_connection.get_option(_ADBC_STATUS) == "idle")
    return bool(connection.info.transaction_status == 0)


@contextmanager
def _executor(connection: Any) -> Iterator[Callable[..., Any]]:
    """Runs a statement, and returns the cursor. Its rows are tuples, whatever the connection's habit."""
    keywords = {}
    if is_adbc(connection):
        cursor = connection.cursor(adbc_stmt_kwargs={"adbc.postgresql.use_copy": "false"})
    elif is_a(connection, "psycopg", "Connection"):
        cursor = connection.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)
        keywords = {"prepare": False}
    else:
        cursor = connection.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor)
    psycopg_times.guard(cursor)

    def execute(sql: str, parameters: Any = None) -> Any:
        cursor.execute(sql, parameters, **keywords)
        return cursor

    with closing(cursor):
        yield execute
