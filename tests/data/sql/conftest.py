import sqlite3
from contextlib import ExitStack, closing
from importlib import import_module
from importlib.util import find_spec

import pytest
from postgres import postgres_server
from servers import require


@pytest.fixture(scope="session")
def url():
    with postgres_server() as address:
        yield address


@pytest.fixture(scope="session")
def driver():
    def imported(name):
        require(find_spec(name.partition(".")[0]) is not None, f"the package {name}")
        return import_module(name)

    return imported


@pytest.fixture
def connect(request, driver):
    """Opens a connection of a kind, until the test ends."""

    def opened(kind, **keywords):
        if kind == "sqlite":
            return sqlite3.connect(":memory:")
        if kind in ("duckdb", "adbc-sqlite"):
            return driver("duckdb" if kind == "duckdb" else "adbc_driver_sqlite.dbapi").connect()
        if kind == "alchemy-sqlite":
            engine = driver("sqlalchemy").create_engine("sqlite://")
        elif kind.startswith("alchemy-"):
            name = driver(kind.removeprefix("alchemy-")).__name__
            address = request.getfixturevalue("url").replace("://", f"+{name}://")
            engine = driver("sqlalchemy").create_engine(address, **keywords)
        else:
            name = "adbc_driver_postgresql.dbapi" if kind == "adbc" else kind
            return driver(name).connect(request.getfixturevalue("url"), **keywords)
        cleanup.callback(engine.dispose)
        return engine.connect()

    with ExitStack() as cleanup:
        yield lambda kind, **keywords: cleanup.enter_context(closing(opened(kind, **keywords)))
