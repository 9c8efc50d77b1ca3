"""A database's URL or file, opened for one run of a query. No message shows its password."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streamols._data.errors import printable
from streamols._extras import require

_PASSWORD = re.compile(r"(?<=://)[^:/\s]*:(.*)@|(?:password|pwd)(?:=|%3D)([^&;\s]*)", re.I | re.S)
_SCHEMES = {"postgresql", "postgres", "sqlite", "duckdb", "mysql", "mariadb", "mssql", "oracle"}
_POSTGRES_DRIVERS = ("adbc_driver_postgresql.dbapi", "psycopg", "psycopg2")  # the fastest first


def is_database_url(text: str) -> bool:
    return scheme_of(text).partition("+")[0] in _SCHEMES


def scheme_of(address: str) -> str:
    """Empty for a path."""
    found = re.match(r"([a-z][\w+.-]+)://", address, re.I)
    return found[1].lower() if found else ""


def file_of(address: str) -> Path | None:
    """As in SQLAlchemy, sqlite:///a.db is relative, and sqlite:////a.db absolute."""
    if (scheme := scheme_of(address)) in ("sqlite", "duckdb"):
        return Path(address[len(scheme) + len(":///") :]).expanduser()
    return None if scheme else Path(address).expanduser()


def without_passwords(message: str, address: str) -> str:
    """A driver that misreads an address may quote any piece of it."""
    passwords = [found[1] or found[2] or "" for found in _PASSWORD.finditer(address)]
    forms = {form for password in passwords for form in (password, unquote(password))}
    pieces = {piece for form in forms for piece in (form, *re.split(r"[@/:?#&=,\s]", form))} - {""}
    for piece in sorted(pieces, key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", message)
    return message


@contextmanager
def connected(address: Any) -> Iterator[Any]:
    """A connection stays as it is, and open."""
    if not isinstance(address, str):
        yield address
        return
    with ExitStack() as cleanup:
        problem = None
        try:
            connection = _connect(address, cleanup)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            problem = without_passwords(" ".join(str(error).split()), address)
        if problem is not None:  # raised out here, so that it does not carry the driver's own words
            raise ValueError(f"cannot open the database: {printable(problem)}")
        yield connection


def _connect(address: str, cleanup: ExitStack) -> Any:
    if path := file_of(address):
        return cleanup.enter_context(closing(_open_file(path)))
    scheme, _, rest = address.partition("://")
    if re.match(r"[^/]*:[^/]*@[^/]*@", rest):  # a driver would send what follows the first @ to a name server
        raise ValueError("write an @ in its password as %40")
    if scheme.lower() in ("postgresql", "postgres"):
        installed = (name for name in _POSTGRES_DRIVERS if find_spec(name.partition(".")[0]))
        driver = require(next(installed, _POSTGRES_DRIVERS[0]), "sql")
        return cleanup.enter_context(closing(driver.connect(f"postgresql://{rest}")))
    engine = require("sqlalchemy", "sql").create_engine(address)
    cleanup.callback(engine.dispose)
    return cleanup.enter_context(engine.connect())


def _open_file(path: Path) -> Any:
    """Read-only, by its first bytes. A wrong name must not create a database."""
    if not path.is_file():
        may_hold_password = re.search("[=@]", str(path))  # as in ann:secret@host/shop
        raise ValueError(
            "it is neither a URL nor the name of a file" if may_hold_password else f"there is no file {path}"
        )
    with path.open("rb") as file:
        magic = file.read(16)
    if magic.startswith(b"SQLite format 3"):
        return import_module("sqlite3").connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    if magic[8:12] == b"DUCK":
        return require("duckdb", "sql").connect(str(path), read_only=True)
    raise ValueError(f"{path} is neither an SQLite nor a DuckDB file")
