import pickle
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import streamols as so
from streamols._data.opening import open_source
from streamols._data.request import Request
from streamols._data.sql import drivers, results

SQLITE = ["sqlite", "adbc-sqlite", "alchemy-sqlite"]
POSTGRES = ["psycopg", "psycopg2", "adbc", "alchemy-psycopg", "alchemy-psycopg2"]
ALL = [*SQLITE, "duckdb", *POSTGRES]
PLACEHOLDERS = {"adbc": "$1", **{kind: "%s" for kind in POSTGRES if kind != "adbc"}}


def kinds(names):
    return pytest.mark.parametrize("kind", names)


def rows(columns, n=1000):
    """A query of some columns beside y, all computed from i = 1 … n."""
    counter = f"WITH RECURSIVE g(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM g WHERE i < {n})"
    return f"{counter} SELECT (i * i & 27) + (i & 5) AS y, {columns} FROM g"


I = np.arange(1, 1001)  # noqa: E741
Y = (I * I & 27) + (I & 5)


def run(connection, sql):
    """The rows of a statement, if any."""
    if hasattr(connection, "exec_driver_sql"):
        result = connection.exec_driver_sql(sql)
        return list(map(tuple, result)) if result.returns_rows else None
    if drivers.is_duckdb(connection):
        return connection.execute(sql).fetchall()
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return cursor.fetchall() if sql.startswith("SELECT") else None


def state(connection):
    if hasattr(connection, "adbc_connection"):
        return connection.adbc_connection.get_option("adbc.postgresql.transaction_status")
    if hasattr(connection, "in_transaction"):
        return connection.in_transaction(), state(connection.connection.driver_connection)
    return connection.info.transaction_status, connection.autocommit


def assert_fits(result, formula, **columns):
    expected = smf.ols(formula, pd.DataFrame({"y": Y, **columns})).fit()
    assert result.nobs == expected.nobs
    assert_allclose(sorted(result.params), sorted(expected.params), rtol=1e-8)
    return expected


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(results, "BATCH_CELLS", 1)
    monkeypatch.setattr(drivers, "_DUCKDB_ROWS", 100)


@kinds(ALL)
def test_a_query_serves_a_fit_and_its_second_pass(connect, kind):
    columns = "i / 8.0 AS x, CASE WHEN i & 2 = 0 THEN 'a%' ELSE 'b' END AS arm, i & 15 AS firm"
    data = so.query(connect(kind), rows(columns) + "; -- all of them")
    result = so.regress(data, formula="y ~ x + arm", cluster="firm")
    expected = assert_fits(result, "y ~ x + arm", x=I / 8, arm=np.where(I & 2, "b", "a%"))
    clustered = expected.get_robustcov_results("cluster", groups=I & 15)
    assert_allclose(sorted(result.std_errors), sorted(clustered.bse), rtol=1e-8)


@kinds(ALL)
def test_parameters_are_bound_and_rows_come_in_batches(connect, kind):
    data = so.query(connect(kind), rows("i") + f" WHERE i > {PLACEHOLDERS.get(kind, '?')}", [50])
    sizes = [batch.n_rows for batch in open_source(data).batches(Request(["i"]))]
    assert sum(sizes) == 950
    assert max(sizes) <= 400


@kinds(ALL)
def test_columns_may_be_null_for_their_first_batches(connect, kind):
    columns = "CASE WHEN i > 450 THEN i / 8.0 END AS x, CASE WHEN i > 350 THEN i & 3 END AS k"
    columns += ", CASE WHEN i > 900 THEN 'b' WHEN i > 250 THEN 'a' END AS arm"
    result = so.regress(so.query(connect(kind), rows(columns)), "y")
    assert_fits(result, "y ~ x + k + arm", x=np.where(I > 450, I / 8, np.nan), k=I & 3, arm=I > 900)
    assert result.n_dropped == 450


@kinds(SQLITE)
def test_sqlite_may_mix_whole_numbers_fractions_and_empty_text(connect, kind):
    column = "CASE WHEN i = 7 OR i BETWEEN 400 AND 700 THEN '' WHEN i < 250 THEN i ELSE i / 3.0 END AS x"
    x = np.where((I == 7) | ((I >= 400) & (I <= 700)), np.nan, np.where(I < 250, I, I / 3))
    assert_fits(so.regress(so.query(connect(kind), rows(column)), "y"), "y ~ x", x=x)


@kinds(SQLITE)
@pytest.mark.parametrize("where", ["i = 3", "i = 777", "i <= 100", "i > 500"])
def test_a_word_among_sqlites_numbers_is_an_error_unless_they_are_levels(connect, kind, where):
    data = so.query(connect(kind), rows(f"CASE WHEN {where} THEN 'n.a' ELSE i & 1 END AS x"))
    with pytest.raises(ValueError, match="'x'"):
        so.regress(data, "y")
    assert so.regress(data, "y", categorical=["x"]).terms[1:] == ["x[1]", "x[n.a]"]


@kinds(["duckdb", *POSTGRES])
def test_decimals_dates_zones_and_booleans_keep_their_meaning(connect, kind):
    run(connection := connect(kind), "SET TIME ZONE 'Asia/Kolkata'")
    columns = {
        "CAST(i * 0.01 AS DECIMAL(9, 2))": I / 100,
        "CAST(i * 0.1 AS FLOAT4)": (I / 10).astype(np.float32).astype(float),
        "CASE WHEN i > 250 THEN DATE '1970-02-01' + i END": np.where(I > 250, I + 31.0, np.nan),
        "TIMESTAMPTZ '1970-01-02 03:00:00+03' + i * INTERVAL '1 hour'": 1 + I / 24,
        "i * INTERVAL '90 minutes'": I / 16,
        "CASE WHEN i > 250 THEN i & 1 = 1 END": np.where(I > 250, I & 1, np.nan),
    }
    for column, x in columns.items():
        assert_fits(so.regress(so.query(connection, rows(f"{column} AS x")), "y"), "y ~ x", x=x)


@kinds(["duckdb", *POSTGRES])
def test_long_decimal_ids_keep_every_digit(connect, kind):
    column = "CAST('12345678901234567890' AS DECIMAL(20)) + (i & 1) AS id"
    result = so.regress(so.query(connect(kind), rows(column)), "y", categorical=["id"])
    assert result.terms[1:] == ["id[12345678901234567891]"]


@kinds(POSTGRES)
def test_money_and_times_with_a_zone_are_refused(connect, kind):
    connection = connect(kind)
    for name, value in [("money", "i & 3"), ("timetz", "now() + (i & 3) * INTERVAL '1 hour'")]:
        with pytest.raises(ValueError, match=f"'x' has the type {name}"):
            so.regress(so.query(connection, rows(f"CAST({value} AS {name}) AS x")), "y")


def odd_one(value, others, row=1):
    return rows(f"i, CASE WHEN i = {row} THEN {value} ELSE {others} END AS x")


DAYS, SPANS = "DATE '1970-01-01' + i", "i * INTERVAL '1 day'"


@kinds(POSTGRES)
@pytest.mark.parametrize(
    ("value", "others", "message"),
    [
        ("DATE 'infinity'", DAYS, "it holds an infinite date"),
        ("DATE '-infinity'", DAYS, "it holds an infinite date"),
        ("TIMESTAMPTZ 'infinity'", DAYS, "it holds an infinite date|overflow"),
        ("TIMESTAMP '-infinity'", DAYS, "it holds an infinite date|overflow"),
        ("INTERVAL '1 month -29 days'", SPANS, "its intervals count months"),
        ("INTERVAL '1 year'", SPANS, "its intervals count months"),
    ],
)
def test_months_and_infinite_dates_are_an_error(connect, kind, value, others, message):
    connection = connect(kind)
    for row in (1, 700):
        data = so.query(connection, odd_one(value, others, row))
        with pytest.raises(ValueError, match=f"column 'x': {message}"):
            so.regress(data, "y", ["x"])
    if kind != "adbc":
        assert_fits(so.regress(data, "y", ["i"]), "y ~ i", i=I)


@kinds(POSTGRES)
def test_the_last_date_and_spans_of_many_days_are_values(connect, kind):
    connection = connect(kind)
    for value, others, x in [
        ("DATE '9999-12-31'", DAYS, (date.max - date(1970, 1, 1)).days),
        ("INTERVAL '-400 days +6 hours'", SPANS, -399.75),
    ]:
        result = so.regress(so.query(connection, odd_one(value, others)), "y", ["x"])
        assert_fits(result, "y ~ x", x=np.where(I == 1, x, I))


@kinds(["psycopg", "psycopg2", "alchemy-psycopg2"])
def test_times_that_a_driver_would_misread_are_an_error(connect, kind):
    connection = connect(kind)
    with pytest.raises(ValueError, match="cannot read '24:00:00'"):
        so.regress(so.query(connection, odd_one("TIME '24:00'", "TIME '01:00'")), "y")
    for style in ("sql_standard", "postgres_verbose"):
        run(connection, f"SET IntervalStyle TO {style}")
        with pytest.raises(ValueError, match="SET IntervalStyle"):
            so.regress(so.query(connection, rows("i * INTERVAL '-1 day -12 hours' AS x")), "y")


@kinds([kind for kind in POSTGRES if kind != "adbc"])
def test_the_users_own_cursors_stay_unguarded_and_their_doubtful_times_are_refused(connect, kind):
    so.regress(so.query(connection := connect(kind), rows("i")), "y")
    assert run(connection, "SELECT INTERVAL '1 month'") == [(timedelta(30),)]
    for sql in (odd_one("INTERVAL '1 month'", SPANS), odd_one("DATE 'infinity'", DAYS)):
        if "alchemy" in kind:
            cursor = connection.exec_driver_sql(sql)
        else:
            (cursor := connection.cursor()).execute(sql)
        with pytest.raises(ValueError, match=r"in place of the cursor|too large"):
            so.regress(cursor, "y")


@kinds(ALL)
def test_a_repeated_name_is_an_error_only_if_it_is_used(connect, kind):
    data = so.query(connect(kind), rows('i AS a, -i AS a, i & 3 AS "b ""; --"'))
    assert_fits(so.regress(data, "y", ['b "; --']), "y ~ b", b=I & 3)
    for x in (["a"], None):
        with pytest.raises(ValueError, match="2 columns named 'a'"):
            so.regress(data, "y", x)


@kinds(ALL)
def test_an_empty_result_and_a_wrong_query_name_their_cause(connect, kind):
    connection = connect(kind)
    with pytest.raises(ValueError, match="no row"):
        so.regress(so.query(connection, rows("i") + " WHERE i < 0"), "y")
    with pytest.raises(ValueError, match=r"the query failed.*nowhere") as caught:
        so.regress(so.query(connection, "SELECT * FROM nowhere"), "y")
    assert "1 = 0" not in str(caught.value)
    assert so.regress(so.query(connection, rows("i")), "y").nobs == 1000


@kinds(ALL)
@pytest.mark.parametrize("change", ["DELETE FROM t WHERE i = 5", "UPDATE t SET y = y + 1 WHERE i = 5"])
def test_second_passes_refuse_rows_that_changed(connect, kind, change):
    run(connection := connect(kind), f"CREATE TEMP TABLE t AS {rows('i')}")
    result = so.regress(data := so.query(connection, "SELECT * FROM t"), "y")
    run(connection, change)
    for second_pass in (result.robust, result.diagnose):
        with pytest.raises(ValueError, match="not what the model was fitted on") as caught:
            second_pass(data)
        assert ("a query, rows may have been deleted" in str(caught.value)) == change.startswith("DELETE")


FAILURES = {
    "none": ("i", None),
    "in the server": ("1 / (i - 700)", "division by zero"),
    "in the fit": ("CASE WHEN i = 150 THEN CAST('inf' AS FLOAT8) ELSE i END", "row 149"),
    "in the text": ("nothing", "nothing"),
}


def attempt(connection, failure):
    """Returns the error, whose traceback stays alive as it does in a notebook."""
    column, message = FAILURES[failure]
    data = so.query(connection, rows(f"{column} AS x"))
    if message is None:
        return so.regress(data, "y")
    with pytest.raises(ValueError, match=message) as caught:
        so.regress(data, "y")
    return caught


@kinds(POSTGRES)
def test_a_transaction_of_the_user_stays_open_and_uncommitted(connect, kind):
    run(connection := connect(kind), "CREATE TEMP TABLE mine AS SELECT 1 AS a")
    before, kept = state(connection), []
    for failure in ["none", "in the fit"] if kind == "adbc" else FAILURES:
        kept.append(attempt(connection, failure))
        assert state(connection) == before
        assert run(connection, "SELECT a, current_setting('synchronize_seqscans') FROM mine") == [(1, "on")]
        assert run(connection, "SELECT name FROM pg_cursors WHERE name <> ''") == []
    connection.rollback()
    assert run(connection, "SELECT count(*) FROM pg_tables WHERE tablename = 'mine'") == [(0,)]


@pytest.mark.parametrize("failure", ["in the server", "in the text"])
def test_adbc_leaves_it_to_the_user_to_end_a_transaction_that_the_server_aborted(connect, failure):
    run(connection := connect("adbc"), "CREATE TEMP TABLE mine AS SELECT 1 AS a")
    attempt(connection, failure)
    assert state(connection) == "inerror"
    connection.rollback()
    assert attempt(connection, "none").nobs == 1000


@kinds(POSTGRES)
@pytest.mark.parametrize("autocommit", [False, True])
def test_an_idle_connection_stays_idle_and_in_its_mode(connect, kind, autocommit):
    keywords = {"isolation_level": "AUTOCOMMIT"} if "alchemy" in kind else {"autocommit": True}
    connection = connect(kind, **keywords if autocommit and kind != "psycopg2" else {})
    if kind == "psycopg2":
        connection.autocommit = autocommit
    before, kept = state(connection), []
    for failure in FAILURES:
        kept.append(attempt(connection, failure))
        assert state(connection) == before
    run(connection, "CREATE TEMP TABLE mine (a int)")
    connection.rollback()
    assert run(connection, "SELECT count(*) FROM pg_tables WHERE tablename = 'mine'") == [(int(autocommit),)]
    run(connection, "DROP TABLE IF EXISTS mine")


@kinds([*SQLITE, "duckdb"])
def test_a_failed_fit_leaves_no_result_open(connect, kind):
    run(connection := connect(kind), f"CREATE TABLE t AS {rows('i')}")
    with pytest.raises(ValueError, match="row 149") as caught:
        so.regress(so.query(connection, "SELECT * FROM t"), formula="y ~ I(1 / (i - 150))")
    run(connection, "DROP TABLE t")
    assert caught.traceback


def test_another_query_on_duckdbs_connection_loses_no_rows_in_silence(connect, driver):
    connection, n_rows = connect("duckdb"), 0
    try:
        for batch in open_source(so.query(connection, "FROM range(5000) r(i)")).batches(Request(["i"])):
            n_rows += batch.n_rows
            with suppress(driver("duckdb").Error):  # from release 2, DuckDB refuses it
                run(connection, "SELECT 1")
    except ValueError as error:
        n_rows = str(error)
    assert n_rows == 5000 or "ran another query" in str(n_rows)


@kinds(POSTGRES)
def test_a_connection_lost_midway_is_an_error_and_changes_no_model(connect, kind):
    model = so.LinearRegression(formula="y ~ x").fit({"y": [1, 3, 2], "x": [1, 2, 3]})
    column = "CASE WHEN i < 900 THEN i WHEN pg_terminate_backend(pg_backend_pid()) THEN i END AS x"
    with pytest.raises(ValueError, match="the query failed"):
        model.partial_fit(so.query(connect(kind), rows(column)))
    assert model.result().nobs == 3


@kinds(POSTGRES)
def test_the_first_batch_comes_before_the_server_has_made_the_last(connect, kind):
    sql = "SELECT 1 / (i - 300000) AS x, repeat('a', 1000) FROM generate_series(1, 300000) i"
    with closing(open_source(so.query(connect(kind), sql)).batches(Request(["x"]))) as batches:
        assert next(batches).n_rows


def test_memory_does_not_follow_the_rows(connect, monkeypatch):
    monkeypatch.setattr(results, "BATCH_CELLS", 2000)
    connection, peaks = connect("sqlite"), []
    for n in (3000, 3000, 30_000):
        tracemalloc.start()
        so.regress(so.query(connection, rows("i", n)), "y")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_connections_own_kind_of_row_does_not_matter(connect, driver):
    (lite := connect("sqlite")).row_factory = lambda cursor, row: row[0]
    for connection in (
        lite,
        connect("psycopg", row_factory=driver("psycopg.rows").scalar_row),
        connect("psycopg2", cursor_factory=driver("psycopg2.extras").RealDictCursor),
    ):
        assert_fits(so.regress(so.query(connection, rows("i")), "y"), "y ~ i", i=I)


@kinds([*ALL, "named"])
def test_a_cursor_serves_one_pass(connect, kind):
    def executed():
        if hasattr(connection, "exec_driver_sql"):
            return connection.exec_driver_sql(rows("i"))
        cursor = connection.cursor(f"c{next(names)}") if kind == "named" else connection.cursor()
        cursor.execute(rows("i"))
        return cursor

    connection, names = connect("psycopg2" if kind == "named" else kind), iter(range(9))
    assert_fits(so.regress(cursor := executed(), "y"), "y ~ i", i=I)
    with pytest.raises(ValueError, match=r"no rows|the query failed"):
        so.regress(cursor, "y")
    with pytest.raises(ValueError, match="row 149"):
        so.regress(cursor := executed(), formula="y ~ I(1 / (i - 150))")
    with pytest.raises(ValueError, match=r"no rows|the query failed"):
        so.regress(cursor, "y")
    with pytest.raises(ValueError, match="only once"):
        so.regress(executed(), "y", robust=True)


def test_sqlalchemy_runs_its_own_statements_on_an_engine_or_a_session(driver, tmp_path):
    sa, orm = driver("sqlalchemy"), driver("sqlalchemy.orm")
    engine = sa.create_engine(f"sqlite:///{tmp_path / 'a.db'}")
    table = sa.Table("t", sa.MetaData(), sa.Column("y", sa.Numeric(5, 1)), sa.Column("day", sa.Date))
    values = [{"y": Decimal(y), "day": date(1970, 1, day)} for y, day in [(1, 1), (3, 2), (5, 3), (0, 9)]]
    with engine.begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), values)
    statement = table.select().where(table.c.day < date(1970, 1, 5))
    with orm.Session(engine) as session:
        for holder in (engine, session):
            assert_allclose(so.regress(so.query(holder, statement), "y").params, [1, 2])
        assert not session.in_transaction()
        session.execute(table.insert(), {"y": 7, "day": date(1970, 1, 4)})
        named = so.query(session, "SELECT y, y * y AS x FROM t WHERE y > :least", {"least": 0})
        assert so.regress(named, "y").nobs == 4
    assert engine.pool.checkedout() == 0
    engine.dispose()


@pytest.mark.parametrize(
    ("kind", "sql", "is_ordered"),
    [
        ("psycopg", "SELECT * FROM t", False),
        ("psycopg", "SELECT * FROM t Order\nBy (i)", True),
        ("psycopg", "SELECT rank() OVER (ORDER BY i), 'order by' FROM t -- order by i", False),
        ("sqlite", "SELECT * FROM t", True),
        ("duckdb", "SELECT * FROM t WHERE i > 3", True),
        ("duckdb", "SELECT * FROM t WHERE CAST(i AS TEXT) < 'joined the sample'", True),
        ("duckdb", "SELECT * FROM t USING SAMPLE 5", False),
        ("duckdb", "SELECT i, sum(y) FROM t GROUP BY i", False),
        ("duckdb", "PIVOT (SELECT y, i, i & 1 AS k FROM t) ON k USING sum(i) GROUP BY y", False),
        ("duckdb", "SELECT DISTINCT y FROM t", False),
        ("duckdb", "SELECT a.i FROM t a, t b WHERE a.i = b.y", False),
        ("duckdb", "SELECT sum(i) OVER (PARTITION BY y) FROM t", False),
    ],
)
def test_rows_have_an_order_only_where_the_database_keeps_one(connect, kind, sql, is_ordered):
    run(connection := connect(kind), f"CREATE TEMP TABLE t AS {rows('i')}")
    assert open_source(so.query(connection, sql)).is_ordered == is_ordered


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["DELETE FROM t RETURNING *"], "must only read"),
        (["WITH a AS (SELECT 1) /* then */ update t SET i = 1"], "must only read"),
        (["SELECT 1; DROP TABLE t"], "must only read"),
        (["SELECT ?", "a"], "a list or a dict"),
        ([5], "must be a SELECT"),
    ],
)
def test_what_is_no_query_is_refused_before_it_runs(connect, arguments, message):
    with pytest.raises(ValueError, match=message):
        so.query(connect("sqlite"), *arguments)


def test_a_file_is_opened_by_its_name_and_never_created(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a #1.db")) as connection:
        connection.execute(f"CREATE TABLE t AS {rows('i')}")
    for address in (path, f"sqlite:///{path}"):
        assert_fits(so.regress(so.query(address, "SELECT * FROM t"), "y"), "y ~ i", i=I)
    with pytest.raises(ValueError, match="there is no file"):
        so.regress(so.query(tmp_path / "b.db", "SELECT 1"), "y")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("start", ["", "postgresql:/"])
def test_a_mistyped_url_is_not_shown_as_the_name_of_a_file(start):
    with pytest.raises(ValueError, match=r"^cannot open the database: it is neither a URL nor .* file$"):
        so.regress(so.query(f"{start}ann:s3cret@127.0.0.1/shop", "SELECT 1"), "y")


def test_a_model_holds_nothing_of_its_database(url, driver):
    driver("adbc_driver_postgresql")
    data = so.query(url, rows("i"))
    result = so.regress(data, "y", robust=True)
    assert "s3cret" not in f"{data!r} {result.summary()} {pickle.dumps(result)}"
    with pytest.raises(ValueError, match=r"^a database needs a query: pass query.url, sql.$"):
        so.regress(url, "y")
