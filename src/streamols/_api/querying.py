"""`query`: a database's rows as data."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamols._data.columns import is_a
from streamols._data.errors import UnusableType
from streamols._data.sql import drivers, text
from streamols._data.sql.source import Query


def query(connection: Any, sql: Any, parameters: Any = None) -> Query:
    """The rows of an SQL query, as data for any call. Each pass runs it again, and reads it in batches.

    >>> import sqlite3, streamols as so
    >>> connection = sqlite3.connect(":memory:")
    >>> _ = connection.execute("CREATE TABLE shops (population, sales)")
    >>> _ = connection.execute("INSERT INTO shops VALUES (2, 58), (6, 105), (8, 88), (8, 118)")
    >>> so.regress(so.query(connection, "SELECT * FROM shops WHERE sales > ?", [60]), "sales").nobs
    3
    >>> connection.close()

    Args:
        connection: One of DB-API, ADBC or DuckDB; SQLAlchemy's engine, connection or session; a database's
            URL; or the path of an SQLite or DuckDB file.
        sql: A SELECT. With SQLAlchemy, also one of its statements.
        parameters: A sequence or a mapping of values, for placeholders in the driver's style.
    """
    if isinstance(connection, os.PathLike):
        connection = os.fspath(connection)
    if is_a(connection, "sqlalchemy", "URL"):
        connection = connection.render_as_string(hide_password=False)
    if not (
        isinstance(connection, str) or drivers.is_sqlalchemy(connection) or hasattr(connection, "cursor")
    ):
        if not hasattr(getattr(connection, "connection", None), "cursor"):
            kind = type(connection).__name__
            raise UnusableType(f"query takes a connection or a database's URL first, not a {kind}")
        connection = connection.connection  # of a cursor
    if isinstance(sql, str):
        text.require_reading(sql)
    elif not (drivers.is_sqlalchemy(connection) and hasattr(sql, "compile") and not sql.is_dml):
        raise UnusableType(f"the query must be a SELECT, as text, not a {type(sql).__name__}")
    if isinstance(parameters, str | bytes) or not (parameters is None or hasattr(parameters, "__len__")):
        raise UnusableType("parameters must be a list or a dict, even of one value")
    if parameters is not None:
        is_named = isinstance(parameters, Mapping)
        parameters = (
            {n: _plain(v) for n, v in parameters.items()} if is_named else tuple(map(_plain, parameters))
        )
    return Query(connection, sql, parameters or None)


def _plain(value: Any) -> Any:
    """sqlite3 would bind a NumPy number as its bytes, which compare greater than any number."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = (
            value.astype(f"{value.dtype.kind}8[us]") if np.datetime_data(value.dtype)[0] == "ns" else value
        )
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
