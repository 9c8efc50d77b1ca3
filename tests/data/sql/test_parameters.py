import numpy as np
import pytest

import streamols as so


@pytest.mark.parametrize("bound", [np.int64(4), np.float32(3.5), np.uint8(4)])
def test_a_numpy_number_is_bound_as_a_number(connect, bound):
    connection = connect("sqlite")
    connection.execute("CREATE TABLE t (x, y)")
    connection.executemany("INSERT INTO t VALUES (?, ?)", [(k, k * k) for k in range(9)])
    for mark, parameters in (("?", [bound]), ("?", np.array([bound])), (":most", {"most": bound})):
        assert (
            so.regress(so.query(connection, f"SELECT * FROM t WHERE x < {mark}", parameters), "y").nobs == 4
        )


def test_a_numpy_time_is_bound_as_a_time(connect):
    sql = "SELECT i AS x, i * i AS y FROM range(9) r(i) WHERE DATE '2024-01-01' + i::int < ?"
    for unit in ("D", "ns"):
        assert (
            so.regress(so.query(connect("duckdb"), sql, [np.datetime64("2024-01-05", unit)]), "y").nobs == 4
        )


def test_a_bare_connection_asks_for_a_query(connect):
    with pytest.raises(ValueError, match=r"pass query\(connection, sql\)"):
        so.regress(connect("sqlite"), "y")


@pytest.mark.parametrize("kind", ["adbc", "psycopg", "psycopg2", "alchemy-psycopg"])
def test_the_padding_of_char_is_no_part_of_its_value(connect, kind):
    sql = "SELECT i * i AS y, (ARRAY['a', 'bb', NULL])[i % 3 + 1]::char(4) g, i FROM generate_series(1, 12) i"
    rows = so.query(connect(kind), sql)
    assert so.regress(rows, "y", ["g"]).terms == ["Intercept", "g[bb]"]
    assert so.regress(rows, "y", ["i"], where="g == 'a'").nobs == 4
