"""Queries and data sets, against fetching the same rows into memory and fitting there; and their memory."""

import sqlite3
import sys
from contextlib import closing
from importlib import import_module

import numpy as np
import pytest
from postgres import postgres_server
from test_memory import peaks

import streamols as so

NAMES = ["a", "b", "c", "y"]
ADBC = "adbc_driver_postgresql.dbapi"
COUNTER = "WITH RECURSIVE g(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM g WHERE i < {})"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def solved(columns):
    """By the normal equations, which is the quickest fit of rows in memory."""
    rows = np.vstack([np.ones(len(columns[0])), *columns])
    sums = rows @ rows.T
    return np.linalg.solve(sums[:-1, :-1], sums[:-1, -1])


def from_arrow(table):
    return solved([column.to_numpy() for column in table.columns])


def from_cursor(connection, sql, as_arrow=False):
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        if as_arrow:
            return from_arrow(cursor.fetch_arrow_table())
        return solved(np.fromiter(cursor.fetchall(), (float, len(NAMES))).T)


def by_connectorx(url, sql):
    return from_arrow(import_module("connectorx").read_sql(url, sql, return_type="arrow"))


def random_rows(n_rows, random="random()"):
    columns = ", ".join(f"{random} AS {name}" for name in NAMES)
    return f"{COUNTER.format(n_rows)} SELECT {columns} FROM g"


@pytest.fixture(scope="module")
def url():
    psycopg = pytest.importorskip("psycopg")
    with postgres_server() as address:
        with psycopg.connect(address, autocommit=True) as connection:
            connection.execute(f"CREATE UNLOGGED TABLE t AS {random_rows(1_000_000)}")
            connection.execute("VACUUM ANALYZE t")
        yield address


@pytest.fixture(scope="module")
def sqlite_file(tmp_path_factory):
    with closing(sqlite3.connect(path := tmp_path_factory.mktemp("sqlite") / "rows.db")) as connection:
        connection.execute(f"CREATE TABLE t AS {random_rows(300_000, 'random() / 1e19')}")
    return path


def test_postgres_through_adbc(race, url):
    with pytest.importorskip(ADBC).connect(url) as connection:
        sql = "SELECT * FROM t"
        peers = {
            "ADBC": lambda: from_cursor(connection, sql, True),
            "connectorx": lambda: by_connectorx(url, sql),
        }
        race(lambda: so.regress(so.query(connection, sql), "y"), peers, 1)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_postgres_against_the_same_driver(race, url, driver):
    with closing(pytest.importorskip(driver).connect(url)) as connection:
        sql = "SELECT * FROM t LIMIT 300000"
        race(
            lambda: so.regress(so.query(connection, sql), "y"),
            {"fetchall": lambda: from_cursor(connection, sql)},
            1,
        )


@pytest.mark.parametrize("driver", ["sqlite3", "adbc_driver_sqlite.dbapi"])
def test_sqlite(race, sqlite_file, driver):
    with closing(pytest.importorskip(driver).connect(str(sqlite_file))) as connection:
        sql = "SELECT * FROM t"
        peers = {
            "the same driver": lambda: from_cursor(connection, sql, driver != "sqlite3"),
            "connectorx": lambda: by_connectorx(f"sqlite://{sqlite_file}", sql),
        }
        race(lambda: so.regress(so.query(connection, sql), "y"), peers, 1)


def test_duckdb(race):
    with pytest.importorskip("duckdb").connect() as connection:
        connection.execute(
            f"CREATE TABLE t AS SELECT {', '.join(f'random() {n}' for n in NAMES)} FROM range(10000000)"
        )
        sql = "SELECT * FROM t"
        peers = {
            "Arrow": lambda: from_arrow(connection.sql(sql).to_arrow_table()),
            "fetchnumpy": lambda: solved(list(connection.sql(sql).fetchnumpy().values())),
        }
        race(lambda: so.regress(so.query(connection, sql), "y"), peers, 1)


def write_parts(folder, n_parts):
    table = pytest.importorskip("pyarrow").table(
        {n: np.random.default_rng().random(2_000_000) for n in NAMES}
    )
    import_module("pyarrow.parquet").write_table(table, folder / "0.parquet")
    for part in range(1, n_parts):
        if not (link := folder / f"{part}.parquet").exists():
            link.hardlink_to(folder / "0.parquet")


def test_arrow_dataset(race, tmp_path):
    write_parts(tmp_path, 3)
    dataset = import_module("pyarrow.dataset").dataset(tmp_path)
    race(lambda: so.regress(dataset, "y"), {"to_table": lambda: from_arrow(dataset.to_table())}, 1)


@on_linux
@pytest.mark.parametrize("driver", ["sqlite3", "duckdb", ADBC, "psycopg", "psycopg2"])
def test_ten_million_rows_of_a_query_need_no_more_than_two(note, request, driver):
    pytest.importorskip(driver)
    if driver == "sqlite3":
        address, rows = (
            ":memory:",
            COUNTER,
        )
    elif driver == "duckdb":
        address, rows = ":memory:", "WITH g(i) AS (FROM range({}))"
    else:
        address, rows = request.getfixturevalue("url"), "WITH g(i) AS (SELECT generate_series(1, {}))"
    few, many = peaks(
        f"import {driver}; connection = {driver}.connect({address!r})\n"
        "for n in (2_000_000, 10_000_000):\n"
        f"    sql = {rows!r}.format(n) + ' SELECT i & 255 AS y, i AS x FROM g'\n"
        "    assert so.regress(so.query(connection, sql), 'y').nobs == n; peak()"
    )
    note(f"{driver}: {few:.0f} MB at 2M rows, {many:.0f} MB at 10M")
    assert many < 1.25 * few


@on_linux
def test_a_dataset_ten_times_as_long_needs_no_more(note, tmp_path):
    found = []
    for n_parts in (3, 30):
        write_parts(tmp_path, n_parts)
        found += peaks(f"import pyarrow.dataset as d; so.regress(d.dataset({str(tmp_path)!r}), 'y'); peak()")
    note(f"a data set: {found[0]:.0f} MB at 6M rows, {found[1]:.0f} MB at 60M")
    assert found[1] < min(600, 1.25 * found[0])
