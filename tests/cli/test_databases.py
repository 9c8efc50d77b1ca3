import sqlite3
from contextlib import closing
from importlib.util import find_spec

import pytest
from postgres import PASSWORD, postgres_server
from servers import require

TABLE = 'my "shops"; --'
CREATE = """CREATE TABLE "my ""shops""; --" AS SELECT 1 AS x, 3 AS y
    UNION ALL SELECT 2, 4 UNION ALL SELECT 3, 8 UNION ALL SELECT 4, 9"""


def slope(run, line):
    return run(f"{line} -y y --robust --json").json["params"][1]


@pytest.fixture
def database(folder):
    with closing(sqlite3.connect("shops.db")) as connection:
        connection.execute(CREATE)


@pytest.mark.usefixtures("database")
@pytest.mark.parametrize(
    "address", ["shops.db", "sqlite:///shops.db", "sqlite+pysqlite:///shops.db", "a.duckdb"]
)
def test_a_tables_name_stays_a_name(run, address):
    if "+" in address:
        require(find_spec("sqlalchemy") is not None, "SQLAlchemy")
    if address == "a.duckdb":
        with pytest.importorskip("duckdb").connect(address) as connection:
            connection.execute(CREATE)
    assert slope(run, f"{address} --table 'main.{TABLE}'") == pytest.approx(2.2)


@pytest.mark.usefixtures("database")
@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("shops.db -y y", "is a database"),
        ("shops.db --table t --query q -y y", "either --query or --table"),
        ("--table t -y y", "STREAMOLS_DATABASE_URL"),
        ("pizza.csv --table t -y y", "neither an SQLite nor a DuckDB file"),
        ("shops.db --table t -y y", "no such table: t"),
        ("shops.db --table t -y y --missing-values 9", "cannot go with a database"),
        (f"shops.db --table '{TABLE}' -y y --save shops.db", "would write over the input"),
    ],
)
def test_a_wrong_command_names_its_cause(run, monkeypatch, line, complaint):
    monkeypatch.delenv("STREAMOLS_DATABASE_URL", raising=False)
    assert complaint in run(line).complaint


def test_a_password_is_shown_and_saved_nowhere(run, folder, monkeypatch):
    require(find_spec("adbc_driver_postgresql") is not None, "ADBC's driver for PostgreSQL")
    query = "--query 'SELECT x, 2 * x + x % 2 AS y FROM generate_series(1, 5) x ORDER BY x'"
    with postgres_server() as url:
        done = run(f"{url} {query} -y y --diagnose --save a.streamols")
        assert done.status == 0
        assert PASSWORD not in done.out + done.err + (folder / "a.streamols").read_text("latin-1")
        for line in (
            f"{url} -y y",
            f"pizza.csv -y sales -x {url}",
            f"{url} --table nowhere -y y",
            *(f"{url.replace(PASSWORD, wrong)} {query} -y y" for wrong in ("s3cret", "s3cret%zz")),
        ):
            assert "s3cret" not in run(line).complaint
        monkeypatch.setenv("STREAMOLS_DATABASE_URL", url.replace(f":{PASSWORD}", ""))
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        assert slope(run, query) == pytest.approx(2)
