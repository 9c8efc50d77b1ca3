"""The options that read a database in place of files."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from streamols._cli.terminal import UsageError
from streamols._data.source import Source
from streamols._data.sql.addresses import is_database_url, scheme_of

_VARIABLE = "STREAMOLS_DATABASE_URL"


def add_database_options(add: Callable[..., Any]) -> None:
    add("--query", metavar="SQL", help=f"fit the rows of a SELECT (default database: ${_VARIABLE})")
    add("--table", metavar="NAME", help="fit the rows of a table or view; a dot parts it from its schema")


def settle_database(args: Namespace, has_read_options: bool) -> None:
    """No message repeats a URL, which may hold a password."""
    if any(map(is_database_url, args.predict or ())):
        raise UsageError("--predict takes files, not a database")
    if args.query is None and args.table is None:
        if any(map(is_database_url, args.files)):
            raise UsageError("a database needs --query SQL or --table NAME")
        return
    if args.query is not None and args.table is not None:
        raise UsageError("give either --query or --table")
    if has_read_options:
        raise UsageError("the options for reading files cannot go with a database: convert values in --query")
    args.files = args.files or [*filter(None, [os.environ.get(_VARIABLE)])]
    if len(args.files) != 1:
        raise UsageError(
            f"--query and --table need one database: name its URL or file first, or set {_VARIABLE}"
        )


def open_database(args: Namespace) -> Source | None:
    if args.query is None and args.table is None:
        return None
    from streamols._api.querying import query
    from streamols._data.sql.source import QueryRows
    from streamols._data.sql.text import whole_table

    [address] = args.files
    quote = "`" if scheme_of(address).startswith(("mysql", "mariadb")) else '"'
    return QueryRows(query(address, args.query if args.table is None else whole_table(args.table, quote)))
