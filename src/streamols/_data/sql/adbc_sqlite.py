"""ADBC's driver for SQLite takes each column's type from its first rows, though every cell has its own.

It fails on a fraction that follows nulls, and turns numbers among words into text. So each column is fetched
as three, one for each type, under a first row that shows the driver those types.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from streamols._data.batch import Series
from streamols._data.memory import InMemory, frame_schema
from streamols._data.request import Request
from streamols._data.sql.results import Result, from_cells, names_of, rows_per_fetch
from streamols._data.sql.text import bare

_TYPES = {"'integer'": "0", "'real'": "0.5", "'text', 'blob'": "''"}


@contextmanager
def stream(connection: Any, sql: str, parameters: Any) -> Iterator[Result]:
    with closing(connection.cursor()) as cursor:
        names = names_of(cursor.execute(sql, parameters).description)

        def chunks(request: Request) -> Iterator[InMemory]:
            used = {*request.columns, *request.verbatim}
            places = [place for place, name in enumerate(names) if name in used] or [0]
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(rows_per_fetch(names))})
            cursor.execute(_by_type(sql, len(names), places), parameters)
            schema = frame_schema(tuple(names[place] for place in places))
            for number, batch in enumerate(cursor.fetch_record_batch()):
                rows = batch if number else batch.slice(1)
                yield InMemory(schema, partial(_column, rows), rows.num_rows)

        yield Result(names, chunks)


def _by_type(sql: str, n_columns: int, places: list[int]) -> str:
    aliases = ", ".join(f"c{place}" for place in range(n_columns))
    cells = ", ".join(f"iif(typeof(c{at}) IN ({kind}), c{at}, NULL)" for at in places for kind in _TYPES)
    # OFFSET keeps the query whole, with its order, and each of its values computed once.
    return (
        f"WITH streamols_rows({aliases}) AS ({bare(sql)}) SELECT "
        f"{', '.join([*_TYPES.values()] * len(places))} UNION ALL SELECT {cells} FROM (SELECT * FROM "
        "streamols_rows LIMIT -1 OFFSET 0)"
    )


def _column(batch: Any, position: int) -> Series:
    by_type = batch.columns[len(_TYPES) * position :][: len(_TYPES)]
    present = [cells for cells in by_type if cells.null_count < len(cells)]
    if len(present) == 1:
        return present[0]
    rows = zip(*(cells.to_pylist() for cells in by_type), strict=True)
    return from_cells([next((cell for cell in row if cell is not None), None) for row in rows])
